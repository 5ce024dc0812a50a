"""The run folder, and the wiring of a plan into a run. Private to demur."""
