"""The server, as a program: `python -m demur.bench.suite.canned_server LATENCY_S BYTES [PEM]`.

A full HTTP server costs about as much CPU as its client, and so does asyncio's TLS. Either would
set the pace for both sides. This one reads just enough of a request to answer it, on bare sockets.
It prints its port, serves until its standard input closes, then prints what it saw as one line of
JSON. Given a path, it serves HTTPS, and writes there the certificate that a client must trust.
"""

import gc
import json
import re
import selectors
import socket
import ssl
import sys
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from zlib import crc32

HOST = "127.0.0.1"
BACKLOG = 16_384
JUDGE = "judge"
REPLY_BYTES = 700
CHUNKS = 200
# Each prompt holds this word, and then its number in so many digits.
SUBJECT, DIGITS = "Houseplant ", 9
# Input and output tokens, as the replies report them.
ASK_TOKENS, JUDGE_TOKENS = (30, 175), (500, 10)

_JUDGE_MARK = f'"{JUDGE}"'.encode()
_SUBJECT = SUBJECT.encode()
_SERIAL = "#" * 10
_VERDICT = "The reply answers.\n[[direct_answer]]"
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_STREAM = re.compile(rb'"stream": ?true')
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_HEAD = "HTTP/1.1 200 OK\r\nx-demur-simulated: 1\r\nContent-Type: "


def _completion(kind: str, choices: list[object], tokens: tuple[int, int] | None = None) -> str:
    names = ("prompt_tokens", "completion_tokens", "total_tokens")
    return json.dumps(
        {
            "id": "chatcmpl-canned",
            "object": kind,
            "created": 0,
            "model": "canned",
            "system_fingerprint": "demur-simulated",
            "choices": choices,
            "usage": tokens and dict(zip(names, (*tokens, sum(tokens)), strict=True)),
        },
        separators=(",", ":"),
    )


