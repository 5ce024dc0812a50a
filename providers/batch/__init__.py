"""Clients of the providers' batch APIs."""
