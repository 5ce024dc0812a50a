"""Calls, and running cells under limits and retries. Private to demur."""
