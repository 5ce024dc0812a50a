"""The judge that needs no model and no network."""
