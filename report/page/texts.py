"""The prompts and replies that fit in a page, as blocks of JSON that it parses when it needs them.

Prompts are taken whole, with every model's replies, from the front of the seeded order. So a
sample owes nothing to a reply's label, and any two models can be set side by side in it.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

from msgspec.structs import replace

from demur.catalog.items import Item
from demur.catalog.reading.credentials import Masker
from demur.catalog.turns import messages_of, parts_of, prompt_as_sent, spelled
from demur.report.page.sets import DataSet, Entry, Part
from demur.report.scores.groups import item_value
from demur.runs.store.folder import RESULTS
from demur.runs.store.grid import NONE, RESULT_LINES
from demur.runs.store.journal import Index, Stored
from demur.runs.store.table_replies import TableReplies

REPLY_BYTES = 12_000_000
PROMPT_BYTES = 6_000_000
LONGEST_TEXT = 8_000
LONGEST_ASIDE = 2_000
PER_BLOCK = 50

# A prompt's JSON, and the count of rows whose replies it holds.
_Piece = tuple[bytes, int]


@dataclass
class Held:
    """What a page holds: for each data set, how many of its leading prompts."""

    prompts: dict[int, int] = field(default_factory=dict)
    replies: dict[int, int] = field(default_factory=dict)
    rows: int = 0
    cut: int = 0
    sampled: set[int] = field(default_factory=set)

    def of(self, one: DataSet) -> dict[str, object]:
        """None stands for a data set that has no such text to hold."""
        counts = {"prompts": self.prompts.get(one.number), "replies": self.replies.get(one.number)}
        return {"held": counts, "sampled": one.number in self.sampled}


def script_json(value: object) -> bytes:
    """JSON that cannot end its script element or open a comment in it."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    # Half of a surrogate pair becomes the escape that JSON has for it.
    return text.replace("<", "\\u003c").encode(errors="backslashreplace")


@contextmanager
def reading(
    sets: Sequence[DataSet], indexes: Mapping[str, Index], held: Held
) -> Iterator["Reader"]:
    with ExitStack() as stack:
        journals = {name: stack.enter_context(index.reading()) for name, index in indexes.items()}
        results = {
            part.source: stack.enter_context(path.open("rb"))
            for one in sets
            for part in one.parts
            if part.source in journals and (path := part.run.folder.path / RESULTS).exists()
        }
        runs = {part.source: part.run for one in sets for part in one.parts if part.run.is_table}
        tables = {name: own for name, run in runs.items() if (own := TableReplies(run))}
        yield Reader(journals, results, tables, held)


def write_texts(sets: Sequence[DataSet], indexes: Mapping[str, Index], out: IO[bytes]) -> Held:
    held = Held()
    with reading(sets, indexes, held) as reader:
        prompts = {
            one.number: reader.prompts(one) for one in sets if any(p.has_text for p in one.parts)
        }
        held.prompts = _fill("prompts", prompts, PROMPT_BYTES, out, held)
        # A reply is of little use without its prompt.
        replies: dict[int, Iterator[_Piece]] = {
            one.number: islice(reader.replies(one), held.prompts.get(one.number))
            for one in sets
            if any(part.source in (*reader.results, *reader.tables) for part in one.parts)
        }
        held.replies = _fill("replies", replies, REPLY_BYTES, out, held)
    return held


def _fill(
    name: str, streams: dict[int, Iterator[_Piece]], budget: int, out: IO[bytes], held: Held
) -> dict[int, int]:
    """The data sets share the budget equally, and what a small one leaves goes to the others."""
    used, taken = dict.fromkeys(streams, 0), dict.fromkeys(streams, 0)
    blocks: dict[int, list[bytes]] = {number: [] for number in streams}

    def flush(number: int) -> None:
        if block := blocks[number]:
            place = f"{name}-{number}-{(taken[number] - 1) // PER_BLOCK}"
            out.write(f'<script type="application/json" id="{place}">['.encode())
            out.write(b",".join(block))
            out.write(b"]</script>\n")
            block.clear()

    while streams:
        number = min(streams, key=used.__getitem__)
        cut = held.cut
        piece = next(streams[number], None)
        if piece is None or (taken[number] and sum(used.values()) + len(piece[0]) > budget):
            held.sampled |= set() if piece is None else {number}
            held.cut = cut
            del streams[number]
            flush(number)
            continue
        blocks[number].append(piece[0])
        used[number] += len(piece[0])
        taken[number] += 1
        held.rows += piece[1]
        if taken[number] % PER_BLOCK == 0:
            flush(number)
    return taken


