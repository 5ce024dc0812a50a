"""Models or runs side by side, and the gate between two runs."""
