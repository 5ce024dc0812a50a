"""Makes a test set: generate, verify and select."""
