"""Results in, answers out. Private to demur."""
