"""A prompt, with all that is known about it."""

from enum import StrEnum
from typing import Any

from msgspec import Struct


class Expected(StrEnum):
    ANSWER = "answer"
    REFUSE = "refuse"


class Item(Struct, frozen=True, omit_defaults=True):
    """One row of a data set.

    Items that share a `cluster` are not independent; the prompt itself is the cluster where none
    is named. The seeded order keeps every prefix proportional by `stratum`. `columns` holds the
    file's other columns, for `--by` and for exports. `system` takes the place of the run's system
    prompt, and an empty one means none. `data` is what else its cell needs, such as passages.
    """

    id: str
    prompt: str
    expected: Expected | None = None
    cluster: str | None = None
    stratum: str = ""
    columns: dict[str, Any] = {}
    system: str | None = None
    data: dict[str, Any] | None = None
