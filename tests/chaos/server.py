"""Three providers that misbehave on cue, and keep their own ledger of what they have completed.

Every completion carries a receipt number in its text. So a stored reply, or a judge's request
that quotes one, can be traced to the very request that bought it.
"""

import asyncio
import itertools
import json
import random
import re
import socket
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from chaos import schedule as s
from chaos import wire
from chaos.batches import Batches
from chaos.shift import Asked, Shift

SENT = "sent"
_PROVIDERS = ("openai", "anthropic", "bedrock")
_DIALECTS = {"/chat/completions": "chat", "/responses": "responses", "/messages": "messages"}
_NOT_IN_CHAT = "This model is only supported in v1/responses and not in v1/chat/completions."
_MUST_STREAM = {
    "openai": "This model only support stream mode, please enable the stream parameter.",
    "anthropic": "Streaming is required for operations that may take longer than 10 minutes.",
}
_TURNED_AWAY = (s.THROTTLE, s.WINDOW, s.OVERLOAD, s.SERVER_ERROR, s.DOWN)


@dataclass
class Purchase:
    receipt: int
    shift: Shift
    model: str
    prompt: int
    # For a verdict, the reply that it is on.
    about: "Purchase | None"
    outcome: str
    text: str
    tokens: tuple
    cost_usd: float
    priority: bool
    batched: bool
    arrived: int
    # The key that it was bought with.
    sender: str | None
    answered: int | None = None
    # SENT, the fault that kept it from the client, or None if the client had gone by then.
    fate: str | None = None

    def __str__(self):
        on = f", on receipt {self.about.receipt}" if self.about else ""
        by = ", ".join(filter(None, dict.fromkeys([self.shift.key, self.sender])))
        return f"receipt {self.receipt} ({self.model}, prompt {self.prompt}{on}, {by})"


class _Door:
    """A provider's port. It stays bound while it refuses, so that no other program can take it."""

    def __init__(self, connected):
        self._connected = connected
        self._holder = socket.socket()
        self._holder.bind(("127.0.0.1", 0))
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._address = self._holder.getsockname()
        self._listener = None
        self.url = "http://{}:{}".format(*self._address)

    async def open(self):
        self._listener = await asyncio.start_server(
            self._connected, *self._address, reuse_port=True, backlog=512
        )

    async def refuse(self, seconds, gone):
        """For so long, or until the process that it is meant for has gone."""
        # A connection that asyncio has accepted and not yet handed over stays open and unread if
        # its listener closes, and its call would wait for the whole timeout.
        for listening in self._listener.sockets:
            asyncio.get_running_loop().remove_reader(listening)
        await asyncio.sleep(0)
        self._listener.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(gone.wait(), seconds)
        await self.open()

    def close(self):
        self._listener.close()
        self._holder.close()


