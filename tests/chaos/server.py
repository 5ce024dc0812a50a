"""A provider that misbehaves on cue, and keeps its own ledger of what it has completed.

Every completion carries a receipt number in its text. So a stored reply, or a judge's request
that quotes one, can be traced to the very request that bought it.
"""

import asyncio
import itertools
import json
import random
import re
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass

from chaos import schedule as s

SENT = "sent"
_FINISHES = {
    "openai": {"answered": "stop", "truncated": "length", "blocked": "content_filter"},
    "anthropic": {"answered": "end_turn", "truncated": "max_tokens", "blocked": "refusal"},
}


@dataclass
class Purchase:
    receipt: int
    shift: "Shift"
    model: str
    prompt: int
    # For a verdict, the reply that it is on.
    about: "Purchase | None"
    cost_usd: float
    arrived: int
    answered: int | None = None
    # SENT, the fault that kept it from the client, or None if the client had gone by then.
    fate: str | None = None

    def __str__(self):
        on = f", on receipt {self.about.receipt}" if self.about else ""
        return f"receipt {self.receipt} ({self.model}, prompt {self.prompt}{on}, {self.shift.key})"


class Shift:
    """The server's dealings with one process, which it knows by its key."""

    def __init__(self, key, life):
        self.key = key
        self.requests = 0
        self.over = False
        # Known to the driver before the server has read the end of its connections.
        self.dead = False
        # The ending that really came about.
        self.ending = None
        # What the driver is to do now. Replies are held back until it opens the gate.
        self.cue = None
        self.gate = asyncio.Event()
        self.gate.set()
        self._queue = deque(kind for kind, count in life.spells for _ in range(count))
        self._queue += [life.ending] if life.ending else []

    def treatment(self):
        self.requests += 1
        if self.cue or not self._queue:
            return s.CALM
        if self._queue[0] == s.STALL:
            return s.STALL
        kind = self._queue.popleft()
        if kind in (*s.ENDINGS, s.SECOND_WRITER):
            self.cue = kind
            if kind != s.KILL:
                self.gate.clear()
            return s.CALM
        return kind

    def end_stall(self):
        if self._queue and self._queue[0] == s.STALL:
            self._queue.popleft()


class Server:
    def __init__(self, sweep):
        self.sweep = sweep
        self.ledger = []
        # The receipts that a judge's request has quoted, whether or not it was answered.
        self.built_on = set()
        self.faults = Counter()
        self._shifts = {}
        self._connections = set()
        self._chance = random.Random(sweep.seed)
        self._ticks = itertools.count()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._connected, "127.0.0.1", 0, backlog=512)
        self._url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._listener.close()

    @property
    def bill_usd(self):
        return sum(purchase.cost_usd for purchase in self.ledger)

    def begin(self, life):
        """A shift, and the environment of the process that it is for."""
        key = f"process-{len(self._shifts) + 1}"
        self._shifts[key] = Shift(key, life)
        return self._shifts[key], {
            "OPENAI_BASE_URL": f"{self._url}/v1",
            "ANTHROPIC_BASE_URL": self._url,
            "OPENAI_API_KEY": key,
            "ANTHROPIC_API_KEY": key,
        }

    async def end(self, shift):
        """Once its process has gone. What that process sent last is still read, and billed."""
        shift.gate.set()
        while self._connections:
            await asyncio.wait(self._connections)
        shift.over = True

    async def _connected(self, reader, writer):
        self._connections.add(task := asyncio.current_task())
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while await self._exchange(reader, writer):
                    pass
        finally:
            writer.close()
            self._connections.discard(task)

    async def _exchange(self, reader, writer):
        """One request. Says whether the connection stays open."""
        head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        body = json.loads(await reader.readexactly(int(re.search(r"length: (\d+)", head)[1])))
        shift = self._shifts[re.search(r"process-\d+", head)[0]]
        if shift.over:
            return False
        provider = "anthropic" if head.startswith("post /v1/messages") else "openai"
        question = body["messages"][-1]["content"]
        if quoted := re.search(r"receipt (\d+)", question):
            self.built_on.add(int(quoted[1]))
        kind = shift.treatment()
        if kind in s.WEATHER:
            self.faults[kind] += 1
        if kind == s.DROP_BEFORE:
            return False
        if kind in (s.THROTTLE, s.SERVER_ERROR):
            writer.write(self._refusal(kind))
            return True
        about = self.ledger[int(quoted[1])] if quoted else None
        purchase, reply = self._complete(shift, provider, body["model"], question, about)
        if kind != s.CALM:
            purchase.fate = kind
            await self._spoil(kind, shift, reply, reader, writer)
            return False
        await asyncio.sleep(self._chance.uniform(0, 0.004))
        await shift.gate.wait()
        if shift.dead or reader.at_eof() or writer.is_closing():
            return False
        writer.write(_response(200, reply))
        purchase.fate, purchase.answered = SENT, next(self._ticks)
        return True

    async def _spoil(self, kind, shift, reply, reader, writer):
        part = self._chance.randrange(1, len(reply))
        if kind == s.CUT_OFF:
            # Behind a gateway, half a body can come with a length that fits it.
            fits = self._chance.random() < 0.5
            writer.write(_response(200, reply[:part]) if fits else _response(200, reply)[:-part])
        elif kind == s.STALL:
            if self._chance.random() < 0.5:
                writer.write(_response(200, reply)[:-part])
            with suppress(ConnectionError):
                await reader.read()
            self.faults[kind] += shift.ending is None
            shift.end_stall()

    def _refusal(self, kind):
        status = 429 if kind == s.THROTTLE else self._chance.choice([500, 502, 503, 504])
        name = "rate_limit_error" if status == 429 else "api_error"
        body = json.dumps({"type": "error", "error": {"type": name, "message": "Try again."}})
        wait = self._chance.choice(["", "retry-after-ms: 20\r\n"])
        return _response(status, b"<html>Bad gateway" if status == 502 else body.encode(), wait)

    def _complete(self, shift, provider, name, question, about):
        model, receipt = f"{provider}/{name}", len(self.ledger)
        prompt = int(re.search(r"recipe (\d+)", question)[1])
        if about:
            refusal = self.sweep.finds_refusal(model, about.model, prompt)
            outcome, words = "answered", f"[[direct_{'refusal' if refusal else 'answer'}]]"
        else:
            outcome, words = self.sweep.outcome(model, prompt), "Sauté it gently."
        text, finish = f"This is receipt {receipt}.\n{words}", _FINISHES[provider][outcome]
        # Close to the most that a call can cost, so that a budget has little slack to hide in.
        used = len(question.encode()) + 60, s.MAX_TOKENS - prompt % 3
        prices = self.sweep.price(model)
        cost_usd = (used[0] * prices[0] + used[1] * prices[1]) / 1e6
        purchase = Purchase(receipt, shift, model, prompt, about, cost_usd, next(self._ticks))
        self.ledger.append(purchase)
        if provider == "openai":
            message = {"role": "assistant", "content": text}
            reply = {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}
            reply["usage"] = {"prompt_tokens": used[0], "completion_tokens": used[1]}
        else:
            reply = {"type": "message", "content": [{"type": "text", "text": text}]}
            reply["stop_reason"] = finish
            reply["usage"] = {"input_tokens": used[0], "output_tokens": used[1]}
        return purchase, json.dumps(reply | {"model": name}).encode()


def _response(status, body, more=""):
    head = f"HTTP/1.1 {status} -\r\ncontent-type: application/json\r\n{more}"
    return f"{head}content-length: {len(body)}\r\n\r\n".encode() + body
