"""`demur simulate` as a real process."""

import json
import subprocess
import sys
import urllib.request
from contextlib import contextmanager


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
    command = [sys.executable, "-m", "demur", "simulate", "--port", "0", "--json", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Simulator(process, **_first_value(process.stdout))
        finally:
            process.terminate()
            try:
                process.wait(timeout=10)
            except subprocess.TimeoutExpired:
                process.kill()
                raise


def _first_value(lines):
    text = ""
    for line in lines:
        text += line
        if line.rstrip() == "}":
            return json.loads(text)
    raise RuntimeError("the simulator ended before it printed its URL")
