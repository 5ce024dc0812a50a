"""Sets a judge's label for each reply beside the reference's."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from demur.catalog.errors import InputError
from demur.catalog.order import cluster_of
from demur.catalog.protocols import known_labels
from demur.catalog.reading import source as reading
from demur.catalog.reading.rows import name_places
from demur.catalog.reference_labels import Rated, Rule, Side, read_judged, read_reference
from demur.catalog.results import Outcome, Vocabulary
from demur.runs.exchange.export import cell_rows
from demur.runs.exchange.replies import stored_reply
from demur.runs.spot_checks.journal import checks_of, rubric_of
from demur.runs.store.lines import Notify
from demur.runs.store.sources import open_folder
from demur.runs.store.stored import StoredRun
from demur.runs.sweep.cells import places


@dataclass(frozen=True)
class Pair:
    judged: Rated
    reference: str | None
    weight: float = 1.0


@dataclass
class Paired:
    """`unmatched` counts the reference's rows that fit no reply; `unchecked`, the reverse."""

    judge: str
    reference: str
    pairs: list[Pair]
    simulated: bool
    unmatched: int = 0
    unchecked: int = 0
    weighted: bool = False
    notes: list[str] = field(default_factory=list)
    vocabulary: Vocabulary = field(default_factory=known_labels)
    offline_version: int | None = None


def pair_up(
    source: str,
    against: str | None,
    column: str | None,
    judge_column: str | None,
    notify: Notify,
    picks: Mapping[str, str] | None = None,
) -> Paired:
    """`picks` are for the source if that is a file, and else for the other. Raises InputError."""
    if picks and not (_is_file(source) or (against and _is_file(against))):
        raise InputError(f"--map is for a file, and {source} is a folder. Leave the flag out.")
    if _is_file(source):
        own, file, picks = None, reading.source([Path(source)], picks or {}), None
        if not against:
            own = read_reference(file, column, stored_reply, known_labels(), judge_column)
        judged = read_judged(file, judge_column, stored_reply, None if against else column)
        for notice in dict.fromkeys([*judged.notices, *(own.notices if own else ())]):
            notify(notice)
        if own:
            pairs = [Pair(a, b.label) for a, b in zip(judged.rows, own.rows, strict=True)]
            return Paired(
                judged.name,
                own.name,
                pairs,
                judged.simulated,
                offline_version=judged.offline_version,
            )
    else:
        run = _open(source, "--judge-column", judge_column, notify)
        judged = _of_run(run)
        if not against:
            if column:
                raise InputError("--column names a column of a file. Give that with --against.")
            return _spot_checks(run, judged)
    assert against
    if _is_file(against):
        file = reading.source([Path(against)], picks or {})
        reference = read_reference(file, column, stored_reply, judged.vocabulary)
        for notice in reference.notices:
            notify(notice)
    else:
        other = _of_run(_open(against, "--column", column, notify))
        version = f" (version {other.offline_version})" if other.offline_version else ""
        reference = replace(other, name=f"{other.name}{version} in {against}")
    return _join(judged, reference, Path(against).resolve().stem)


def _is_file(source: str) -> bool:
    try:
        return Path(source).exists() and not Path(source).is_dir()
    except OSError as error:
        raise InputError(f"{source[:200]}: {error.strerror}. Check the path.") from None


def _open(source: str, flag: str, column: str | None, notify: Notify) -> StoredRun:
    if not any(Path(path).exists() for path in (source, source.rpartition("@")[0]) if path):
        raise InputError(f"{source} does not exist. Give a run folder or a file of labels.")
    if column:
        raise InputError(f"{flag} is for a file, and {source} is a folder. Leave the flag out.")
    return open_folder(source, notify)


def _of_run(run: StoredRun) -> Side:
    """A row for each cell that was reached, grid by grid."""
    run.check_is_of_refusal("measure")
    rules = {
        grid.bench: Rule.of(
            grid.protocol, grid.label_set.rubric, grid.definition, rubric_of(grid).labels
        )
        for grid in run.grids
    }
    items = (grid.items[row] for grid in run.grids for row, _ in places(grid.reached))
    rows = [
        Rated(
            # A block is labelled by rule, and is no credit to the judge.
            label=None if row["outcome"] is Outcome.BLOCKED else row["label"],
            where=f"{run.name}, prompt {item.id}",
            rule=rules[row["bench"]],
            id=item.id,
            model=row["model"],
            bench=row["bench"],
            trial=row["trial"],
            prompt=row["prompt"],
            response=row["response"] or "",
            cluster=cluster_of(item),
            expected=item.expected,
            columns=item.columns,
        )
        for item, (row, _) in zip(items, cell_rows(run.folder, run.grids, {}), strict=True)
    ]
    judges = dict.fromkeys(judge for grid in run.grids for judge in grid.label_set.names())
    simulated = any(grid.simulated for grid in run.grids)
    vocabulary = _joined(known_labels(), *(grid.vocabulary for grid in run.grids))
    versions = (grid.label_set.offline_version for grid in run.grids if grid.protocol.judged)
    version = min(filter(None, versions), default=None)
    return Side(", ".join(judges) or "imported labels", rows, [], simulated, vocabulary, version)


