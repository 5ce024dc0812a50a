"""What a command asks for, and the checks that it passes before anything is sent."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from demur.catalog.items import Item
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.judges.cascade import Cascade
from demur.judges.custom import CustomRubric
from demur.judges.local import JUDGES, NO_JUDGE, OFFLINE, SELF, is_local
from demur.runs.plan.plan import RedoKind
from demur.runs.plan.send_options import SendOptions

DEFAULT_ROOT = Path("demur-runs")
_RESERVED = {
    **dict.fromkeys(("model", "models", "fallbacks"), "would let another model answer"),
    **dict.fromkeys(("messages", "system", "input"), "would replace the prompt"),
    "n": "would buy replies that are never read; --trials asks for several",
    "stream": "is for demur to set; --stream asks for streams",
}


@dataclass
class Judging:
    """With no judge named, the offline one is used. With no `rubric`, the data set's is.

    `inherited` is the judge prompt of another run, which takes the place of the rubric's own.
    """

    judges: dict[str, Settings] = field(default_factory=dict)
    prompt: Path | None = None
    cascade: Cascade | None = None
    rubric: str | CustomRubric | None = None
    inherited: str | None = None

    @property
    def is_custom(self) -> bool:
        return isinstance(self.rubric, CustomRubric)

    def allowance(self) -> Settings:
        """The judges' settings for a round of `--redo unjudged`."""
        return next((s for name, s in self.judges.items() if not is_local(name)), Settings())


@dataclass
class Given:
    """Items that the command has made itself, with where they came from."""

    items: Sequence[Item]
    source: str
    sha256: str
    # The settings that they come with, where those are not the data set's.
    defaults: Settings | None = None


@dataclass
class Spec:
    """`data` is keyed by data set, and "" stands for the only one that a file can be for."""

    benches: list[str]
    models: dict[str, Settings]
    judging: Judging = field(default_factory=Judging)
    data: dict[str, Path] = field(default_factory=dict)
    given: dict[str, Given] = field(default_factory=dict)
    out: Path | None = None
    trials: int = 1
    limit: int | None = None
    seed: int = 0
    shard: tuple[int, int] | None = None
    framings: Path | None = None
    framing_ids: Sequence[str] = ()
    template: Path | None = None
    confidence: bool = False
    snapshot: str | None = None
    about: dict[str, dict[str, str]] = field(default_factory=dict)
    sending: SendOptions = field(default_factory=SendOptions)
    drop: list[str] = field(default_factory=list)
    redo: Collection[RedoKind] = ()
    # Those of the models that the folder chose, and not the command.
    unnamed: Collection[str] = ()
    # The model that is called, for each of `models` that is a variant.
    variants: dict[str, str] = field(default_factory=dict)


def names_a_file(text: str, folder: Path = Path()) -> bool:
    """Whether a text that would be sent as it is was likely meant as a file, or as @FILE."""
    names = (os.path.expanduser(name) for name in (text, text.removeprefix("@")))  # noqa: PTH111
    return "\0" not in text and any(os.path.isfile(folder / name) for name in names)  # noqa: PTH113


def check_models(models: Iterable[str], flag: str = "--model") -> None:
    for model in models:
        provider, _, name = model.partition("/")
        if not provider or not name.strip() or model != model.strip():
            plain = model.strip(" /") or "gpt-6-sol"
            also = (
                f", or else {' or '.join(dict.fromkeys([*JUDGES.claims, SELF]))}"
                if flag == "--judge"
                else ""
            )
            raise InputError(
                f"{flag} {model!r} is not PROVIDER/NAME. Write it like openai/{plain}{also}."
            )


def check_judging(judging: Judging) -> None:
    named = (judge for judge in judging.judges if judge not in (SELF, NO_JUDGE))
    check_models((judge for judge in named if JUDGES.load(judge) is None), "--judge")
    if NO_JUDGE in judging.judges and (len(judging.judges) > 1 or judging.cascade):
        raise InputError("--judge none only collects replies. Leave out it, or the other judges.")
    if judging.prompt and all(map(is_local, judging.judges)):
        raise InputError("--judge-prompt needs a model as judge. Name one with --judge.")
    if judging.cascade and not judging.judges.keys() - {OFFLINE}:
        raise InputError(
            "--cascade needs a model to judge the doubtful replies. Name one with --judge."
        )


def check_settings(all_settings: Iterable[Settings]) -> None:
    for settings in all_settings:
        for name in (settings.extra or {}).keys() & _RESERVED:
            raise InputError(f"The extra body field {name!r} {_RESERVED[name]}. Leave it out.")
