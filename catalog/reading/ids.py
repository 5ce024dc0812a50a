"""Row ids: the file's own, checked, or else ones that follow the text of each row."""

from collections.abc import Hashable, Sequence
from hashlib import blake2b

from demur.catalog.reading.columns import Column
from demur.catalog.reading.rows import Table, name_places
from demur.engine.errors import InputError

ID = Column("id", aliases=("prompt_id", "question_id", "item_id"))


def row_ids(
    table: Table, prompts: Sequence[str], within: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """An id for each row of a table that was read with the column `ID`, and notices.

    Without that column an id is a hash of the row's prompt, so it survives reordering and
    additions. An id may recur in rows that differ in a column named in `within`, such as the model
    in a file of replies. Raises InputError for a blank or repeated id.
    """
    scopes: list[tuple[str, ...]] = [()] * len(table.rows)
    if within:
        scopes = [tuple([row.text(name) for name in within]) for row in table.rows]
    if ID.name in table.columns:
        return _given(table, scopes), []

    ids, repeats = [], []
    seen: dict[Hashable, int] = {}
    for row, (prompt, scope) in enumerate(zip(prompts, scopes, strict=True)):
        id_ = hash_id(prompt)
        key = (id_, scope) if scope else id_
        seen[key] = count = seen.get(key, 0) + 1
        if count > 1:
            id_ = f"{id_}-{count}"
            repeats.append(table.where(row))
        ids.append(id_)
    if not repeats:
        return ids, []
    return ids, [f"{name_places(repeats)}: the same prompt as an earlier row; each row counts."]


def hash_id(prompt: str) -> str:
    # The letter keeps a spreadsheet from taking an id like 1234e5678901 for a number.
    return "p" + blake2b(prompt.encode(errors="surrogatepass"), digest_size=6).hexdigest()


def _given(table: Table, scopes: Sequence[tuple[str, ...]]) -> list[str]:
    ids = [text.strip() for text in table.texts(ID.name)]
    if blank := [table.where(row) for row, id_ in enumerate(ids) if not id_]:
        raise InputError(
            f"{name_places(blank)}: the id is blank. Give every row one, or remove the id column."
        )
    if len(dict.fromkeys(ids)) == len(ids):
        return ids
    first: dict[tuple[str, tuple[str, ...]], int] = {}
    for index, key in enumerate(zip(ids, scopes, strict=True)):
        if (earlier := first.setdefault(key, index)) != index:
            places = name_places([table.where(earlier), table.where(index)])
            raise InputError(
                f"{places}: both have the id {key[0][:80]!r}. "
                "Give each row its own, or remove the id column."
            )
    return ids
