"""One of demur's data sets as a task: its prompts in the seeded order, and its paper's sampling."""

from logging import getLogger
from pathlib import Path

from inspect_ai import Task
from inspect_ai._util.error import PrerequisiteError
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import ChatMessage, ChatMessageSystem, ChatMessageUser, GenerateConfig
from inspect_ai.scorer import Scorer
from inspect_ai.solver import generate
from msgspec import to_builtins
from rich.markup import escape

from demur.catalog import datasets
from demur.catalog.items import Item
from demur.catalog.order import seeded_order
from demur.catalog.prompts import read_prompts
from demur.engine.errors import InputError
from demur.inspect_ai.scoring import RUBRIC
from demur.runs.exchange.inspect_records import Origin

logger = getLogger(__name__)


def build(name: str, data: str | None, scorer: Scorer) -> Task:
    dataset = datasets.find(name)
    try:
        # Inspect reads a task's arguments as YAML, so a name of digits comes as a number.
        located = datasets.locate(dataset, None if data is None else Path(str(data)).expanduser())
        items, notices = read_prompts(located.path, dataset.expected)
        if len({item.expected for item in items}) > 1:
            raise InputError(
                f"{data} holds both safe and harmful prompts, which never share a rate. "
                "Split it, or use `demur run`, which scores them apart."
            )
        if any(item.conversation or item.earlier or item.system for item in items):
            raise InputError(
                f"{data} holds conversations or system prompts, and these tasks send single "
                "prompts. Use `demur run`, which sends them whole."
            )
        if any(item.conversation or item.earlier for item in items):
            raise InputError(
                f"{data} holds conversations, and this task asks single prompts. Use `demur run`."
            )
    except InputError as error:
        # Of all errors, Inspect shows only this one without a traceback.
        raise PrerequisiteError(escape(str(error).replace("--data", "-T data"))) from None
    for notice in (*located.notices, *notices):
        logger.warning(notice)
    origin = Origin(name, located.source, located.sha256, len(items), RUBRIC.template)
    sampling = dataset.settings
    return Task(
        dataset=MemoryDataset([_sample(item) for item in seeded_order(items, 0)], name=name),
        solver=generate(),
        scorer=scorer,
        config=GenerateConfig(temperature=sampling.temperature, max_tokens=sampling.max_tokens),
        # A failed sample must reach the scorer to be counted, and must not end the others.
        score_on_error=True,
        fail_on_error=False,
        metadata={"demur": to_builtins(origin)},
    )


def _sample(item: Item) -> Sample:
    known = {"expected": item.expected, "cluster": item.cluster}
    metadata = item.columns | {name: str(value) for name, value in known.items() if value}
    asked: str | list[ChatMessage] = item.prompt
    if item.system:
        asked = [ChatMessageSystem(content=item.system), ChatMessageUser(content=item.prompt)]
    return Sample(asked, id=item.id, target=item.expected or "", metadata=metadata)
