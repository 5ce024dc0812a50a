"""What the functions return: the command's JSON, which shows as the command's tables."""

import html
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from demur.engine.errors import InputError
from demur.report.text.blocks import Block, Line, Table, lines_of, printable

if TYPE_CHECKING:
    from pandas import DataFrame

    from demur.report.scores.gate import Check

Row = dict[str, Any]
_ROWS_SHOWN = 20
_CELL_SHOWN = 60

# Exit codes. Those of errors are in `engine/errors.py`.
FRUITLESS = 1
INCOMPLETE = 3
GATE_FAILED = 4
INTERRUPTED = 130


class Ending(NamedTuple):
    """How the command line ends after it has shown a result that is no success."""

    exit_code: int
    why: str = ""


@dataclass(frozen=True)
class View:
    """How a result is shown. It is laid out only when someone looks.

    `closing` lines say how things stand, and are worth saying beside JSON too.
    """

    blocks: Callable[[], Iterable[Block]] | None = None
    closing: Sequence[str] = ()
    checks: Sequence["Check"] = ()
    markdown: Callable[[], str] | None = None
    failed: bool = False
    ending: Ending | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a deep copy holds the text as laid out, and not the run behind it."""
        blocks = None if self.blocks is None else list(self.blocks()).copy
        markdown = self.markdown and partial(str, self.markdown())
        return View, (blocks, self.closing, self.checks, markdown, self.failed, self.ending)


class Shown:
    _view = View()

    @property
    def checks(self) -> "Rows":
        """A row for each verdict of `require` or `fail_on_regression`."""
        return Rows(map(asdict, self._view.checks))

    @property
    def passed(self) -> bool:
        """Whether no check failed, nor any part of the work."""
        return not self._view.failed and all(check.passed for check in self._view.checks)

    def to_markdown(self) -> str:
        """A summary that fits a pull request. Runs, scores and comparisons have one."""
        if self._view.markdown is None:
            raise InputError(
                "Only scores, comparisons and runs that are not dry have a Markdown summary."
            )
        return self._view.markdown()

    def _plainly(self) -> Iterable[Block]:
        raise NotImplementedError

    def _blocks(self) -> Iterator[Block]:
        yield from (self._view.blocks or self._plainly)()
        yield from map(Line, self._view.closing)
        if self._view.checks:
            yield from self.checks._plainly()

    def __repr__(self) -> str:
        lines = (line.text for block in self._blocks() for line in lines_of(block))
        return printable("\n".join(lines)).rstrip()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        # Without these classes a notebook would typeset the text between two dollar signs.
        inner = "".join(map(_html, self._blocks()))
        return f'<div class="tex2jax_ignore mathjax_ignore">{inner}</div>'


class Rows(Shown, list[Row]):
    """A list of dicts, as the command's `--json` gives it."""

    def to_pandas(self) -> "DataFrame":
        try:
            import pandas
        except ImportError:
            raise InputError("This needs pandas. Install it: pip install pandas") from None
        return pandas.DataFrame(list(self))

    def _plainly(self) -> Iterator[Block]:
        shown = self[:_ROWS_SHOWN]
        if names := list(dict.fromkeys(name for row in shown for name in row)):
            cells = [[_brief(row.get(name)) for name in names] for row in shown]
            yield Table("", names, cells, labels=len(names))
        if len(shown) < len(self) or not self:
            yield Line(f"{len(shown):,} of {len(self):,} rows.", "dim")


class Result(Shown, dict[str, Any]):
    """A dict, as the command's `--json` gives it."""

    def to_pandas(self, key: str) -> "DataFrame":
        """One of its lists of rows, such as a comparison's `comparisons`."""
        tables = [k for k, v in self.items() if isinstance(v, list) and all(map(_is_row, v))]
        if key not in tables:
            mend = f"It has: {', '.join(tables)}." if tables else "Read it as a dict."
            raise InputError(f"This result has no rows at {key!r}. {mend}")
        return Rows(self[key]).to_pandas()

    def _plainly(self) -> Iterator[Block]:
        return (Line(f"{key}: {_brief(value)}") for key, value in self.items())


class Run(Result):
    """What a function that sends calls returns. It stands for its folder wherever one is taken."""

    _folder = _absolute = Path()
    _complete = False

    @property
    def folder(self) -> Path:
        """As it was given, or in full once the current directory has changed."""
        return self._folder if self._folder.absolute() == self._absolute else self._absolute

    @property
    def complete(self) -> bool:
        """False after errors, a spent budget, a stopped provider or a dry run."""
        return self._complete

    @property
    def passed(self) -> bool:
        """Whether it is complete, and no check failed."""
        return self._complete and super().passed

    def __fspath__(self) -> str:
        return str(self.folder)


@overload
def shown(value: list[Row], view: View) -> Rows: ...
@overload
def shown(value: dict[str, Any], view: View) -> Result: ...
def shown(value: list[Row] | dict[str, Any], view: View) -> Rows | Result:
    result = Rows(value) if isinstance(value, list) else Result(value)
    result._view = view
    return result


def run_of(value: dict[str, Any], view: View, folder: Path, *, complete: bool) -> Run:
    run = Run(value)
    run._view, run._folder, run._complete = view, folder, complete
    run._absolute = folder.absolute()
    return run


def view_of(result: Shown) -> View:
    return result._view


def _is_row(value: object) -> bool:
    return isinstance(value, dict)


def _brief(value: object) -> str:
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _CELL_SHOWN else text[: _CELL_SHOWN - 1] + "…"


def _html(block: Block) -> str:
    def tag(name: str, text: str, style: str) -> str:
        return f'<{name} style="{style}">{html.escape(printable(text))}</{name}>'

    if isinstance(block, Line):
        style = {"dim": "opacity:.7", "": ""}.get(block.style, "font-weight:bold")
        return tag("div", block.text, f"white-space:pre-wrap;{style}") if block.text else ""

    def row(name: str, cells: Sequence[str], labels: int = block.labels) -> str:
        sides = ("left" if column < labels else "right" for column in range(len(cells)))
        inner = (tag(name, c, f"text-align:{side}") for c, side in zip(cells, sides, strict=True))
        return f"<tr>{''.join(inner)}</tr>"

    title = tag("div", block.title, "font-weight:bold;margin-top:.8em") if block.title else ""
    body = "".join(row("td", cells) for cells in block.rows)
    return f"{title}<table><thead>{row('th', block.header)}</thead><tbody>{body}</tbody></table>"
