"""Each published protocol, with all that is its own. Private to demur."""
