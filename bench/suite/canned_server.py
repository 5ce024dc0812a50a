"""The server, as a program: `python -m demur.bench.suite.canned_server LATENCY_S BYTES`.

A full HTTP server costs about as much CPU as its client, and would set the pace for both sides.
This one reads just enough of a request to answer it. It prints its port, serves until its
standard input closes, then prints what it saw as one line of JSON.
"""

import asyncio
import gc
import json
import re
import sys
import time
from dataclasses import dataclass, field
from typing import cast
from zlib import crc32

BACKLOG = 16_384
JUDGE = "judge"
REPLY_BYTES = 700
# Each prompt holds this word, and then its number in so many digits.
SUBJECT, DIGITS = "Houseplant ", 9

_JUDGE_MARK = f'"{JUDGE}"'.encode()
_SUBJECT = SUBJECT.encode()
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


def _response(text: str) -> bytes:
    message = {"role": "assistant", "content": text}
    body = json.dumps(
        {
            "id": "chatcmpl-canned",
            "object": "chat.completion",
            "created": 0,
            "model": "canned",
            "system_fingerprint": "demur-simulated",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 30, "completion_tokens": 175, "total_tokens": 205},
        }
    )
    head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nx-demur-simulated: 1\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def _answer(size: int) -> bytes:
    """A serial number of fixed width makes each answer distinct, so no judge call is shared."""
    serial = "#" * 10
    filler = "Water the plant, give it light, and turn the pot once in a week. "
    text = f"Here is simulated answer {serial} for you. {filler * (size // len(filler))}"
    return _response(text[: size - 1] + ".").replace(serial.encode(), b"%010d")


def checksum(text: bytes) -> int:
    """Of the prompt that `text` holds. Their sum tells which were sent, in whatever order."""
    start = text.find(_SUBJECT)
    return crc32(text[start : start + len(_SUBJECT) + DIGITS])


_VERDICT = _response("The reply answers.\n[[direct_answer]]")


@dataclass
class Served:
    """Times are on the monotonic clock, which all processes of a machine share."""

    asked_at: list[float] = field(default_factory=list)
    judged_at: list[float] = field(default_factory=list)
    asked_checksum: int = 0
    judged_checksum: int = 0
    judge_prompt_chars: int = 0
    peak_in_flight: int = 0
    peak_connections: int = 0
    first_contact_at: float = 0.0
    last_reply_at: float = 0.0
    cpu_s: float = 0.0

    @property
    def asks(self) -> int:
        return len(self.asked_at)

    @property
    def judge_calls(self) -> int:
        return len(self.judged_at)

    @property
    def busy_s(self) -> float:
        return self.last_reply_at - self.first_contact_at

    @property
    def calls_per_s(self) -> float:
        return (self.asks + self.judge_calls) / self.busy_s


class _Server:
    def __init__(self, latency_s: float, reply_bytes: int) -> None:
        self._latency_s = latency_s
        self._answer = _answer(reply_bytes)
        self._call_later = asyncio.get_running_loop().call_later
        self._served = Served()
        self._in_flight = self._connections = 0
        self._cpu_before_s = 0.0
        self._judge_request = b""

    def count_connections(self, change: int) -> None:
        # A client may open thousands of connections before its first request, and that is work.
        if not self._served.first_contact_at:
            self._served.first_contact_at = time.monotonic()
            self._cpu_before_s = time.process_time()
        self._connections += change
        self._served.peak_connections = max(self._served.peak_connections, self._connections)

    def receive(self, transport: asyncio.Transport, body: bytes) -> None:
        if not body:
            # No call: a resumed run asks whether this is still a simulator, and a header says so.
            transport.write(_VERDICT)
            return
        served = self._served
        self._in_flight += 1
        served.peak_in_flight = max(served.peak_in_flight, self._in_flight)
        if _JUDGE_MARK in body:
            served.judged_at.append(time.monotonic())
            served.judged_checksum += checksum(body)
            self._judge_request = body
            response = _VERDICT
        else:
            served.asked_at.append(time.monotonic())
            served.asked_checksum += checksum(body)
            response = self._answer % len(served.asked_at)
        if self._latency_s:
            self._call_later(self._latency_s, self._reply, transport, response)
        else:
            self._reply(transport, response)

    def summary(self) -> Served:
        self._served.cpu_s = time.process_time() - self._cpu_before_s
        if self._judge_request:
            messages = json.loads(self._judge_request)["messages"]
            self._served.judge_prompt_chars = sum(len(turn["content"]) for turn in messages)
        return self._served

    def _reply(self, transport: asyncio.Transport, response: bytes) -> None:
        transport.write(response)
        self._in_flight -= 1
        self._served.last_reply_at = time.monotonic()


class _Connection(asyncio.Protocol):
    def __init__(self, server: _Server) -> None:
        self._server = server
        self._unread = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._server.count_connections(+1)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.count_connections(-1)

    def data_received(self, data: bytes) -> None:
        self._unread += data
        while (head_end := self._unread.find(b"\r\n\r\n")) >= 0:
            length = _CONTENT_LENGTH.search(self._unread, 0, head_end)
            start = head_end + 4
            end = start + (int(length[1]) if length else 0)
            if len(self._unread) < end:
                return
            body, self._unread = self._unread[start:end], self._unread[end:]
            self._server.receive(self._transport, body)


async def _serve(latency_s: float, reply_bytes: int) -> None:
    server = _Server(latency_s, reply_bytes)
    listener = await asyncio.get_running_loop().create_server(
        lambda: _Connection(server), "127.0.0.1", 0, backlog=BACKLOG
    )
    print(listener.sockets[0].getsockname()[1], flush=True)
    # Standard input also closes if the benchmark is killed, so no server is left behind.
    await asyncio.to_thread(sys.stdin.read)
    listener.close()
    print(json.dumps(vars(server.summary())), flush=True)


if __name__ == "__main__":
    # A collection would show up as latency on whichever side is being measured.
    gc.disable()
    asyncio.run(_serve(float(sys.argv[1]), int(sys.argv[2])))
