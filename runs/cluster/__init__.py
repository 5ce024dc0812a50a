"""Calls that are sent from the workers of a Dask cluster."""