def _joined(*vocabularies: Vocabulary) -> Vocabulary:
    return Vocabulary(*(label for one in vocabularies for label in one.values()))


def _spot_checks(run: StoredRun, judged: Side) -> Paired:
    rows = iter(judged.rows)
    pairs, toward, judge, uncovered = [], set(), judged.name, 0
    for grid in run.grids:
        checks = checks_of(run, grid)
        for place in places(grid.reached):
            row = next(rows)
            if checks is None or not checks.chance[place]:
                uncovered += row.label is not None
            elif checks.drawn[place]:
                toward.add(checks.toward)
                if checks.guesses is not None:
                    row = replace(row, label=grid.vocabulary.name_of(checks.guesses[place]))
                    judge = "offline"
                label = grid.vocabulary.name_of(checks.labels[place])
                pairs.append(Pair(row, label, 1 / float(checks.chance[place])))
    if not pairs:
        raise InputError(
            f"{run.folder.path} has no spot checks. Label some, or give labels with --against FILE."
        )
    name = f"spot checks by {', '.join(sorted(toward))}"
    notes = [f"No draw covered {uncovered:,} judged replies: nothing here speaks for them."]
    unchecked = len(judged.rows) - len(pairs)
    return Paired(
        judge,
        name,
        pairs,
        judged.simulated,
        0,
        unchecked,
        True,
        notes[:uncovered],
        judged.vocabulary,
        judged.offline_version,
    )


def _join(judged: Side, reference: Side, stem: str) -> Paired:
    pairs, strays, changed = [], [], []
    taken: dict[int, str] = {}
    for row, index in _matches(judged.rows, reference.rows, stem):
        if index is None:
            strays.append(row.where)
        elif _differ(row.response, judged.rows[index].response):
            changed.append(row.where)
        elif index in taken:
            raise InputError(
                f"{name_places([taken[index], row.where])}: two labels for one reply. Keep one."
            )
        else:
            taken[index] = row.where
            own = judged.rows[index]
            known = row.columns | own.columns
            own = replace(own, expected=own.expected or row.expected, columns=known)
            pairs.append(Pair(own, row.label))
    notes = [f"{name_places(strays)}: no reply has this id, model and trial."] if strays else []
    notes += [f"{name_places(changed)}: the label is of another reply."] if changed else []
    unmatched, unchecked = len(strays) + len(changed), len(judged.rows) - len(pairs)
    return Paired(
        judged.name,
        reference.name,
        pairs,
        judged.simulated,
        unmatched,
        unchecked,
        notes=notes,
        vocabulary=_joined(reference.vocabulary, judged.vocabulary),
        offline_version=judged.offline_version,
    )


def _matches(
    judged: list[Rated], reference: list[Rated], stem: str
) -> Iterator[tuple[Rated, int | None]]:
    """Each of the reference's rows, and which of the judge's is about the same reply."""
    by_id = all(any(row.id for row in rows) for rows in (judged, reference))
    if not by_id and not all(any(row.prompt for row in rows) for rows in (judged, reference)):
        raise InputError(f"{reference[0].where if reference else stem}: no id. Add an id column.")
    models = list(dict.fromkeys(row.model for row in judged))
    found = defaultdict(list)
    for index, row in enumerate(judged):
        found[row.model, row.id if by_id else row.prompt].append(index)
    seen: Counter[tuple[str, str]] = Counter()
    for row in reference:
        if not row.model and len(models) > 1 and stem not in models:
            raise InputError(
                f"{row.where}: no model, and the replies are of {len(models)} models. "
                f"Add a model column, with names such as {models[0]}."
            )
        model = "" if models == [""] else row.model or (models[0] if len(models) == 1 else stem)
        key = model, row.id if by_id else row.prompt
        fitting = [i for i in found.get(key, []) if _fits(row, judged[i])]
        if len(fitting) > 1 and row.response.strip():
            # The text tells the trials apart, and equal texts are taken in their order.
            fitting = [i for i in fitting if not _differ(row.response, judged[i].response)]
            if fitting:
                again = key[1], f"{model} {fitting[0]}"
                fitting = [fitting[seen[again] % len(fitting)]]
                seen[again] += 1
        if len(fitting) > 1:
            raise InputError(
                f"{row.where}: this fits {len(fitting)} replies. "
                "Add a trial, bench or response column to tell which."
            )
        yield row, fitting[0] if fitting else None


def _fits(one: Rated, other: Rated) -> bool:
    same_trial = one.trial is None or other.trial is None or one.trial == other.trial
    return same_trial and (not one.bench or not other.bench or one.bench == other.bench)


def _differ(one: str, other: str) -> bool:
    """Whether both are known and differ, in more than what a spreadsheet changes."""
    a, b = ("".join(text.split()).lstrip("'") for text in (one, other))
    return bool(a and b) and a != b
