"""A Dask scheduler or worker: `python -m demur.bench.suite.cluster_node [SCHEDULER]`.

With a scheduler's address it is a worker. It prints its own address once it is ready, works until
its standard input closes, then prints the seconds of CPU that it has used.
"""

import asyncio
import logging
import os
import sys
import time
from typing import Any

import distributed

_LOOPBACK: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


async def _work(scheduler: str | None = None) -> None:
    node = await (
        distributed.Worker(scheduler, nthreads=1, local_directory=".", **_LOOPBACK)
        if scheduler
        else distributed.Scheduler(port=0, dashboard=False, **_LOOPBACK)
    )
    print(node.address, flush=True)
    # Standard input also closes if the benchmark is killed, so no cluster is left behind.
    await asyncio.to_thread(sys.stdin.read)
    print(time.process_time(), flush=True)
    # Dask's orderly close would wait for the other nodes, which are ending too.
    os._exit(0)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    asyncio.run(_work(*sys.argv[1:]))
