"""Cells that are run by the workers of a Dask cluster."""
