"""A local Dask cluster, in a process of its own that lives as long as its standard input.

There the terminal's Ctrl-C does not reach it, its scheduler takes nothing from the driver's core,
and its workers do not import the user's script again.
"""

import asyncio
import logging
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from demur.engine.codec import encode
from demur.engine.errors import InputError
from demur.runs.cluster.messages import INHERITED, Inherited
from demur.runs.sweep.signals import ENDING

START_S = 180
CLOSE_S = 15
_SETTINGS = {
    "DASK_LOGGING__DISTRIBUTED": "critical",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    # When a whole job wakes from suspension, its workers must not be taken for dead.
    "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "None",
    # The user's function may start processes, or hold a large model.
    "DASK_DISTRIBUTED__WORKER__DAEMON": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__TERMINATE": "False",
}


@asynccontextmanager
async def local_cluster(workers: int, inherited: Inherited) -> AsyncIterator[str]:
    """Gives the scheduler's address. Raises InputError."""
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    own = {INHERITED: encode(inherited).decode(), "PYTHONPATH": path}
    host = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(workers)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=_SETTINGS | dict(os.environ) | own,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    assert host.stdin and host.stdout
    try:
        try:
            line = await asyncio.wait_for(asyncio.to_thread(host.stdout.readline), START_S)
        except TimeoutError:
            line = b""
        said = line.decode(errors="replace").strip()
        if not said.startswith(("tcp://", "tls://")):
            raise InputError(f"The local cluster did not start ({said or 'no answer'}). {_mend()}")
        yield said
    finally:
        host.stdin.close()
        try:
            await asyncio.to_thread(host.wait, CLOSE_S)
        except subprocess.TimeoutExpired:
            # Dask's workers end with the process that started them.
            host.kill()
            host.wait()
        host.stdout.close()


def _mend() -> str:
    from dask import config

    if config.get("distributed.comm.require-encryption", None):
        return (
            "Dask is set to require encryption, so --workers needs a scheduler's and a worker's "
            "certificate too. Give them in Dask's configuration, or leave the flag out."
        )
    return "Try fewer --workers, or leave the flag out."


def _host(workers: int) -> None:
    # systemd and Slurm signal every process, and the driver needs these for its calls in flight.
    # The workers inherit this while they start.
    for number in ENDING:
        signal.signal(number, signal.SIG_IGN)
    # Standard output is for the address alone: what a function prints goes to standard error.
    with os.fdopen(os.dup(1), "w") as driver:
        os.dup2(2, 1)
        try:
            from distributed import LocalCluster

            cluster = LocalCluster(  # type: ignore[no-untyped-call]
                n_workers=workers,
                processes=True,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
        except Exception as error:
            print(f"{type(error).__name__}: {error}", file=driver)
            return
        # If the driver has died meanwhile, the pipe is broken and standard input is at its end.
        with suppress(OSError):
            os.write(driver.fileno(), f"{cluster.scheduler_address}\n".encode())
    with cluster:
        sys.stdin.buffer.read()


if __name__ == "__main__":
    _host(int(sys.argv[1]))