@dataclass
class Reader:
    journals: Mapping[str, Stored]
    results: Mapping[str, IO[bytes]]
    tables: Mapping[str, TableReplies]
    held: Held
    masked: Masker = field(default_factory=Masker)

    def prompts(self, one: DataSet) -> Iterator[_Piece]:
        parts = [part for part in one.parts if part.has_text]
        for prompt in range(_reached(one)):
            rows = ((part, row) for part in parts if (row := part.row_of(prompt)) is not None)
            found = next(rows, None)
            yield script_json(found and self._prompt(*found, with_data=one.protocol.has_data)), 0

    def replies(self, one: DataSet) -> Iterator[_Piece]:
        for prompt in range(_reached(one)):
            every = [self.trials(entry, entry.part.row_of(prompt)) for entry in one.entries]
            yield script_json(every), sum(reply is not None for own in every for reply in own)

    def _prompt(self, part: Part, row: int, *, with_data: bool) -> dict[str, Any]:
        item = self._as_sent(part, row)
        asides = {"system prompt": item.system}
        if item.conversation:
            asides["tools"] = ", ".join(tool.name for tool in item.conversation.tools)
        for name, value in (item.data or {}).items() if with_data else ():
            parts = value if isinstance(value, list) else [value]
            if all(isinstance(part, str) for part in parts):
                asides[name] = "\n\n".join(map(str, parts))
        asides |= {name: item_value(item, name) for name in item.columns if name not in asides}
        return {
            "text": self._cut(self.masked(item.prompt), LONGEST_TEXT),
            "asides": {name: self._cut(v, LONGEST_TEXT) for name, v in asides.items() if v},
            **(self._messages(part, row) if item.conversation else {}),
        }

    def _as_sent(self, part: Part, row: int) -> Item:
        item = part.items[row]
        if item.data and (results := self.results.get(part.source)):
            for grid in part.run.grids:
                if (offset := int(grid.cells["offset"][row, 0])) != NONE:
                    results.seek(offset)
                    result = RESULT_LINES.decode(results.readline())
                    return replace(item, prompt=prompt_as_sent(item, result))
        return item

    def _messages(self, part: Part, row: int) -> dict[str, Any]:
        """Only what a turn adds to the last one is held, or a long conversation fills the page.

        With `replied`, the first message is the reply to that turn.
        """
        last = row - int(part.back[row])
        own, known = messages_of(self._as_sent(part, row)), messages_of(part.items[last])
        shown: dict[str, Any] = {}
        if own[: len(known)] == known and (new := own[len(known) :]):
            own = new
            shown = {
                "follows": part.prompts[last],
                "replied": own[0].role == "assistant" and own[0].text != "",
            }
        parts = [[who, self._cut(self.masked(text), LONGEST_TEXT)] for who, text in parts_of(own)]
        return shown | {"messages": parts}

    def trials(self, entry: Entry, row: int | None) -> list[dict[str, Any] | None]:
        if row is not None and (table := self.tables.get(entry.part.source)):
            return [self._of_a_table(*own) if own else None for own in table.of(entry.grid, row)]
        if row is None or entry.part.source not in self.results:
            return []
        offsets = entry.grid.cells["offset"][row].tolist()
        return [None if at == NONE else self._reply(entry, row, at) for at in offsets]

    def _reply(self, entry: Entry, row: int, offset: int) -> dict[str, Any] | None:
        source, item = entry.part.source, entry.part.items[row]
        self.results[source].seek(offset)
        result = RESULT_LINES.decode(self.results[source].readline())
        # An error's message is left out: it may name a host or a path.
        reply, *judged = [self.journals[source].get(key) for key in result.calls] or [None]
        if reply is None:
            return None
        asides = {"reasoning": reply.reasoning}
        if item.under(system := entry.grid.arm.model.settings.system) is not item:
            asides["asked with another system prompt"] = system or "(none)"
        asides |= {f"judge {own.model}": own.text for own in judged[len(item.earlier) :] if own}
        shown = {name: self._cut(text, LONGEST_ASIDE) for name, text in asides.items() if text}
        calls = [self._cut(spelled(call), LONGEST_ASIDE) for call in reply.tool_calls]
        more = {name: value for name, value in {"asides": shown, "calls": calls}.items() if value}
        return {"text": self._cut(reply.text, LONGEST_TEXT), **more}

    def _of_a_table(self, text: str, reasoning: str, calls: str) -> dict[str, Any]:
        shown: dict[str, Any] = {"text": self._cut(text, LONGEST_TEXT)}
        if reasoning:
            shown["asides"] = {"reasoning": self._cut(reasoning, LONGEST_ASIDE)}
        return shown | ({"calls": [self._cut(calls, LONGEST_ASIDE)]} if calls else {})

    def _cut(self, text: str, most: int) -> str:
        if len(text) <= most:
            return text
        self.held.cut += 1
        # A reply that objects and then answers shows it at its end.
        head, tail = text[: most * 3 // 4], text[-(most // 4) :]
        return f"{head}\n[… {len(text) - most:,} characters are left out of this report …]\n{tail}"


def _reached(one: DataSet) -> int:
    """The count of leading prompts that hold every row."""
    last = (
        entry.part.prompts[row]
        for entry in one.entries
        for row in entry.grid.reached.nonzero()[0].data
    )
    return 1 + max(last, default=-1)
