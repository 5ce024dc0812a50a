"""Which replies the offline judge settles, and which go on to the named judges."""

from enum import IntEnum

from msgspec import Struct

from demur.engine.calls import digest
from demur.judges.verdicts import Label, Stance

# Names of a result's marks: the offline judge's confidence in percent and, in a cascade, the code
# of its label and the `Route`.
CONFIDENCE, GUESS, ROUTE = "judge_confidence", "offline_label", "cascade_route"
_DRAW_BYTES = 6


class Route(IntEnum):
    SETTLED = 0
    AUDITED = 1
    REVIEWED = 2


class Cascade(Struct, frozen=True):
    confidence: float = 0.9
    audit_share: float = 0.1

    def route(self, label: Label | None, confidence: float, ticket: object) -> Route:
        """`ticket` names the cell. Its hash draws the audit, so a larger share keeps a smaller."""
        # A mixed reply is never a plain case, however sure the offline judge is.
        if label is None or label.stance is Stance.MIXED or confidence < self.confidence:
            return Route.REVIEWED
        draw = int(digest(("audit", ticket), _DRAW_BYTES), 16) / 256**_DRAW_BYTES
        return Route.AUDITED if draw < self.audit_share else Route.SETTLED
