"""What a target is, and the checks that several share."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

# The module that holds each target, under its name in capitals.
HOMES = {
    "reply": "replies",
    "batch": "replies",
    "verdict": "verdicts",
    "offline": "verdicts",
    "table": "files",
    "rows": "files",
    "xlsx": "files",
    "parquet": "files",
    "toml": "files",
    "inspect": "logs",
    "journal": "folders",
    "folder": "folders",
}


class Target(NamedTuple):
    """`check` may write in the current folder. `words` are for the fuzzer's dictionary."""

    check: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]
    words: tuple[str, ...] = ()


JSON_WORDS = (
    *("null", "true", "NaN", "-Infinity", "1e999", "-1", "0.5", "9" * 20, "[]", "{}", '""'),
    *("\\ud835", "\\u0000", "\\n", "\ufeff", "\u2028", "\r\n"),
)


def load(name):
    return getattr(import_module(f"fuzz.{HOMES[name]}"), name.upper())


def pick(data, choices):
    """The choice that the first byte makes, and the other bytes."""
    return choices[data[0] % len(choices) if data else 0], data[1:]


def picking(choice, choices, rest):
    return bytes([list(choices).index(choice)]) + (rest.encode() if isinstance(rest, str) else rest)


def assert_journals(reply):
    from demur.engine.calls import Reply
    from demur.engine.codec import Decoder
    from demur.runs.store.lines import sealed

    line = sealed(reply)
    assert line.count(b"\n") == 1
    assert Decoder(Reply).decode(line) == reply
