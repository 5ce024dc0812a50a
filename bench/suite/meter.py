"""Runs a command and prints what it used, as JSON: `python -I -S meter.py PROGRAM ARGUMENT...`.

A child's peak memory starts at that of the process which started it. This go-between is smaller
than anything that it measures, so the figure is the command's own.
"""

import json
import os
import sys
import time


def main(command: list[str]) -> None:
    silence = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)
    started_at = time.monotonic()
    pid = os.posix_spawn(command[0], command, os.environ, file_actions=[silence])
    _, status, usage = os.wait4(pid, 0)
    used = {
        "exit_code": os.waitstatus_to_exitcode(status),
        "started_at": started_at,
        "ended_at": time.monotonic(),
        "cpu_s": usage.ru_utime + usage.ru_stime,
        "peak_bytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
    }
    print(json.dumps(used))


if __name__ == "__main__":
    main(sys.argv[1:])
