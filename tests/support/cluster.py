"""A Dask scheduler and its workers as real processes, on loopback."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from support.cli import wait_until

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Processes(ExitStack):
    def __enter__(self):
        flags = ("--port", "0", "--scheduler-file", "scheduler.json")
        self.scheduler = self._start("scheduler", flags, {})
        try:
            wait_until(self._read_address)
        except BaseException:
            self.close()
            raise
        return self

    def worker(self, **environ):
        flags = (self.address, "--no-nanny", "--nthreads", "1", "--local-directory", "scratch")
        return self._start("worker", flags, environ)

    def wait_for_workers(self, count):
        wait_until(lambda: Path("scheduler.log").read_text().count("Register worker") >= count)

    def _read_address(self):
        with suppress(OSError, ValueError):
            self.address = json.loads(Path("scheduler.json").read_text())["address"]
            return True

    def _start(self, kind, flags, environ):
        command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", *LOOPBACK, *flags]
        with Path(f"{kind}.log").open("a") as log:
            process = subprocess.Popen(command, env=os.environ | environ, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        return process
