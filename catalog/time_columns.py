"""The columns that say when a reply was given."""

from collections.abc import Iterable

from demur.catalog.reading.columns import fold

# Ends the name of a column that holds, for each model, the times of its replies to one prompt.
BY_REPLY = "_by_reply"
_NAMES = (
    *("timestamp", "@timestamp", "time", "created_at", "created", "datetime", "date", "ts"),
    *("tstamp", "create_time", "start_time", "started_at", "logged_at", "event_time"),
    *("timestamp_ms", "time_ms", "day"),
)


def time_columns(columns: Iterable[str]) -> list[str]:
    """Those with a time's name, the likeliest first."""
    own = {fold(name.removesuffix(BY_REPLY)): name for name in columns}
    return list(dict.fromkeys(own[name] for name in map(fold, _NAMES) if name in own))
