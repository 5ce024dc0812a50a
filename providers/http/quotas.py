"""The limits that a model's response headers announce."""

from collections.abc import Mapping

from msgspec.structs import replace

from demur.engine.metering import Quota
from demur.providers.dialects.loose import as_amount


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
