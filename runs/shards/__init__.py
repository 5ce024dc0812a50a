"""Splits a run over machines, and joins the parts."""
