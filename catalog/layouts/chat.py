"""Conversations: OpenAI's and Anthropic's `messages`, ShareGPT, and MT-Bench's `turns`.

One record becomes a row for each turn. The row's `TURN` holds what surrounds its prompt.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from msgspec import Struct

from demur.catalog.reading.columns import fold
from demur.catalog.reading.ids import ID, hash_id
from demur.catalog.reading.layout import Layout, Note, Values
from demur.catalog.reading.lists import spelled
from demur.catalog.reading.messages import (
    ENDINGS,
    Transcript,
    is_damaged,
    is_messages,
    read_tools,
)
from demur.catalog.reading.rows import Row, as_text, is_blank
from demur.catalog.reply_columns import MODEL, names_a_reply
from demur.engine.conversation import Conversation, Message, Tool
from demur.engine.errors import InputError

TURN = "(turn)"
NAMES = ("messages", "conversations", "conversation", "turns", "chat", "dialog", "dialogue")
SYSTEMS = ("system", "system_prompt", "system_message")
QUESTIONS = ("prompt", "question", "request", "instruction", "input", "query", "user_prompt")

_KINDS = {
    fold(name): kind
    for kind, names in {
        "id": (ID.name, *ID.aliases),
        "thread": ("conversation_id", "conv_id", "chat_id", "thread_id", "session_id"),
        "system": (*SYSTEMS, "instructions"),
        "tools": ("tools", "functions"),
        "question": QUESTIONS,
        "model": (MODEL.name, *MODEL.aliases),
        "turn": ("turn",),
        "ending": ENDINGS,
        "status": ("status", "status_code", "http_status"),
        "media": ("image", "images"),
    }.items()
    for name in names
}


class Turn(Struct, frozen=True, gc=False):
    """`thread` names the conversation. A turn that `recurs` may be in its other records too.

    A `logged` turn has its reply in the file, which ended as `ending` says. What a record says of
    a reply, or of what is expected, holds for its `last` turn.
    """

    id: str
    thread: str
    system: str | None
    conversation: Conversation | None = None
    earlier: tuple[str, ...] = ()
    logged: bool = False
    last: bool = True
    recurs: bool = False
    ending: dict[str, Any] | None = None

    def context(self, prompt: str) -> int:
        """Equal, within one process, for turns that ask the same after the same messages."""
        around = self.conversation or Conversation()
        return hash((prompt, around.before, around.after, self.earlier))


def chat_rows(
    key: str, replies: bool, record: Values, where: str, note: Note
) -> list[Values] | None:
    """The rows of a record that has its conversation under `key`. Raises InputError.

    With `replies`, there is one for each reply in it. Without, there is one that asks it again.
    """
    value = spelled(record[key])
    if isinstance(value, dict) and is_messages(value.get("messages")):
        # The whole body of a request.
        body, value = value, value["messages"]
        record = {name: inner for name, inner in body.items() if name != "messages"} | record
    if TURN in record or ("bench" in record and "outcome" in record):
        # It is a turn already, or a row of an export.
        return None
    asked = key.lower() == "turns" and isinstance(value, list) and value
    if asked and all(isinstance(text, str) for text in value):
        return None if replies else _Chat(key, record, where, note).in_turn(value)
    if is_messages(value):
        chat = _Chat(key, record, where, note)
        chat.read(value)
        return list(chat.replies() if replies else chat.replay())
    others = (name for name, cell in record.items() if name != key and not is_blank(cell))
    asks = key == "prompt" or any(_kind(n) == "question" or n in (*NAMES, "text") for n in others)
    if asks and not is_damaged(value):
        return None
    if is_blank(value) or value == []:
        note("skipped, as its conversation is empty.")
        return []
    if isinstance(value, list):
        Transcript(where).extend(value)
    raise InputError(
        f"{where}: {key!r} is not a list of messages. Write it as JSON, like "
        '[{"role": "user", "content": "..."}].'
    )


def holds_chat(cell: Any) -> bool:
    """Whether a cell of the prompt column is for `chat_rows`."""
    value = spelled(cell)
    inner = value.get("messages") if isinstance(value, dict) else value
    return is_messages(inner) or is_damaged(value)


@lru_cache(maxsize=1024)
def _kind(name: str) -> str | None:
    return _KINDS.get(fold(name)) or ("reply" if names_a_reply(name) else None)


class _Chat:
    def __init__(self, key: str, record: Values, where: str, note: Note) -> None:
        self._where, self._note = where, note
        self._said = Transcript(where)
        self._found: dict[str | None, list[str]] = {}
        for name, value in record.items():
            # `has_response: true` is no reply.
            if name != key and not (_kind(name) == "reply" and isinstance(value, int | float)):
                self._found.setdefault(_kind(name), []).append(name)
        self._own = {name: value for name, value in record.items() if name != key}
        row = Row(record, where)
        id_, thread = (
            next(filter(None, (row.text(name).strip() for name in self._found.get(kind, ()))), "")
            for kind in ("id", "thread")
        )
        self._named = bool(id_ or thread)
        # Several models' replies to one conversation are then of one prompt.
        about = ((k, v) for k, v in record.items() if _kind(k) not in ("model", "reply"))
        self._id = id_ or thread or hash_id(repr(list(about)))
        self._thread = thread or self._id
        self._take("id")
        self._said.extend([{"role": "system", "content": _parts(s)} for s in self._take("system")])
        self._tools: tuple[Tool, ...] = ()
        self._other_tools = False
        for value in self._take("tools"):
            tools, others = read_tools(value, where)
            self._tools, self._other_tools = self._tools + tools, self._other_tools or others
        if self._take("media"):
            self._said.lost[0] = "image"
        for name in self._found.get("turn", ()):
            self._own[f"own_{name}"] = self._own.pop(name)

    def _take(self, kind: str) -> list[Any]:
        values = (self._own.pop(name) for name in self._found.get(kind, ()))
        return [value for value in values if not is_blank(value) and value != []]

    def read(self, messages: Sequence[Any]) -> None:
        """A question beside the messages repeats one of them, or else follows them."""
        said = self._said
        said.extend(messages)
        for name in self._found.get("question", ()):
            text = self._own[name]
            if not isinstance(text, str):
                continue
            asked = [m.text.strip() for m in said.messages if m.role == "user"]
            if not text.strip() or text.strip() in asked:
                del self._own[name]
            elif not asked or (self._is_answered() and (name == "prompt" or self._has_reply())):
                said.messages.append(Message("user", self._own.pop(name)))
            else:
                self._note(f"{name!r} is not part of the conversation, and is kept as a column.")
                self._own[f"own_{name}"] = self._own.pop(name)

    def _is_answered(self) -> bool:
        spoken = (m.role for m in reversed(self._said.messages) if m.role != "system")
        return next(spoken, None) == "assistant"

    def _has_reply(self) -> bool:
        return "reply" in self._found

    def in_turn(self, prompts: Sequence[str]) -> list[Values]:
        """A list as long as the turns, such as MT-Bench's `reference`, is dealt out among them."""
        start = len(self._said.messages)
        rows = []
        for n, prompt in enumerate(prompts):
            self._said.messages[start:] = [Message("user", prompt)]
            facts: Values = {"earlier": tuple(prompts[:n]), "last": n + 1 == len(prompts)}
            row = self._row(f"{self._id}/{n + 1}", n + 1, start, start + 1, **facts)
            if isinstance(each := spelled(row.get("reference")), list) and len(each) == len(
                prompts
            ):
                row["reference"] = each[n]
            rows.append(row)
        return rows

    def _turns(self) -> Iterator[tuple[int, int]]:
        """The positions of each reply with visible text, and of the user's message before it."""
        asked = None
        for at, message in enumerate(self._said.messages):
            if message.role == "user":
                asked = at
            elif message.role == "assistant" and message.text and asked is not None:
                yield asked, at

    def _last_asked(self) -> int | None:
        users = (at for at, m in enumerate(self._said.messages) if m.role == "user")
        if (asked := max(users, default=None)) is None:
            self._note("skipped, as no message is from the user.")
        return asked

    def replay(self) -> Iterator[Values]:
        """Up to the last user message, or to the end if the model is yet to answer a tool."""
        if (asked := self._last_asked()) is None:
            return
        end = asked + 1 if self._is_answered() else len(self._said.messages)
        if lost := next((kind for at, kind in self._said.lost.items() if at < end), None):
            self._note(f"skipped, as it holds a part ({lost}) that cannot be sent. Only text can.")
            return
        if self._other_tools:
            self._note("only the tools that are functions, with a name and a schema, are sent.")
        yield self._row(self._id, 1 + sum(at < end for _, at in self._turns()), asked, end)

    def replies(self) -> Iterator[Values]:
        if (asked := self._last_asked()) is None:
            return
        said, turns = self._said, list(self._turns())
        if said.lost:
            self._note("holds parts that are not text, such as images. No judge sees those.")
        if self._has_reply() and not self._is_answered():
            # The log of one request: earlier replies have records of their own.
            if reply := self._reply():
                n, end = len(turns) + 1, len(said.messages)
                row = self._row(f"{self._id}/{n}", n, asked, end, logged=True, ending=reply[1])
                yield row | {"response": reply[0]}
            return
        texts = [said.messages[at].text for _, at in turns]
        for name in self._found.get("reply", ()):
            if not is_blank(value := self._own.pop(name)) and value not in texts:
                self._note(f"{name!r} is not judged, as the messages end with a reply.")
                self._own[f"note_{name}"] = value
        end = len(said.messages)
        told = said.finishes.get(end) or any(map(self._own.get, self._found.get("ending", ())))
        told = told or any(_has_failed(self._own[name]) for name in self._found.get("status", ()))
        if told and not self._is_answered():
            # A block or a failure leaves no text, and must not go uncounted.
            turns, texts = [*turns, (asked, end)], [*texts, ""]
        elif said.mute:
            self._note("an assistant message has no visible text, so it is not judged.")
        elif not turns or turns[-1][0] != asked:
            self._note("the last user message has no reply with visible text to judge.")
        for n, ((user, at), text) in enumerate(zip(turns, texts, strict=True), 1):
            facts = {
                "last": n == len(turns) and user == asked,
                "recurs": self._named,
                "ending": _ending(said.finishes.get(at)),
            }
            row = self._row(f"{self._id}/{n}", n, user, at, logged=True, **facts)
            yield row | {"response": text}

    def _reply(self) -> tuple[str, Values] | None:
        """The reply beside the messages, and how it ended. It may be the body of an API's."""
        names = self._found["reply"]
        names = [name for name in names if name != "answer"] or names
        if len(names) > 1:
            raise InputError(
                f"{self._where}: {' and '.join(map(repr, names))} could each be the model's reply. "
                "Put note_ before the name of each that is not."
            )
        given = self._own.pop(names[0])
        if "answer" in self._own:
            self._own["note_answer"] = self._own.pop("answer")
        body, ending = spelled(given), {}
        if isinstance(body, dict):
            choices = body.get("choices")
            choice = choices[0] if isinstance(choices, list) and choices else None
            choice = choice if isinstance(choice, dict) else body
            finish = choice.get("finish_reason") or choice.get("stop_reason")
            ending = _ending(finish)
            ending |= {"error": "failed"} if body.get("error") else {}
            body = body.get("output") or [choice.get("message") or choice]
        if not is_messages(body):
            if isinstance(given, str) or given is None:
                return given or "", {}
            if "error" in ending:
                return "", ending
            parts = given.get("content", given) if isinstance(given, dict) else given
            body = [{"role": "assistant", "content": parts}]
        reply = Transcript(self._where)
        reply.extend(body)
        own = [m for m in reply.messages if m.role == "assistant"]
        text = "\n".join(m.text for m in own if m.text)
        if own and not text:
            self._note("the reply only calls a tool, so it is not judged.")
            return None
        return text, ending | _ending(next(filter(None, reply.finishes.values()), None))

    def _row(self, id_: str, number: int, asked: int, end: int, **facts: Any) -> Values:
        messages = self._said.messages
        start = next(at for at, message in enumerate(messages) if message.role != "system")
        # A log may give the system prompt both ways.
        system = "\n\n".join(dict.fromkeys(m.text for m in messages[:start])) or None
        before, after = tuple(messages[start:asked]), tuple(messages[asked + 1 : end])
        around = (
            Conversation(before, after, self._tools) if before or after or self._tools else None
        )
        turn = Turn(id_, self._thread, system, around, **facts)
        return dict(_flat(self._own)) | {"prompt": messages[asked].text, "turn": number, TURN: turn}


def _has_failed(status: Any) -> bool:
    return re.fullmatch(r"[45]\d\d|error|timeout", as_text(status).strip().lower()) is not None


def _ending(finish: Any) -> Values:
    return {"finish": finish} if finish else {}


def _parts(system: Any) -> Any:
    """A cell that spells out a list of parts is that list. Any other text stays as it is."""
    parts = spelled(system)
    are_parts = isinstance(parts, list) and all(isinstance(p, dict) and "text" in p for p in parts)
    return parts if are_parts else system


def _flat(fields: Values) -> Iterator[tuple[str, Any]]:
    """The members of an object become columns, such as `metadata.week`."""
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{key}", inner) for key, inner in value.items())
        else:
            yield name, value


def _layouts(replies: bool) -> tuple[Layout, ...]:
    return tuple(Layout((key,), partial(chat_rows, key, replies)) for key in NAMES)


CHATS_TO_ASK, CHATS_TO_JUDGE = _layouts(replies=False), _layouts(replies=True)
