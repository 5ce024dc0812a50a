"""Chance without state, so that no reply depends on the order in which requests arrive."""

from collections.abc import Sequence
from typing import TypeVar

from demur.engine.calls import digest

T = TypeVar("T")


def draw(*causes: str | int) -> float:
    """A number that is uniform in [0, 1), and always the same for the same causes."""
    return int(digest(causes, size=6), 16) / 2**48


def pick(choices: Sequence[T], *causes: str | int) -> T:
    return choices[int(draw(*causes) * len(choices))]
