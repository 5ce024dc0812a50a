"""What a response's headers say about limits: how long to wait, and how much is allowed."""

from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from time import time

from msgspec.structs import replace

from demur.engine.metering import Quota
from demur.providers.dialects.loose import as_amount


def asked_wait_s(headers: Mapping[str, str]) -> float | None:
    """The first usable hint. Junk, negative and past values are no hint."""
    in_ms = (as_amount(headers.get(name)) for name in ("retry-after-ms", "x-amz-retry-after"))
    hint = headers.get("retry-after", "")
    hints = [*(ms and ms / 1000 for ms in in_ms), as_amount(hint), _seconds_until(hint)]
    # Azure sends `retry-after-ms: 0` beside a real wait.
    return next(filter(None, hints), 0.0 if 0 in hints else None)


def _seconds_until(http_date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(http_date)
    except (ValueError, OverflowError):
        return None
    # HTTP dates are in GMT even when they do not say so.
    wait_s = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time()
    return wait_s if wait_s > 0 else None


def announced(known: Quota, fields: Mapping[str, str], headers: Mapping[str, str]) -> Quota:
    """`known`, with each limit that the headers give. Of two for one field, the lower holds."""
    limits: dict[str, float] = {}
    for header, field in fields.items():
        if limit := as_amount(headers.get(header)):
            # Azure's limit may be for 10 seconds.
            period = header.replace("-limit-", "-renewalperiod-")
            if period != header and (period_s := as_amount(headers.get(period))):
                limit *= 60 / max(period_s, 1)
            limits[field] = min(limit, limits.get(field, limit))
    return replace(known, **limits)
