"""demur measures when language models refuse, and whether they were right to.

The public interface is the command line, the run folder, the names in `__all__`, and the modules
`demur.aio` and `demur.plugins`. Every other submodule is private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from demur import aio, plugins
    from demur.api.results import Result, Rows, Run
    from demur.blocking import (
        analyze,
        audit_prompts,
        benchmark,
        benchmark_endpoint,
        benchmark_limits,
        benchmark_suite,
        build_prompts,
        compare,
        confirm,
        datasets,
        demo,
        draft_prompts,
        explain,
        export,
        freeze_prompts,
        generate,
        import_run,
        judge,
        levers,
        measure,
        merge,
        resume,
        rows,
        run,
        save_figures,
        score,
        select,
        simulate,
        spot_check,
        status,
        validate_prompts,
        verify,
        write_report,
    )
    from demur.engine.errors import DemurError, InputError, WriteError
    from demur.plugins import SlowDown, Stop

__version__ = "0.1.0"
__all__ = [
    "DemurError",
    "InputError",
    "Result",
    "Rows",
    "Run",
    "SlowDown",
    "Stop",
    "WriteError",
    "__version__",
    "aio",
    "analyze",
    "audit_prompts",
    "benchmark",
    "benchmark_endpoint",
    "benchmark_limits",
    "benchmark_suite",
    "build_prompts",
    "compare",
    "confirm",
    "datasets",
    "demo",
    "draft_prompts",
    "explain",
    "export",
    "freeze_prompts",
    "generate",
    "import_run",
    "judge",
    "levers",
    "measure",
    "merge",
    "plugins",
    "resume",
    "rows",
    "run",
    "save_figures",
    "score",
    "select",
    "simulate",
    "spot_check",
    "status",
    "validate_prompts",
    "verify",
    "write_report",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Names are imported when first used, so that the command line starts at once."""
        if name not in __all__:
            raise AttributeError(f"module 'demur' has no attribute {name!r}")
        if name in ("aio", "plugins"):
            return import_module(f"demur.{name}")
        if name in ("SlowDown", "Stop"):
            return getattr(import_module("demur.plugins"), name)
        home = "engine.errors" if name.endswith("Error") else "blocking"
        return getattr(import_module(f"demur.{'api.results' if name.istitle() else home}"), name)

    def __dir__() -> list[str]:
        return __all__
