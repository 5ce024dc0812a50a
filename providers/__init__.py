"""Wire dialects, transport and credentials. Private to demur."""
