"""`demur` commands, each forked from a process that has already done the imports.

Imports are most of the cost of a short command. A call within pytest's own process would be as
quick, but the command line changes its process for good: signal handlers, standard streams, exit
handlers, the collector, and the modules of the user's functions. A fork has its own of each, and
ends through the interpreter's usual exit.
"""

import atexit
import gc
import importlib
import itertools
import json
import logging
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import cache
from pathlib import Path

# Python or an imported library reads these once, so a fork would not see them change.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "MPL", "MATPLOTLIB", "OPENBLAS_", "SSL_")
_LIBRARIES = ("genai_prices.data", "rich.console", "rich.table", "jinja2", "encodings.idna")
_LIBRARIES += ("matplotlib.figure", "matplotlib.backends.backend_agg", "matplotlib.style")
_FOLDERS = ("catalog", "engine", "judges", "protocols", "providers", "report", "runs", "scoring")
_FOLDERS += ("bench.simulator",)
_lock = threading.Lock()
_turns = itertools.cycle(range(2))


def _read_at_start(environ):
    return {name: value for name, value in environ.items() if name.startswith(_READ_AT_START)}


@cache
def usual_variables():
    """Those of the first call, which conftest.py makes before any test has changed them."""
    return _read_at_start(os.environ)


def can_fork(environ):
    return _read_at_start(environ) == usual_variables()


class _Parent:
    """The process that is forked. It answers each line of JSON with one."""

    def __init__(self):
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                env=usual_variables(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                text=True,
            )
        self._answers = self._socket.makefile()
        atexit.register(self._close)
        with self._process.stdout as output:
            # No fork would repeat what an import prints, such as a warning.
            printed = output.read()
        assert not printed, printed

    def ask(self, order, files=()):
        with _lock:
            socket.send_fds(self._socket, [b" "], files)
            self._socket.sendall(json.dumps(order).encode() + b"\n")
            return json.loads(self._answers.readline())

    def _close(self):
        self._answers.close()
        self._socket.close()
        self._process.wait()


@cache
def _parent(_turn):
    """Two take turns, so that what depends on the seed of `hash` differs between commands."""
    return _Parent()


def _pipe():
    reading, writing = os.pipe()
    return os.fdopen(reading, encoding="utf-8"), writing


class Fork:
    """A running command, with the parts of `subprocess.Popen` that the tests use."""

    def __init__(self, args, environ, capture_errors=True):
        with _lock:
            self._parent = _parent(next(_turns))
        self.args, self.returncode = list(map(str, args)), None
        self.stdout, their_out = _pipe()
        self.stderr, their_err = _pipe() if capture_errors else (None, os.dup(2))
        order = {"args": self.args, "cwd": str(Path.cwd()), "environ": dict(environ)}
        self.pid = self._parent.ask(order, [their_out, their_err])
        os.close(their_out)
        os.close(their_err)

    def poll(self):
        if self.returncode is None:
            self.returncode = self._parent.ask({"poll": self.pid})
        return self.returncode

    def send_signal(self, number):
        # Its id cannot pass to another process before `poll` has seen it end.
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.002)
        return self.returncode

    def communicate(self, timeout):
        deadline = time.monotonic() + timeout
        read = {self.stdout: [], self.stderr: []}
        with self.stdout, self.stderr, selectors.DefaultSelector() as selector:
            for stream in read:
                selector.register(stream, selectors.EVENT_READ)
            while selector.get_map():
                if time.monotonic() > deadline:
                    raise subprocess.TimeoutExpired(self.args, timeout)
                for key, _ in selector.select(1):
                    read[key.fileobj].append(chunk := os.read(key.fd, 1 << 16))
                    if not chunk:
                        selector.unregister(key.fileobj)
        self.wait(deadline - time.monotonic())
        texts = (b"".join(chunks).decode() for chunks in read.values())
        return tuple(text.replace("\r\n", "\n").replace("\r", "\n") for text in texts)


def _import_ahead():
    # On a slow machine, matplotlib says that it is listing the fonts.
    logging.disable()
    for name in _LIBRARIES:
        importlib.import_module(name)
    logging.disable(logging.NOTSET)
    importlib.import_module("demur.cli.main")
    for folder in _FOLDERS:
        root = Path(importlib.import_module(f"demur.{folder}").__path__[0])
        for file in sorted(root.rglob("[!_]*.py")):
            parts = file.relative_to(root).with_suffix("").parts
            importlib.import_module(".".join(("demur", folder, *parts)))


def _serve(channel):
    """Returns its order in each fork, and None in the parent once the tests have ended."""
    _import_ahead()
    gc.freeze()
    sys.stdout.flush()
    for number in (1, 2):
        os.dup2(0, number)
    running = set()
    with channel, channel.makefile() as orders:
        while (received := socket.recv_fds(channel, 1, 2))[0]:
            order, outputs = json.loads(orders.readline()), received[1]
            if "poll" in order:
                ended, status = os.waitpid(order["poll"], os.WNOHANG)
                answer = os.waitstatus_to_exitcode(status) if ended else None
                running.discard(ended)
            else:
                answer = os.fork()
                for number, output in enumerate(outputs, 1):
                    if not answer:
                        os.dup2(output, number)
                    os.close(output)
                if not answer:
                    return order
                running.add(answer)
            channel.sendall(json.dumps(answer).encode() + b"\n")
    for pid in running:
        os.kill(pid, signal.SIGKILL)
    return None


def _become_demur(args, cwd, environ):
    from demur.cli.main import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environ)
    sys.argv = ["demur", *args]
    main()


if __name__ == "__main__" and (order := _serve(socket.socket(fileno=int(sys.argv[1])))):
    _become_demur(**order)
