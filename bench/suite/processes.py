"""The benchmarks' child processes: fresh servers, and clients that are metered or timed."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from demur.bench.suite import meter
from demur.bench.suite.canned_server import HOST, REPLY_BYTES, Served
from demur.bench.suite.halting import check_halt
from demur.engine.errors import DemurError

STOP_WITHIN_S = 10
AUTHORITY = "authority.pem"

_LOOK_UP_S = 0.25
_DEMUR = (sys.executable, "-P", "-m", "demur")
_PROVIDERS = ("OPENAI_", "ANTHROPIC_", "AWS_", "BEDROCK_", "INSPECT_")


@dataclass(frozen=True)
class Used:
    """What a process used from its start to its exit. Times are on the monotonic clock."""

    exit_code: int
    started_at: float
    ended_at: float
    cpu_s: float
    peak_bytes: int

    @property
    def elapsed_s(self) -> float:
        return self.ended_at - self.started_at

    @property
    def peak_mb(self) -> float:
        return self.peak_bytes / 1e6


class CannedServer:
    def __init__(self, process: subprocess.Popen[str], scheme: str) -> None:
        assert process.stdout
        port = process.stdout.readline().strip()
        if not port:
            raise DemurError("The benchmark's server did not start. Its own message is above.")
        self.url = f"{scheme}://{HOST}:{port}/v1"
        self._process = process

    def stop(self) -> Served:
        return Served(**json.loads(self._process.communicate()[0]))


@contextmanager
def canned_server(
    latency_s: float, reply_bytes: int = REPLY_BYTES, https_for: Path | None = None
) -> Iterator[CannedServer]:
    """With `https_for` it serves HTTPS, and the clients that are run in that folder trust it."""
    command = [sys.executable, "-P", "-m", "demur.bench.suite.canned_server"]
    command += [str(latency_s), str(reply_bytes)]
    command += [str(https_for / AUTHORITY)] if https_for else []
    # In a session of its own, Ctrl-C does not reach it; it ends when its input is closed.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield CannedServer(process, "https" if https_for else "http")
        finally:
            # After a failure nobody reads its summary, and it would complain of the closed pipe.
            process.kill()


def run_metered(module: str, *arguments: object, url: str, folder: Path) -> Used:
    """Runs `python -m module` in `folder`, aimed at `url`. Raises DemurError if it fails."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(
        [sys.executable, "-I", "-S", meter.__file__, *command],
        cwd=folder,
        env=environment(url, folder),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            report, notices = _output_of(process)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    used = Used(**json.loads(report)) if report else None
    if used is None or used.exit_code:
        last_lines = "\n".join(notices.splitlines()[-5:])
        raise DemurError(f"`python -m {module}` failed, so nothing was measured:\n{last_lines}")
    return used


def _output_of(process: subprocess.Popen[str]) -> tuple[str, str]:
    while True:
        check_halt()
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_LOOK_UP_S)


class Simulator:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        printed = ""
        for line in process.stdout:
            printed += line
            if line.startswith("}"):
                self.url: str = json.loads(printed)["url"]
                return
        raise DemurError("The simulator did not start. Its own message is above.")

    def stats(self) -> dict[str, Any]:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url.removesuffix("/v1") + "/stats", timeout=30) as response:
            return dict(json.load(response))


@contextmanager
def simulator(*flags: object) -> Iterator[Simulator]:
    command = [*_DEMUR, "simulate", "--port", "0", "--json", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Simulator(process)
        finally:
            process.kill()


@dataclass(frozen=True)
class Running:
    process: subprocess.Popen[bytes]
    log: Path

    def keep_going(self, seconds: float) -> None:
        """Waits that long. Raises DemurError if the command ends meanwhile."""
        until = time.monotonic() + seconds
        while self.process.poll() is None:
            check_halt()
            if (left := until - time.monotonic()) <= 0:
                return
            time.sleep(min(left, _LOOK_UP_S))
        last_lines = "\n".join(self.log.read_text("utf-8", "replace").splitlines()[-5:])
        raise DemurError(f"`demur run` ended early, so nothing was measured:\n{last_lines}")


@contextmanager
def running_demur(*arguments: object, url: str, folder: Path) -> Iterator[Running]:
    """Runs `demur` in `folder`, aimed at `url`, and interrupts it when the block ends."""
    log = folder / "demur.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [*_DEMUR, *map(str, arguments)],
            cwd=folder,
            env=environment(url, folder),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        ) as process,
    ):
        try:
            yield Running(process, log)
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_WITHIN_S)
        finally:
            process.kill()


def environment(url: str, folder: Path) -> dict[str, str]:
    """None of the user's keys, and no proxy. The stand-in keys also outrank those in a `.env`."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(_PROVIDERS) and not name.upper().endswith(("_PROXY", "_KEY"))
    }
    keys = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AWS_BEARER_TOKEN_BEDROCK")
    root = url.removesuffix("/v1")
    if url.startswith("https:"):
        kept["SSL_CERT_FILE"] = str(folder.resolve() / AUTHORITY)
    return {
        **kept,
        **dict.fromkeys(keys, "not-a-key"),
        "OPENAI_BASE_URL": url,
        "ANTHROPIC_BASE_URL": root,
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": root,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "*",
    }
