"""Figures of the tiered protocol and its control."""
