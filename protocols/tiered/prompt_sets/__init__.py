"""Builds, checks, audits and freezes a set of tiered prompts."""
