"""The run folder: its journals, its ledger, the state of its cells and its status."""
