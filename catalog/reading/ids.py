"""Row ids: the file's own, checked, or else ones that follow the text of each row."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from demur.catalog.reading.columns import Column
from demur.catalog.reading.lazy import Lazy, firsts, hashes, repeats
from demur.catalog.reading.rows import Table, name_places
from demur.engine.errors import InputError

ID = Column("id", aliases=("prompt_id", "question_id", "item_id"))


def row_ids(
    table: Table, prompts: Sequence[str], within: Sequence[str] = ()
) -> tuple[Sequence[str], list[str]]:
    """An id for each row of a table that was read with the column `ID`, and notices.

    Without that column an id is a hash of the row's prompt, so it survives reordering and
    additions. An id may recur in rows that differ in a column named in `within`, such as the model
    in a file of replies. Raises InputError for a blank or repeated id.
    """
    scopes = [table.texts(name) for name in within]
    if ID.name in table.columns:
        return _given(table, scopes), []
    before = repeats(hashes(zip(prompts, *scopes, strict=True)))
    counts = before.data
    ids = table.made(lambda n: hash_id(prompts[n]) + (f"-{counts[n] + 1}" if counts[n] else ""))
    if not len(again := before.nonzero()[0]):
        return ids, []
    places = name_places(Lazy(len(again), lambda n: table.where(int(again[n]))))
    return ids, [f"{places}: the same prompt as an earlier row; each row counts."]


def hash_id(prompt: str) -> str:
    # The letter keeps a spreadsheet from taking an id like 1234e5678901 for a number.
    return "p" + blake2b(prompt.encode(errors="surrogatepass"), digest_size=6).hexdigest()


def _given(table: Table, scopes: Sequence[Sequence[str]]) -> Sequence[str]:
    texts = table.texts(ID.name)
    if blank := [table.where(row) for row, id_ in enumerate(texts) if not id_.strip()]:
        raise InputError(
            f"{name_places(blank)}: the id is blank. Give every row one, or remove the id column."
        )
    first = firsts(hashes(zip(map(str.strip, texts), *scopes, strict=True)))
    for row in np.flatnonzero(first != np.arange(len(first)))[:1].tolist():
        places = name_places([table.where(int(first[row])), table.where(row)])
        raise InputError(
            f"{places}: both have the id {texts[row].strip()[:80]!r}. "
            "Give each row its own, or remove the id column."
        )
    return table.made(lambda row: texts[row].strip())
