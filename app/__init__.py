"""demur measures when language models refuse, and whether they were right to.

The public interface is the command line, the run folder and the names in `__all__`. Every
submodule is private and may change.
"""

__all__ = ["__version__"]

__version__ = "0.1.0"
