"""The simulator's batch APIs."""
