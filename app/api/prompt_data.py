"""`run(data=...)`: prompts given as a file, a DataFrame or a list."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from demur.api.choosing import dataset_for
from demur.api.notices import say
from demur.catalog.reading.source import files_of, stem_of
from demur.engine.codec import encode
from demur.engine.errors import InputError
from demur.options import values
from demur.options.running import Data, Frame
from demur.runs.plan.spec import DEFAULT_ROOT, Spec, names_a_file
from demur.runs.shards import sharding
from demur.runs.store.lines import Notify
from demur.runs.sweep import commands
from demur.runs.sweep.sweep import Sweep

# A million prompts are not each looked for on disk.
_LOOKED_AT = 20


@contextmanager
def run_on(
    spec: Spec,
    data: Mapping[str, Data],
    implied: str | None = None,
    picks: Mapping[str, str] | None = None,
) -> Iterator[Sweep]:
    """Prompts in memory go through a file, so that one reader checks them all.

    `implied` is the data set that the other options call for, should none be named.
    """
    with ExitStack() as stack:
        paths, passing = {}, []
        for bench, given in data.items():
            if files := _files(given):
                spec.sending.reads(*files)
            else:
                passing += (files := [stack.enter_context(saved(given))])
            paths[bench] = values.table(files, picks)
        if picks and not paths:
            raise InputError("--map picks the columns of your own file. Name it with --data.")

        notify = partial(say_of, passing)
        if not spec.benches:
            spec = _with_benches(spec, paths, implied, notify)
        yield stack.enter_context(commands.run(replace(spec, data=paths), notify))


@contextmanager
def saved(rows: Any) -> Iterator[str]:
    """A passing file of rows that are in memory. An error calls it `data`."""
    with TemporaryDirectory() as folder:
        (file := Path(folder) / "data.jsonl").write_bytes(_json_lines(rows))
        try:
            yield str(file)
        except InputError as error:
            error.args = (str(error).replace(str(file), "data"),)
            raise


def say_of(passing: Iterable[str], text: str) -> None:
    """A notice calls these files `data` too."""
    for file in passing:
        text = text.replace(file, "data")
    say(text)


def _with_benches(
    spec: Spec, paths: Mapping[str, Path], implied: str | None, notify: Notify
) -> Spec:
    """Each file gets a folder of its own, apart from the one that `judge` makes of it."""
    if not paths:
        raise InputError(
            "Name a data set, as in `demur run starter`, or give your own prompts with "
            "--data FILE. `demur list` shows the data sets."
        )
    if "" not in paths or len(paths) > 1:
        return replace(spec, benches=list(filter(None, paths)))
    path = paths[""]
    name = implied or ("grounded" if spec.template or spec.confidence else dataset_for(path))
    flags = " ".join(f"--data {file}" for file in files_of(path))
    notify(f"No data set was named, so this is `demur run {name} {flags}`.")
    folder = DEFAULT_ROOT / "-".join(filter(None, (name, stem_of(path), spec.snapshot)))
    return replace(spec, benches=[name], out=spec.out or sharding.beside(folder, spec.shard))


def _files(given: Any) -> list[str]:
    """None of them where the data are in memory. A list that names a file is one of files."""
    each = given if isinstance(given, list | tuple) else [given]
    if not each or not all(isinstance(one, str | os.PathLike) for one in each):
        return []
    named = each is not given or any(
        not isinstance(one, str) or names_a_file(one) for one in each[:_LOOKED_AT]
    )
    return values.files(each) if named else []


def _json_lines(rows: Any) -> bytes:
    try:
        if isinstance(rows, Frame):
            table: Any = rows.to_frame("prompt") if hasattr(rows, "to_frame") else rows
            # `set_index("id")` must not lose the ids.
            levels = getattr(getattr(table, "index", None), "names", ())
            if named := [name for name in levels if name is not None and name not in table]:
                table = table.reset_index(named)
            text = table.to_json(
                orient="records", lines=True, date_format="iso", double_precision=15
            )
            return str(text).encode()
        records = ({"prompt": row} if isinstance(row, str | list) else dict(row) for row in rows)
        return b"".join(encode(record) + b"\n" for record in records)
    except (TypeError, ValueError) as error:
        raise InputError(f"data cannot be saved as JSON ({error}). Give plain values.") from None
