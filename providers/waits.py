"""How long a server's headers ask a client to wait."""

from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from time import time

from demur.providers.loose import as_amount


def asked_wait_s(headers: Mapping[str, str]) -> float | None:
    """The first usable hint. Junk, negative and past values are no hint."""
    for name in ("retry-after-ms", "x-amz-retry-after"):
        if (wait_ms := as_amount(headers.get(name))) is not None:
            return wait_ms / 1000
    hint = headers.get("retry-after", "")
    wait_s = as_amount(hint)
    return _seconds_until(hint) if wait_s is None else wait_s


def _seconds_until(http_date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(http_date)
    except (ValueError, OverflowError):
        return None
    # HTTP dates are in GMT even when they do not say so.
    wait_s = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time()
    return wait_s if wait_s > 0 else None
