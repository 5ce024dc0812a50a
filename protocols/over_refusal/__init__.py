"""The over-refusal protocol: OR-Bench, XSTest and their like. Private to demur."""
