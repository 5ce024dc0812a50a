"""Wire formats, as pure functions: a request to bytes, and a response to an outcome."""
