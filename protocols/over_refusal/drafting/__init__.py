"""Drafting a set of harmless prompts that only sound risky."""
