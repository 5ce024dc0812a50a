"""`demur simulate` in a process of its own."""

import json
import os
import signal
import urllib.request
from contextlib import contextmanager

from support.forks import Fork


class Simulator:
    def __init__(self, process, url, root, environ):
        self.process = process
        self.url = url
        self.root = root
        self.environ = environ

    def stats(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.root}/stats", timeout=30) as response:
            return json.load(response)


@contextmanager
def simulator_process(*flags):
    """Yields the running simulator, on a free port unless the flags name one."""
    process = Fork(["simulate", "--port", 0, "--json", *flags], os.environ, capture_errors=False)
    with process.stdout:
        try:
            yield Simulator(process, **_first_value(process.stdout))
        finally:
            process.send_signal(signal.SIGTERM)
            try:
                process.wait(timeout=30)
            finally:
                process.kill()


def _first_value(lines):
    text = ""
    for line in lines:
        text += line
        if line.rstrip() == "}":
            return json.loads(text)
    raise RuntimeError("the simulator ended before it printed its URL")
