"""People's labels for a sample of the judge's."""
