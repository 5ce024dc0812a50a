"""Cutting one model's waiting calls into batches that a provider will accept."""

from collections.abc import Callable, Iterator, Mapping

from demur.engine.calls import Request
from demur.engine.codec import encode
from demur.providers.batch.api import BatchApi
from demur.providers.http.transport import HttpTransport
from demur.runs.batches.journal import Group


class Load:
    """The calls of one batch, ready to be sent and to be journaled."""

    def __init__(self) -> None:
        self.lines: list[bytes] = []
        self.groups: list[Group] = []


def loads(
    waiting: Mapping[str, Request],
    api: BatchApi,
    transport: HttpTransport,
    most: int,
    worst: Callable[[Request], int],
) -> Iterator[Load]:
    """Batches of up to `most` calls, in the order of the calls."""
    load, size = Load(), 0
    groups: dict[bytes, Group] = {}
    for key, request in waiting.items():
        line = api.line(key, transport.body(request))
        if load.lines and (len(load.lines) >= most or size + len(line) > api.most_bytes):
            yield load
            load, size, groups = Load(), 0, {}
        kind = encode((request.role, request.settings, request.roomy, request.room))
        if kind not in groups:
            body = transport.body(Request(request.model, "", request.settings, role=request.role))
            groups[kind] = Group(
                request.role, request.settings, body.decode(), [], request.roomy, request.room
            )
            load.groups.append(groups[kind])
        groups[kind].keys.append(key)
        groups[kind].worst.append(worst(request))
        load.lines.append(line)
        size += len(line) + 1
    if load.lines:
        yield load
