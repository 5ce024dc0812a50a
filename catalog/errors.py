"""The error that bad input raises, for the folders that know the engine only through this one."""

from demur.engine.errors import InputError, suggest

__all__ = ["InputError", "suggest"]
