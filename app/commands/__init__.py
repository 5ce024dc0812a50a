"""A module for each command: what it does, for the command line and for Python alike."""