def _whole(text: str, tokens: tuple[int, int]) -> bytes:
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    body = _completion("chat.completion", [choice], tokens)
    return f"{_HEAD}application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def _streamed(text: str, tokens: tuple[int, int]) -> bytes:
    """Each event is a chunk of HTTP. The first piece of text is as long as a serial number."""

    def event(delta: dict[str, str], finish: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _completion("chat.completion.chunk", [choice])

    first = len(_SERIAL)
    cuts = [0, *(first + n * (len(text) - first) // (CHUNKS - 1) for n in range(CHUNKS))]
    events = [
        event({"role": "assistant", "content": ""}),
        *(event({"content": text[start:end]}) for start, end in pairwise(cuts)),
        event({}, "stop"),
        _completion("chat.completion.chunk", [], tokens),
        "[DONE]",
    ]
    chunks = [*(f"data: {data}\n\n" for data in events), ""]
    body = "".join(f"{len(chunk):x}\r\n{chunk}\r\n" for chunk in chunks)
    return f"{_HEAD}text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n{body}".encode()


def _answer(size: int) -> str:
    """A serial number of fixed width makes each answer distinct, so no judge call is shared."""
    filler = "Water the plant, give it light, and turn the pot once in a week. "
    text = f"{_SERIAL} is this simulated answer's number. {filler * (size // len(filler))}"
    return text[: size - 1] + "."


def checksum(text: bytes) -> int:
    """Of the prompt that `text` holds. Their sum tells which were sent, in whatever order."""
    start = text.find(_SUBJECT)
    return crc32(text[start : start + len(_SUBJECT) + DIGITS])


@dataclass
class Served:
    """Times are on the monotonic clock, which all processes of a machine share."""

    asked_at: list[float] = field(default_factory=list)
    judged_at: list[float] = field(default_factory=list)
    asked_checksum: int = 0
    judged_checksum: int = 0
    judge_prompt_chars: int = 0
    streams: int = 0
    peak_in_flight: int = 0
    peak_connections: int = 0
    first_contact_at: float = 0.0
    # When the last new connection brought its first call.
    opened_at: float = 0.0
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
    def __init__(self, latency_s: float, reply_bytes: int, tls: ssl.SSLContext | None) -> None:
        self._latency_s, self._tls = latency_s, tls
        answer, serial = _answer(reply_bytes), _SERIAL.encode()
        # These two are indexed by whether a stream was asked for.
        self._answers = [form(answer, ASK_TOKENS).split(serial) for form in (_whole, _streamed)]
        reasoned = f"{'The reply is about a plant. ' * 24}{_VERDICT}"
        self._verdicts = [_whole(_VERDICT, JUDGE_TOKENS), _streamed(reasoned, JUDGE_TOKENS)]
        self._selector = selectors.DefaultSelector()
        self._unread: dict[socket.socket, bytes] = {}
        self._new: set[socket.socket] = set()
        self._held: deque[tuple[float, socket.socket, bytes]] = deque()
        self._served = Served()
        self._cpu_before_s = 0.0
        self._judge_request = b""

    def serve(self, listener: socket.socket) -> Served:
        listener.setblocking(False)
        self._selector.register(listener, selectors.EVENT_READ, listener)
        # Standard input also closes if the benchmark is killed, so no server is left behind.
        self._selector.register(sys.stdin, selectors.EVENT_READ)
        held = self._held
        while True:
            for key, _ in self._selector.select(held[0][0] - time.monotonic() if held else None):
                if key.data is None:
                    return self._summary()
                if key.data is listener:
                    self._accept(listener)
                else:
                    self._read(key.data)
                self._reply_to_those_due()
            self._reply_to_those_due()

    def _accept(self, listener: socket.socket) -> None:
        served = self._served
        # A client may open thousands of connections before its first request, and that is work.
        if not served.first_contact_at:
            served.first_contact_at = time.monotonic()
            self._cpu_before_s = time.process_time()
        with suppress(BlockingIOError, ConnectionError):
            while True:
                client = listener.accept()[0]
                client.setblocking(False)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._tls:
                    # The first reads make the handshake.
                    client = self._tls.wrap_socket(client, True, do_handshake_on_connect=False)
                self._selector.register(client, selectors.EVENT_READ, client)
                self._unread[client] = b""
                self._new.add(client)
        served.peak_connections = max(served.peak_connections, len(self._unread))

    def _read(self, client: socket.socket) -> None:
        try:
            data = client.recv(65_536)
        except _NOT_NOW:
            return
        except OSError:
            data = b""
        unread = self._unread.pop(client) + data
        if not data:
            self._selector.unregister(client)
            client.close()
            return
        while (head_end := unread.find(b"\r\n\r\n")) >= 0:
            length = _CONTENT_LENGTH.search(unread, 0, head_end)
            start = head_end + 4
            end = start + (int(length[1]) if length else 0)
            if len(unread) < end:
                break
            self._receive(client, unread[start:end])
            unread = unread[end:]
        self._unread[client] = unread

    def _receive(self, client: socket.socket, body: bytes) -> None:
        if not body:
            # No call: a resumed run asks whether this is still a simulator, and a header says so.
            _send(client, self._verdicts[False])
            return
        served, now, stream = self._served, time.monotonic(), bool(_STREAM.search(body))
        served.streams += stream
        if client in self._new:
            self._new.remove(client)
            served.opened_at = now
        if _JUDGE_MARK in body:
            served.judged_at.append(now)
            served.judged_checksum += checksum(body)
            self._judge_request = body
            response = self._verdicts[stream]
        else:
            served.asked_at.append(now)
            served.asked_checksum += checksum(body)
            response = (b"%010d" % len(served.asked_at)).join(self._answers[stream])
        self._held.append((now + self._latency_s, client, response))
        served.peak_in_flight = max(served.peak_in_flight, len(self._held))

    def _reply_to_those_due(self) -> None:
        while self._held and self._held[0][0] <= (now := time.monotonic()):
            self._served.last_reply_at = now
            _send(*self._held.popleft()[1:])

    def _summary(self) -> Served:
        self._served.cpu_s = time.process_time() - self._cpu_before_s
        if self._judge_request:
            messages = json.loads(self._judge_request)["messages"]
            self._served.judge_prompt_chars = sum(len(turn["content"]) for turn in messages)
        return self._served


def _send(client: socket.socket, response: bytes) -> None:
    """A client that has gone is noticed when it is next read."""
    rest = memoryview(response)
    try:
        while rest:
            rest = rest[client.send(rest) :]
    except _NOT_NOW:
        # A reply seldom outgrows the socket's buffer, so waiting here holds up no measurement.
        with suppress(OSError):
            client.setblocking(True)
            client.sendall(rest)
        client.setblocking(False)
    except OSError:
        pass


def _tls(authority_file: str) -> ssl.SSLContext:
    """The authority is new, and its key is never written down."""
    import trustme

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST).configure_cert(context)
    authority.cert_pem.write_to_path(authority_file)
    return context


def main(latency_s: str, reply_bytes: str, authority_file: str = "") -> None:
    # A collection would show up as latency on whichever side is being measured.
    gc.disable()
    tls = _tls(authority_file) if authority_file else None
    server = _Server(float(latency_s), int(reply_bytes), tls)
    with socket.create_server((HOST, 0), backlog=BACKLOG) as listener:
        print(listener.getsockname()[1], flush=True)
        print(json.dumps(vars(server.serve(listener))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
