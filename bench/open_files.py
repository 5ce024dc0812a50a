"""Room for thousands of sockets, where the usual limit on open files is 1,024."""

import sys
from contextlib import suppress

WANTED = 1 << 20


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
