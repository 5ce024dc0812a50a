"""Metrics with their intervals, and the gate on them."""
