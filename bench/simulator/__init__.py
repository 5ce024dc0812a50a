"""An HTTP server that stands in for model providers. Private to demur."""