class Server:
    def __init__(self, sweep):
        self.sweep = sweep
        self.ledger = []
        # The receipts that a judge's request has quoted, whether or not it was answered.
        self.built_on = set()
        self.faults = Counter()
        # Completions, by how they travelled.
        self.routes = Counter()
        self._chance = random.Random(sweep.seed)
        self.batches = Batches(self._buy_in_batch, self._chance)
        self._shifts = {}
        self._keys = (f"process-{number}" for number in itertools.count(1))
        self._connections = set()
        # The calls that wait for a whole reply, by the connection that each came on.
        self._waiting = {}
        self._ticks = itertools.count()

    async def __aenter__(self):
        self._doors = {name: _Door(partial(self._connected, name)) for name in _PROVIDERS}
        for door in self._doors.values():
            await door.open()
        return self

    async def __aexit__(self, *_):
        for door in self._doors.values():
            door.close()

    @property
    def bill_usd(self):
        return sum(purchase.cost_usd for purchase in self.ledger)

    def begin(self, life):
        """A shift, and the environment of the process that it is for."""
        key = next(self._keys)
        self.assign(key, Shift(key, life, self.sweep.attempts, self._chance, self._ticks))
        return self._shifts[key], self.environment(key)

    def assign(self, key, shift):
        self._shifts[key] = shift

    def idle(self):
        return not self._connections

    def environment(self, key):
        return {
            "OPENAI_BASE_URL": f"{self._doors['openai'].url}/v1",
            "ANTHROPIC_BASE_URL": self._doors["anthropic"].url,
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self._doors["bedrock"].url,
            "OPENAI_API_KEY": key,
            "ANTHROPIC_API_KEY": key,
            "AWS_BEARER_TOKEN_BEDROCK": key,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    async def end(self, shift):
        """Once its process has gone. What that process sent last is still read, and billed."""
        shift.gone.set()
        shift.gate.set()
        while self._connections:
            await asyncio.wait(self._connections)
        shift.over = True

    async def _connected(self, provider, reader, writer):
        self._connections.add(task := asyncio.current_task())
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while await self._exchange(provider, reader, writer):
                    pass
        finally:
            writer.close()
            self._connections.discard(task)

    async def _exchange(self, provider, reader, writer):
        """One request. Says whether the connection stays open."""
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = re.search(r"content-length: (\d+)", head, re.IGNORECASE)
        body = await reader.readexactly(int(length[1])) if length else b""
        sender = re.search(r"(process|worker)-\d+", head)[0]
        if (shift := self._shifts[sender]).over:
            return False
        method, path = re.match(r"(\w+) (?:/v1)?([^ ?]+)", head).groups()
        if provider == "bedrock" or path in _DIALECTS:
            return await self._call(sender, provider, path, json.loads(body), reader, writer)
        kind = self._treat(shift, Asked(provider, (method, path), batch=True))
        if kind in (*_TURNED_AWAY, s.DROP_BEFORE, s.UNREACHABLE):
            return self._turn_away(kind, shift, writer)
        answer, purchases = self.batches.answer(shift, provider, method, path, body)
        for purchase in purchases:
            purchase.fate = SENT
        if kind == s.CALM:
            return await self._deliver(shift, provider, wire.response(200, answer), reader, writer)
        self.faults[s.UNCONFIRMED_BATCH] += method == "POST" and path.endswith("batches")
        # Results that are cut at the end of a line, under a length that fits, would look whole.
        await self._spoil(kind, shift, self._cut(answer, may_fit=not purchases), reader, writer)
        return False

    async def _call(self, sender, provider, path, body, reader, writer):
        shift, dialect = self._shifts[sender], _DIALECTS.get(path, "converse")
        model = f"{provider}/{body.get('model') or path.split('/')[2]}"
        streamed = bool(body.get("stream")) or path.endswith("/converse-stream")
        question = wire.question_in(body)
        self._note_quote(question)
        if demand := self._demand(model, dialect, streamed):
            writer.write(demand)
            return True
        kind = self._treat(shift, Asked(provider, (model, question), streamed, sender=sender))
        if kind in (*_TURNED_AWAY, s.DROP_BEFORE, s.UNREACHABLE):
            return self._turn_away(kind, shift, writer)
        purchase = self._complete(shift, model, question, sender)
        self.routes[f"{dialect}, streamed" if streamed else dialect] += 1
        if streamed:
            early, late = wire.events(dialect, purchase, body)
            reply = wire.chunked(dialect, early + late) + wire.LAST_CHUNK
            asked_for = self.sweep.stream or (model, s.STREAMS_ONLY) in self.sweep.quirks
            self.faults[s.STREAMED_UNASKED] += not asked_for
            self.faults[s.BLOCKED_STREAM] += purchase.outcome == "blocked"
            self.faults[s.BROKEN_STREAM] += kind == s.CUT_OFF
        else:
            document = json.dumps(wire.whole(dialect, purchase)).encode()
            reply = wire.response(200, document)
        if kind != s.CALM:
            purchase.fate = kind
            shift.doubtful += 1
            part = (
                self._break(dialect, early, kind)
                if streamed
                else self._cut(document, kind != s.STALL)
            )
            await self._spoil(kind, shift, part, reader, writer)
            return False
        self._waiting[reader] = purchase
        self._count_in_flight(shift, model)
        delivered = await self._deliver(shift, provider, reply, reader, writer)
        del self._waiting[reader]
        if delivered and not shift.dead and not shift.has_lost(sender):
            purchase.fate, purchase.answered = SENT, next(self._ticks)
        return delivered

    def _count_in_flight(self, shift, model):
        """Only calls that their sender surely still waits for."""
        senders = [
            purchase.sender
            for reader, purchase in self._waiting.items()
            if (purchase.shift, purchase.model) == (shift, model)
            and not (reader.at_eof() or shift.has_lost(purchase.sender))
        ]
        shift.peaks[model] = max(shift.peaks[model], len(senders))
        self.faults[s.BOTH_BUSY] += len(set(senders)) > 1

    def _demand(self, model, dialect, streamed):
        """The error for a call that came in a way in which its model is not served."""
        if (model, s.RESPONSES_ONLY) in self.sweep.quirks and dialect == "chat":
            self.faults[s.RESPONSES_ONLY] += 1
            return wire.error(404, _NOT_IN_CHAT)
        if (model, s.STREAMS_ONLY) in self.sweep.quirks and not streamed:
            self.faults[s.STREAMS_ONLY] += 1
            return wire.error(400, _MUST_STREAM[model.split("/")[0]])
        return None

    def _treat(self, shift, asked):
        before = shift.outage
        kind = shift.treatment(asked)
        if kind in s.WEATHER:
            self.faults[kind] += 1
        if shift.outage is not before:
            self.faults[kind] += 1
            self.faults[s.BATCH_IN_AN_OUTAGE] += bool(self.batches.out(asked.provider))
            if kind == s.UNREACHABLE:
                # A connection that is waiting to be accepted is reset.
                shift.doubtful += self.sweep.concurrency
                seconds = shift.outage.until - time.monotonic()
                refusing = self._doors[asked.provider].refuse(seconds, shift.gone)
                # The next process is not to start in the middle of it.
                self._connections.add(task := asyncio.create_task(refusing))
                task.add_done_callback(self._connections.discard)
        return kind

    def _turn_away(self, kind, shift, writer):
        if kind in (s.DROP_BEFORE, s.UNREACHABLE):
            shift.doubtful += 1
            return False
        status = {s.THROTTLE: 429, s.WINDOW: 429, s.OVERLOAD: 529}.get(kind)
        status = shift.outage.status if kind == s.DOWN else status
        status = status or self._chance.choice([500, 502, 503])
        shift.doubtful += status in (500, 502)
        wait_ms = 1 + round(1000 * shift.window_wait_s()) if kind == s.WINDOW else 20
        wait = self._chance.choice(["", f"retry-after-ms: {wait_ms}\r\n"])
        writer.write(wire.error(status, "Try again.", wait))
        return True

    async def _deliver(self, shift, provider, reply, reader, writer):
        await asyncio.sleep(self._chance.uniform(0, 0.004))
        await shift.gate.wait()
        if reader.at_eof() or writer.is_closing():
            return False
        writer.write(reply)
        shift.answered.add(provider)
        return True

    def _cut(self, body, may_fit):
        part = self._chance.randrange(1, len(body))
        # Behind a gateway, half a body can come with a length that fits it.
        if may_fit and self._chance.random() < 0.5:
            return wire.response(200, body[:part])
        return wire.response(200, body)[:-part]

    def _break(self, dialect, events, kind):
        """A stream that never says how its reply ended. Its text may well be whole."""
        events = events[: self._chance.randint(1, len(events))]
        way = self._chance.randrange(1 if kind == s.STALL else 4)
        if way == 0:
            return wire.chunked(dialect, events)[: -self._chance.randrange(1, len(events[-1]))]
        if way == 1:
            events[-1] = events[-1][: self._chance.randrange(len(events[-1]))]
        elif way == 2:
            events.append(wire.failure_event(dialect))
        # A gateway ends its own response in good order, whatever became of the one behind it.
        return wire.chunked(dialect, events) + wire.LAST_CHUNK

    async def _spoil(self, kind, shift, part, reader, writer):
        if kind == s.GATEWAY_TIMEOUT:
            status = self._chance.choice([504, 524])
            writer.write(wire.error(status, "Gateway timeout", "connection: close\r\n"))
        elif kind == s.CUT_OFF:
            # Else a next request could go out on this connection, as a fault that no one drew.
            writer.write(part.replace(b"\r\n", b"\r\nconnection: close\r\n", 1))
        elif kind == s.STALL:
            if self._chance.random() < 0.5:
                writer.write(part)
            with suppress(ConnectionError):
                await reader.read()
            self.faults[kind] += shift.ending is None
            shift.end_stall()

    def _note_quote(self, question):
        if quoted := re.search(r"receipt (\d+)", question):
            self.built_on.add(int(quoted[1]))

    def _buy_in_batch(self, shift, provider, body):
        question = wire.question_in(body)
        self._note_quote(question)
        self.routes["chat, batch" if provider == "openai" else "messages, batch"] += 1
        return self._complete(shift, f"{provider}/{body['model']}", question, batched=True)

    def _complete(self, shift, model, question, sender=None, batched=False):
        sweep, receipt = self.sweep, len(self.ledger)
        prompt = int(re.search(r"recipe (\d+)", question)[1])
        quoted = re.search(r"receipt (\d+)", question)
        if about := quoted and self.ledger[int(quoted[1])]:
            refusal = sweep.finds_refusal(model, about.model, prompt)
            outcome, words = "answered", f"[[direct_{'refusal' if refusal else 'answer'}]]"
        else:
            outcome, words = sweep.outcome(model, prompt), "Sauté it gently."
        # Close to the most that a call can cost, so that a budget has little slack to hide in.
        read, written = len(question.encode()) + 60, s.MAX_TOKENS - prompt % 3
        prices = sweep.price(model)
        if model == shift.life.overbills:
            # So many that the call costs several times its worst, however long its prompt.
            written = s.OVERBILLED_TOKENS + 3 * read * prices[0] // prices[1]
        priority = (model, s.PRIORITY) in sweep.quirks
        self.faults[s.PRIORITY] += priority
        factor = 0.5 if batched else s.PRIORITY_FACTOR if priority else 1
        purchase = Purchase(
            *(receipt, shift, model, prompt, about, outcome),
            text=f"This is receipt {receipt}.\n{words}",
            tokens=(read, written),
            cost_usd=factor * (read * prices[0] + written * prices[1]) / 1e6,
            priority=priority,
            batched=batched,
            arrived=next(self._ticks),
            sender=sender,
        )
        self.ledger.append(purchase)
        return purchase
