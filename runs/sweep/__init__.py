"""Sends what a folder lacks: the checks before, the wiring and the passes."""
