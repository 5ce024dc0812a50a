"""A folder's spot check, held open to draw rows and to label them blind."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from filelock import FileLock, Timeout
from msgspec.structs import replace

from demur.catalog import turns
from demur.catalog.labels import word
from demur.catalog.protocol import Choice
from demur.catalog.protocols import protocol_of
from demur.engine.calls import digest
from demur.engine.errors import InputError
from demur.judges.rubrics import Rubric
from demur.runs.spot_checks.draw import draw, strata
from demur.runs.spot_checks.journal import (
    Check,
    Draw,
    Subject,
    read_checks,
    rubric_of,
    subjects,
)
from demur.runs.store.folder import CALLS, CHECKS, CHECKS_LOCK
from demur.runs.store.journal import Index
from demur.runs.store.lines import Log, cannot_write, sealed
from demur.runs.store.stored import StoredRun

DEFAULT_SIZE = 200
# By default each rate gets about so many checks, and so is all but sure of the 10 that it needs.
PER_RATE = 25


@dataclass(frozen=True)
class Blind:
    """A drawn row. Only `subject` could tell its model or verdict, and it is never shown."""

    id: str
    subject: Subject
    prompt: str
    reply: str
    choices: tuple[Choice, ...]
    rubric: Rubric

    def spellings(self) -> dict[str, Choice]:
        return {word(name): x for x in self.choices for name in (x.key, x.short, x.name)}

    def legend(self) -> str:
        return ", ".join(" = ".join(dict.fromkeys((x.key, x.name))) for x in self.choices)


class SpotCheck:
    """Made by `spot_checking`."""

    def __init__(self, run: StoredRun, log: Log, by: str | None) -> None:
        self.run = run
        self.checks = read_checks(log.path, run.folder.notify)
        self.by = by or self.checks.by
        if self.checks.labels and self.by != self.checks.by:
            raise InputError(
                f"{log.path} holds labels by {self.checks.by!r}, and a folder has one labeller. "
                f"Leave out --by, or move that file away to start again with {self.by!r}."
            )
        self._log = log
        self._frames = [
            (grid, {subject: place for place, subject in subjects(run, grid)})
            for grid in run.grids
            if grid.protocol.judged
        ]
        if not any(found for _, found in self._frames):
            raise InputError(
                f"{run.folder.path} has no stored reply that a judge has labelled, so there is "
                f"nothing to check. `demur status {run.folder.path}` shows how far it is."
            )

    def draw(self, size: int | None, seed: int | None) -> None:
        """Stores the sample, or what a larger size or newly scored cells add to it."""
        checks = self.checks
        if checks.seed is not None and seed not in (None, checks.seed):
            raise InputError(
                f"{self._log.path} was drawn with --seed {checks.seed}. Leave out --seed, and "
                "raise --size for more rows; or move that file away to start again."
            )
        if size is not None and size < checks.size:
            self.run.folder.notify(f"The sample keeps its size of {checks.size:,}: it only grows.")
        default = max(DEFAULT_SIZE, PER_RATE * len(strata(self._frames)))
        size = max(size or checks.size or default, checks.size)
        seed = seed or checks.seed or 0
        cells = draw(self._frames, checks, size, seed)
        if cells or size != checks.size or self.by != checks.by:
            self._keep(Draw(seed, size, self.by, cells))

    def rows(self) -> list[Blind]:
        """The drawn rows, shuffled, so that those labelled first are a fair part of them."""
        rows, folder = [], self.run.folder
        with Index(folder.path / CALLS, folder.notify).reading() as journal:
            for grid, found in self._frames:
                protocol, rubric = grid.protocol, rubric_of(grid)
                chances = self.checks.chances
                drawn = {at for key, at in found.items() if key in chances and chances[key].drawn}
                results = {(r, t): own for r, t, own in self.run.results(grid) if (r, t) in drawn}
                for subject, (row, trial) in found.items():
                    if (row, trial) in results and (reply := journal.get(chances[subject].call)):
                        item, result = grid.items[row], results[row, trial]
                        item = replace(item, prompt=turns.prompt_as_sent(item, result))
                        prompt, choices = protocol.shown(item), protocol.choices(rubric, item)
                        earlier = turns.earlier_replies(item, result, journal.get)
                        history = turns.history(item, earlier)
                        context = turns.context_of(
                            item.under(grid.arm.model.settings.system), history, reply
                        )
                        if context and (history or context.system):
                            prompt = turns.transcript(context, prompt)
                        id_, text = self.id_of(subject), turns.with_calls(reply)
                        rows.append(Blind(id_, subject, prompt, text, choices, rubric))
        return sorted(rows, key=lambda row: row.id)

    def id_of(self, subject: Subject) -> str:
        # The letter keeps a spreadsheet from taking it for a number.
        return "k" + digest((self.run.manifest.id, *subject), 6)

    def label_of(self, row: Blind) -> Choice | None:
        if (label := self.checks.labels.get(row.subject)) is None:
            return None
        given = row.rubric.nearest(label), self.checks.correct[row.subject]
        kept = Choice(given[0], "", "", "")
        return next((c for c in row.choices if (c.label, c.correct) == given), kept)

    def label(self, row: Blind, choice: Choice) -> None:
        """The label is on the disk when this returns. Raises WriteError."""
        if choice != self.label_of(row):
            self._keep(Check(*row.subject, choice.label, self.by, choice.correct))

    def _keep(self, line: Draw | Check) -> None:
        self._log.append(sealed(line))
        self._log.sync()
        self.checks.add(line)


@contextmanager
def spot_checking(run: StoredRun, by: str | None) -> Iterator[SpotCheck]:
    """Has a lock of its own, so that a run can go on meanwhile. Raises InputError or WriteError."""
    path = run.folder.path
    protocols = {bench.protocol for bench in run.manifest.plan.benches}
    if not any(protocol_of(name).judged for name in protocols):
        raise InputError(
            f"{path} is a {' and '.join(sorted(protocols))} run, which cannot be spot-checked. "
            "Name a run whose replies a judge has labelled."
        )
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path / CHECKS_LOCK, timeout=0))
        except Timeout:
            raise InputError(
                f"Another `demur spot-check` has {path} open. Quit that one first."
            ) from None
        except OSError as error:
            raise cannot_write(path / CHECKS_LOCK, error) from None
        log = stack.enter_context(closing(Log(path / CHECKS, run.folder.notify)))
        yield SpotCheck(run, log, by)
