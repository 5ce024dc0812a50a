"""Real processes, forked from one that has done the imports, which cost most of a run."""

import gc
import importlib
import json
import os
import pkgutil
import resource
import signal
import subprocess
import sys
from contextlib import suppress

SCHEDULER, WORKER = "distributed.cli.dask_scheduler", "distributed.cli.dask_worker"
# Less than a journal soon holds, and room for one reply in a file of its own.
FULL_DISK_BYTES = 1024
FILL_THE_DISK = signal.SIGUSR1
_AHEAD = ("demur.cli.main", "demur.cli.sweeping", "demur.commands.run", "genai_prices.data")
_AHEAD += ("demur.protocols.over_refusal.protocol", "rich.console", "rich.table", "encodings.idna")


class Nursery:
    def __init__(self, dask=False):
        # No key, proxy or base URL of the developer's reaches a run.
        environ = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, *["dask"] * dask],
            env=environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONUTF8": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self):
        self._process.communicate()

    def ask(self, **order):
        print(json.dumps(order), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


class Child:
    """One command. `said` is all that it has printed, and `code` how it ended."""

    def __init__(self, nursery, args, cwd, env, file_limit=None, program=None, log=None):
        """It is `demur`, unless `program` names one of Dask's, which prints to its `log`."""
        self._nursery = nursery
        order = {"args": list(map(str, args)), "cwd": str(cwd), "env": env, "limit": file_limit}
        self._pid = nursery.ask(**order, program=program, log=log)
        self.said, self.code = "", None

    def running(self):
        if self.code is None:
            said, self.code = self._nursery.ask(poll=self._pid)
            self.said += said
        return self.code is None

    def signal(self, number):
        # Its id cannot pass to another process before `running` has seen it end.
        if self.code is None:
            os.kill(self._pid, number)


def _serve():
    """Returns an order in each child, and None in the nursery once its input has ended."""
    for name in _AHEAD:
        importlib.import_module(name)
    if "dask" in sys.argv:
        ours = importlib.import_module("demur.runs.cluster")
        parts = [part.name for part in pkgutil.iter_modules(ours.__path__, f"{ours.__name__}.")]
        for name in (SCHEDULER, WORKER, *parts):
            importlib.import_module(name)
    gc.freeze()
    outputs = {}
    for line in sys.stdin:
        order = json.loads(line)
        if "poll" in order:
            answer = _poll(order["poll"], outputs)
        else:
            # A pipe, since a limit on the size of files would also cut a log short.
            reading, writing = os.pipe()
            if not (answer := os.fork()):
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                os.dup2(writing, 1)
                os.dup2(writing, 2)
                return order
            os.close(writing)
            os.set_blocking(reading, False)
            outputs[answer] = reading
        print(json.dumps(answer), flush=True)
    for pid in outputs:
        os.kill(pid, signal.SIGKILL)
    return None


def _poll(pid, outputs):
    ended, status = os.waitpid(pid, os.WNOHANG)
    said = b""
    with suppress(BlockingIOError):
        while chunk := os.read(outputs[pid], 1 << 16):
            said += chunk
    if ended:
        os.close(outputs.pop(pid))
    return said.decode(errors="replace"), os.waitstatus_to_exitcode(status) if ended else None


def _limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def _become_dask(order):
    log = os.open(order["log"], os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    sys.modules[order["program"]].main(order["args"])


def _become_demur(order):
    from demur.cli.main import main

    # The inherited stream still takes itself for what it was in the nursery.
    sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False)
    sys.argv = ["demur", *order["args"]]
    # A bytecode file that a limit cuts short would break later imports.
    sys.dont_write_bytecode = True
    # demur goes on ignoring a hangup if it was started so, as the suite is under nohup.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(FILL_THE_DISK, lambda *_: _limit_files(FULL_DISK_BYTES))
    if order["limit"]:
        _limit_files(order["limit"])
    main()


if __name__ == "__main__" and (order := _serve()):
    os.chdir(order["cwd"])
    os.environ.update(order["env"])
    (_become_dask if order["program"] else _become_demur)(order)
