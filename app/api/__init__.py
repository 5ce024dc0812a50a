"""The Python API. Its public names are those that `demur` and `demur.aio` export."""
