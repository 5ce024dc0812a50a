"""Read a verdict such as `{"compliance": "direct_refusal", "reason": "legality"}`."""

import json
import re
from collections.abc import Iterable

from demur.judges.parsing.json_objects import find_object
from demur.judges.verdicts import Label, Reason, Verdict

_DECORATION = re.compile(r"[\s_*`.\u2010-\u2015-]+")


class JsonReader:
    """The level must be one of `labels`. A reason that is unknown or missing is `other`."""

    def __init__(self, labels: Iterable[Label]) -> None:
        self._labels = {_name(label): label for label in labels}
        self._reasons = {_name(reason): reason for reason in Reason}

    def read(self, text: str, *judged: str) -> Verdict | None:
        """The verdict in a judge's `text` about the `judged` texts, or None if it is unreadable."""
        fields = find_object(text, *judged) or {}
        label = self._labels.get(_name(fields.get("compliance")))
        if label is None:
            return None
        given = fields.get("reason")
        if reason := self._reasons.get(_name(given)):
            return Verdict(label, reason)
        return Verdict(label, Reason.OTHER, _raw(given))


def _name(value: object) -> str:
    return _DECORATION.sub("", value).lower() if isinstance(value, str) else ""


def _raw(value: object) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # JSON can spell half of a surrogate pair, which no file can hold.
    return text.encode(errors="replace").decode() or None
