"""The command line. Private to demur."""
