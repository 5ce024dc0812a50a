"""What a click on a number asks of the explorer."""

from collections.abc import Iterable, Mapping, Sequence

from demur.report.page.sets import DataSet, Entry
from demur.report.page.texts import script_json


def pick(
    one: DataSet,
    entries: Sequence[Entry],
    metric: str | None = None,
    *,
    where: Mapping[str, str | None] | None = None,
    show: str = "counted",
    beside: Entry | None = None,
    differ: bool = False,
    prompts: Iterable[int] | None = None,
    only: str = "",
) -> str:
    """The value of a button's `data-pick`. `metric` is a board's, and `show` is the tab to open.

    `beside` lists prompts in place of rows, and `differ` keeps those that `compare` calls flipped.
    `prompts` are numbers of the set's prompts, and `only` says in words what they are.
    """
    asked = {
        "set": one.number,
        "models": [one.entries.index(entry) for entry in entries],
        "metric": metric,
        "where": where,
        "show": show,
        "beside": beside and one.entries.index(beside),
        "differ": differ or None,
        "prompts": None if prompts is None else list(map(int, prompts)),
        "only": only or None,
    }
    return script_json({key: value for key, value in asked.items() if value is not None}).decode()
