"""Calls that go through a batch API."""
