"""A reply in, a verdict out. Private to demur."""
