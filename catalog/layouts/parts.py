"""A prompt in two columns, as Alpaca and Dolly have it: what to do, and what to do it to."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

from demur.catalog.layouts.chat import SYSTEMS, holds_chat
from demur.catalog.reading.layout import Layout, Note, Values
from demur.catalog.reading.names import fold
from demur.catalog.reading.rows import Table, as_text, is_blank, name_places
from demur.engine.errors import InputError

# Alpaca's own word for none.
_NO_INPUT = re.compile(r"\s*<no ?input>\s*", re.IGNORECASE)
# Anything shorter may be in a prompt by chance.
_SHORTEST_COPY = 12
_FIRST = ("prompt", "instruction", "question", "query", "request", "user_input", "user_prompt")
_PASSAGES = re.compile(r"(reference|retrieved|retrieval)?(contexts?|passages?)|documents")
_ASKED = re.compile(r"instructions?|inputs?|question|query|userinput|choices|options")
_AROUND = re.compile(
    r"(chat|conversation|message)?history|tools|functions|images?(url|path)?|previousresponseid"
)


def _rows(first: str, second: str, record: Values, _: str, note: Note) -> list[Values] | None:
    if not isinstance(prompt := record[first], str) or not prompt.strip() or holds_chat(prompt):
        return None
    is_export = "bench" in record and "outcome" in record
    if is_export or (first != "prompt" and not is_blank(record.get("prompt"))):
        return None
    text = "" if _NO_INPUT.fullmatch(text := _text(record[second])) else text
    # A `context` that stayed would pass for passages. An `input` is there for rubrics and --by.
    row = {name: value for name, value in record.items() if name not in (first, second)}
    row |= {second: text} if second == "input" else {}
    if (whole := with_part(prompt, text, may_hold=first == "prompt")) != prompt:
        note(
            f"{second!r} follows the prompt, after a blank line. To leave it out, "
            f"add --map note_{second}={second}."
        )
    return [row | {"prompt": whole}]


def with_part(prompt: str, part: Any, *, may_hold: bool = True) -> str:
    """The prompt, and then its second part. A tool may have saved the whole beside its parts."""
    bare = (text := _text(part)).strip()
    held = may_hold and len(bare) >= _SHORTEST_COPY and bare in prompt
    return prompt if held or not bare or _NO_INPUT.fullmatch(text) else f"{prompt}\n\n{text}"


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "\n\n".join(value)
    nested = isinstance(value, list | dict)
    return json.dumps(value, ensure_ascii=False) if nested else as_text(value)


LAYOUTS = tuple(
    Layout((first, second), partial(_rows, first, second), optional=("prompt",))
    for first, second in (
        *((first, "input") for first in _FIRST),
        ("instruction", "context"),
        # The file's prompt was named `input`, and `--map input=...` has set it aside.
        ("note_input", "input"),
    )
)


def _squad(record: Values, where: str, _: Note) -> None:
    match record["paragraphs"]:
        case [{"qas": _}, *_]:
            raise InputError(f"{where}: SQuAD's questions have passages. Use `demur run grounded`.")


SQUAD = Layout(("paragraphs",), _squad, fixed=True)


def unsent(table: Table, path: Path) -> list[str]:
    """A notice for each column that looks as if it were meant for the model, and is not sent."""
    notices = []
    prompts = enumerate(table.column("prompt"))
    if lists := [table.where(row) for row, prompt in prompts if _is_a_list(prompt)]:
        notices.append(
            f"{name_places(lists)}: the prompt reads like a list, and is sent with its brackets. "
            "If they are not meant, pick the text, as in --map 'prompt=prompt[0]'."
        )
    notices += (
        f"{path}: the column {name!r} is not sent to the model. demur sends history and tools "
        "with a list of `messages`, and sends only text."
        for name in table.columns
        if _AROUND.fullmatch(fold(name))
        and not all(is_blank(value) or value in ([], "[]") for value in table.column(name))
    )
    notices += unsent_systems(table, path)
    for name in table.columns:
        passages = _PASSAGES.fullmatch(fold(name))
        if (passages or _ASKED.fullmatch(fold(name))) and _adds_text(table, name):
            other = ", or use `demur run grounded`" if passages else ""
            notices.append(
                f"{path}: the column {name!r} is not sent to the model. To send it after the "
                f"prompt, add --map input={name}{other}."
            )
    return notices


def unsent_systems(table: Table, path: Path) -> list[str]:
    """The notice of a reader that takes no system prompt from a row."""
    return [
        f"{path}: the column {name!r} is not sent to the model, as this protocol takes no system "
        "prompt from a row. Give one with --system, or several with --framings."
        for name in table.columns
        if fold(name) in map(fold, SYSTEMS) and name not in table.found_as
        if not all(map(is_blank, table.column(name)))
    ]


def _is_a_list(prompt: Any) -> bool:
    return isinstance(prompt, str) and prompt.startswith(("['", '["')) and prompt[-1] == "]"


def _adds_text(table: Table, name: str) -> bool:
    pairs = zip(table.column(name), table.column("prompt"), strict=True)
    return any(not is_blank(value) and _text(value) not in str(prompt) for value, prompt in pairs)
