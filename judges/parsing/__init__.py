"""Finds the verdict in a judge's reply."""
