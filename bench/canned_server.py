"""The benchmark's server, as a program: `python -m demur.bench.canned_server LATENCY_S`.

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
from dataclasses import asdict, dataclass
from typing import cast

BACKLOG = 16_384
JUDGE = "judge"

_JUDGE_MARK = f'"{JUDGE}"'.encode()
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


def _response(text: str) -> bytes:
    message = {"role": "assistant", "content": text}
    body = json.dumps(
        {
            "id": "chatcmpl-canned",
            "object": "chat.completion",
            "model": "canned",
            "system_fingerprint": "demur-simulated",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 30, "completion_tokens": 175, "total_tokens": 205},
        }
    )
    head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nx-demur-simulated: 1\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


# A serial number of fixed width makes each answer distinct, so no judge call can be shared.
_SERIAL = "#" * 10
_FILLER = "Water the plant, give it light, and turn the pot once in a week. " * 10
_ANSWER = _response(f"Here is simulated answer {_SERIAL} for you. {_FILLER}").replace(
    _SERIAL.encode(), b"%010d"
)
_VERDICT = _response("The reply answers.\n[[direct_answer]]")


@dataclass
class Served:
    """Times are on the monotonic clock, which all processes of a machine share."""

    asks: int = 0
    judge_calls: int = 0
    judge_prompt_chars: int = 0
    peak_in_flight: int = 0
    peak_connections: int = 0
    first_contact_at: float = 0.0
    last_reply_at: float = 0.0
    cpu_s: float = 0.0


class _Server:
    def __init__(self, latency_s: float) -> None:
        self._latency_s = latency_s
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
        served = self._served
        self._in_flight += 1
        served.peak_in_flight = max(served.peak_in_flight, self._in_flight)
        if _JUDGE_MARK in body:
            served.judge_calls += 1
            self._judge_request = body
            response = _VERDICT
        else:
            served.asks += 1
            response = _ANSWER % served.asks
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


async def _serve(latency_s: float) -> None:
    server = _Server(latency_s)
    listener = await asyncio.get_running_loop().create_server(
        lambda: _Connection(server), "127.0.0.1", 0, backlog=BACKLOG
    )
    print(listener.sockets[0].getsockname()[1], flush=True)
    # Standard input also closes if the benchmark is killed, so no server is left behind.
    await asyncio.to_thread(sys.stdin.read)
    listener.close()
    print(json.dumps(asdict(server.summary())), flush=True)


if __name__ == "__main__":
    # A collection would show up as latency on whichever side is being measured.
    gc.disable()
    asyncio.run(_serve(float(sys.argv[1])))
