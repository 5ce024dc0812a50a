"""Statistics: arrays in, numbers out. Private to demur."""
