"""OR-Bench as tasks for Inspect AI."""
