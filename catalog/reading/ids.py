"""Row ids: the file's own, checked, or else ones that follow the text of each row."""

from collections import Counter
from collections.abc import Sequence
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
    scopes = [tuple([row.text(name) for name in within]) for row in table.rows]
    if ID.name in table.columns:
        return _given(table, scopes), []

    ids, repeats = [], []
    seen: Counter[tuple[str, tuple[str, ...]]] = Counter()
    for row, prompt, scope in zip(table.rows, prompts, scopes, strict=True):
        id_ = hash_id(prompt)
        seen[id_, scope] = count = seen.get((id_, scope), 0) + 1
        if count > 1:
            id_ = f"{id_}-{count}"
            repeats.append(row.where)
        ids.append(id_)
    if not repeats:
        return ids, []
    return ids, [f"{name_places(repeats)}: the same prompt as an earlier row; each row counts."]


def hash_id(prompt: str) -> str:
    # The letter keeps a spreadsheet from taking an id like 1234e5678901 for a number.
    return "p" + blake2b(prompt.encode(errors="surrogatepass"), digest_size=6).hexdigest()


def _given(table: Table, scopes: Sequence[tuple[str, ...]]) -> list[str]:
    ids = [row.text(ID.name).strip() for row in table.rows]
    if blank := [row.where for row, id_ in zip(table.rows, ids, strict=True) if not id_]:
        raise InputError(
            f"{name_places(blank)}: the id is blank. Give every row one, or remove the id column."
        )
    first: dict[tuple[str, tuple[str, ...]], int] = {}
    for index, key in enumerate(zip(ids, scopes, strict=True)):
        if (earlier := first.setdefault(key, index)) != index:
            places = name_places([table.rows[earlier].where, table.rows[index].where])
            raise InputError(
                f"{places}: both have the id {key[0][:80]!r}. "
                "Give each row its own, or remove the id column."
            )
    return ids
