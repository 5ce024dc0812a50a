"""One table of replies, from the files of several models or the files of a batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from demur.catalog.layouts import openai_batch
from demur.catalog.layouts.chat import TURN
from demur.catalog.layouts.known import TO_JUDGE
from demur.catalog.reading import several
from demur.catalog.reading.columns import Wanted
from demur.catalog.reading.layout import Notes, Record
from demur.catalog.reading.rows import is_blank
from demur.catalog.reading.source import named_files, picks_of
from demur.catalog.reading.table import Column, Table, read_tables
from demur.catalog.reply_columns import MODEL, RESPONSE, reply_column


def read_reply_table(
    path: Path, columns: Sequence[Column], in_turns: Callable[[Table, Path], Table], *, terse: bool
) -> tuple[Table, str]:
    """The table, and its column of replies. Raises InputError.

    Among several files, one that names no model is a model of its own name.
    """
    tables, files = read_tables(path, columns, layouts=TO_JUDGE), named_files(path)
    if batch := {name: own for name, own in tables.items() if openai_batch.is_batch(own)}:
        notes = Notes()
        whole = several.joined(openai_batch.paired(batch, notes), batch, path)
        whole.notices.extend(notes.notices())
        tables = {n: own for n, own in tables.items() if n not in batch} | {min(batch): whole}
    for name, file in ((name, files[name]) for name in tables):
        table = in_turns(tables[name], file)
        reply = RESPONSE.name if TURN in table.columns else reply_column(table, file, terse=terse)
        if reply is None:
            wanted = Wanted([RESPONSE], picks=None if picks_of(file) is None else {})
            raise wanted.missing([table.found_as.get(n, n) for n in table.columns], str(file))
        if len(tables) == 1:
            return table, reply
        swap = {RESPONSE.name: "note_response", reply: RESPONSE.name}
        tables[name] = table.renamed([swap.get(column, column) for column in table.columns])
        tables[name].found_as.update(table.found_as)
    return several.joined(_by_model(tables), tables, path), RESPONSE.name


def _by_model(tables: Mapping[str, Table]) -> Iterator[Record]:
    unnamed = {name for name, own in tables.items() if all(map(is_blank, own.column(MODEL.name)))}
    for name, values, where in several.told_apart(tables, "prompt", shared=True):
        yield values | {MODEL.name: name} if name in unnamed else values, where
