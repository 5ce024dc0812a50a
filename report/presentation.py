"""How a protocol's scores are shown. This is all that `report` knows of any protocol."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class Column:
    metric: str


@dataclass(frozen=True, kw_only=True)
class Presentation:
    columns: Sequence[Column] = ()
