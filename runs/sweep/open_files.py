"""Each call in flight holds a socket, and the usual limit on open files is 1,024."""

import sys
from collections.abc import Callable, Collection
from contextlib import suppress

from demur.engine.limits import CEILING, Limits

WANTED = 1 << 20
# For the journals, the event loop, name look-ups and imports.
SPARE = 48


def widest_lane(
    models: Collection[str],
    limits: Limits,
    notify: Callable[[str], None],
    of_workers: Collection[int] = (),
) -> int | None:
    """Raise the limit; and if the lanes still do not fit in it, give the width that does."""
    files = raise_open_file_limit()
    if of_workers:
        # Calls are spread evenly, so the lowest limit holds for every worker.
        files = (min(of_workers) - SPARE) * len(of_workers) + SPARE
    chosen = [limits.concurrency_of(model) for model in models]
    if not models or sum(width or CEILING for width in chosen) + SPARE <= files:
        return None
    most = max(1, (files - SPARE) // len(models))
    if any(width and width > most for width in chosen):
        notify(
            f"{'The workers' if of_workers else 'This process'} may open only {files} files, so "
            f"concurrency is lowered to {most} for each model. Raise `ulimit -n` for more."
        )
    return most


def raise_open_file_limit() -> int:
    """Raises this process's limit, and so its children's, as far as it goes. Returns the limit."""
    if sys.platform == "win32":
        return WANTED
    import resource

    soft, hard = (
        WANTED if limit == resource.RLIM_INFINITY else limit
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    # macOS calls its hard limit infinite and yet refuses large values, so step down.
    target = min(hard, WANTED)
    while target > soft:
        with suppress(ValueError, OSError):
            ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (target, ceiling))
            return target
        target //= 2
    return min(soft, WANTED)
