"""Real processes under a cap on memory and on processor time, which the system enforces."""

import os
import subprocess
import sys

from support.cli import demur

# Pools of threads and of memory claim room by the machine's size, and not by the work.
ENV = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


def _caps(memory_mb, cpu_s):
    return f"ulimit -d {memory_mb << 10} && ulimit -t {cpu_s}"


def capped_demur(*args, memory_mb=512, cpu_s=30, **options):
    return demur(*args, shell_prefix=_caps(memory_mb, cpu_s), env=ENV, **options)


def capped_python(code, *args, memory_mb=512, cpu_s=30, stdin=None):
    """What the code prints. It can import the tests' own modules."""
    command = ["sh", "-c", f'{_caps(memory_mb, cpu_s)} && exec "$@"', "sh", sys.executable, "-c"]
    ran = subprocess.run(
        [*command, code, *map(str, args)],
        env=os.environ | ENV | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        check=False,
    )
    assert ran.returncode == 0, f"exit {ran.returncode}\n{ran.stdout}{ran.stderr}"
    return ran.stdout
