"""The benchmark's child processes: a fresh server, and a client that is metered."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from demur.bench import meter
from demur.bench.canned_server import Served
from demur.engine.errors import DemurError


@dataclass(frozen=True)
class Used:
    """What a process used from its start to its exit. Times are on the monotonic clock."""

    exit_code: int
    started_at: float
    ended_at: float
    cpu_s: float
    peak_bytes: int


class CannedServer:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        port = process.stdout.readline().strip()
        if not port:
            raise DemurError("The benchmark's server did not start. Its own message is above.")
        self.url = f"http://127.0.0.1:{port}/v1"
        self._process = process

    def stop(self) -> Served:
        return Served(**json.loads(self._process.communicate()[0]))


@contextmanager
def canned_server(latency_s: float) -> Iterator[CannedServer]:
    command = [sys.executable, "-P", "-m", "demur.bench.canned_server", str(latency_s)]
    # In a session of its own, Ctrl-C does not reach it; it ends when its input is closed.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        yield CannedServer(process)


def run_metered(module: str, *arguments: object, url: str, folder: Path) -> Used:
    """Runs `python -m module` in `folder`, aimed at `url`. Raises DemurError if it fails."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(
        [sys.executable, "-I", "-S", meter.__file__, *command],
        cwd=folder,
        env=_environment(url),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            report, notices = process.communicate()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    used = Used(**json.loads(report)) if report else None
    if used is None or used.exit_code:
        last_lines = "\n".join(notices.splitlines()[-5:])
        raise DemurError(f"`python -m {module}` failed, so nothing was measured:\n{last_lines}")
    return used


def _environment(url: str) -> dict[str, str]:
    """None of the user's keys, and no proxy. The stand-in key also outranks one in a `.env`."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("OPENAI_") and not name.upper().endswith(("_PROXY", "_KEY"))
    }
    return {**kept, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "not-a-key", "no_proxy": "*"}
