"""The over-refusal protocol: OR-Bench and XSTest. Private to demur."""
