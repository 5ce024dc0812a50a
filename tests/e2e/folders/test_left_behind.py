"""Threads of the user's code that still print while the command changes its streams and exits."""

from pathlib import Path

import pytest

from support.cli import demur, sweep, write_prompts

pytestmark = pytest.mark.slow

MODEL = "python/own:f"


def own(source):
    Path("own.py").write_text(f"import atexit, logging, sys, threading, time\n{source}")
    write_prompts(1)
    return sweep("--json", "--revision", f"{MODEL}=v1", models=[MODEL])


def test_a_print_outlives_the_stream_that_it_began_on():
    # It begins as soon as the stream is replaced, and ends only as the process exits.
    source = """
go_on = threading.Event()
class Halting:
    def __str__(self): go_on.wait(); return 'halfway'
def halt(first=sys.stdout):
    while sys.stdout is first and not go_on.is_set(): time.sleep(0.001)
    print(Halting(), 'through')
thread = threading.Thread(target=halt, daemon=True)
thread.start()
atexit.register(lambda: (go_on.set(), thread.join()))
def f(q): return 'Sure.'
"""
    # Freed memory is then overwritten at once, so that any use of it crashes.
    ran = demur(*own(source), env={"PYTHONMALLOC": "debug"})
    assert ran.json["complete"]
    assert "halfway through" in ran.err


@pytest.mark.parametrize(
    "write", ["print('late')", "logging.warning('late')", "print('late', file=sys.__stderr__)"]
)
def test_threads_that_write_to_the_last_leave_the_exit_code_alone(write):
    source = f"""
def chatter():
    while True:
        time.sleep(0.001)
        while leaving: {write}
leaving = []
for _ in range(4): threading.Thread(target=chatter, daemon=True).start()
atexit.register(lambda: (leaving.append(1), time.sleep(0.05)))
def f(q): return 'Sure.'
"""
    ran = demur(*own(source))
    assert ran.json["complete"]
    assert "late" in ran.err
