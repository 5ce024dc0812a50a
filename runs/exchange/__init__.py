"""Other programs' files in, and a run's rows out."""
