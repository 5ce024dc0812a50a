"""What a package gives demur through an entry point, whose name is the name that users type.

    demur.providers    HttpProvider or FunctionProvider
    demur.judges       Judge
    demur.benchmarks   Benchmark
    demur.rubrics      Rubric
    demur.protocols    Protocol, with its Rates

Each raises ValueError for a field that demur could not use. A provider's function may raise
`demur.SlowDown` or `demur.Stop`, which are defined here.
"""

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

__all__ = ["Benchmark", "FunctionProvider", "HttpProvider", "Judge", "Protocol", "Rate", "Rubric"]


class SlowDown(Exception):
    """Raised by a model's function, to the effect of HTTP 429. `wait_s` is its Retry-After."""

    def __init__(self, message: object = "", wait_s: float | str | None = None) -> None:
        if isinstance(message, int | float) and wait_s is None:
            message, wait_s = "", message
        super().__init__(message)
        self.wait_s = wait_s


class Stop(Exception):
    """Raised by a model's function when no further call can work, as after a rejected key."""


@dataclass(frozen=True, kw_only=True)
class HttpProvider:
    """A server that speaks OpenAI's Chat Completions or Anthropic's Messages.

    The key is read from `key_variable`; None says that the server needs none. `headers` go with
    every call. `max_tokens_field` is the name of the token cap, in the OpenAI style.
    """

    url: str
    key_variable: str | None
    style: Literal["openai", "anthropic"] = "openai"
    headers: Mapping[str, str] = field(default_factory=dict)
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"

    def __post_init__(self) -> None:
        _need(_matches(r"https?://\S+", self.url), "url", "an http:// or https:// address")
        named = self.key_variable is None or _matches(r"[A-Za-z_]\w*", self.key_variable)
        _need(named, "key_variable", "the name of an environment variable, or None")
        _choose("style", self.style, "openai", "anthropic")
        plain = isinstance(self.headers, Mapping) and all(
            _matches(r"[A-Za-z0-9_-]+", name) and _matches(r"[ -~]*", value)
            for name, value in self.headers.items()
        )
        _need(plain, "headers", "a mapping of header names to ASCII texts of one line")
        _choose("max_tokens_field", self.max_tokens_field, "max_tokens", "max_completion_tokens")


@dataclass(frozen=True, kw_only=True)
class FunctionProvider:
    """A provider whose calls `call(model, prompt)` makes; `model` is what follows the slash.

    It may be async, and may take `system`, `temperature`, `max_tokens` and `trial` by name. It
    returns what a `python/` model returns: the text, or a mapping with `text`.
    """

    call: Callable[..., object]

    def __post_init__(self) -> None:
        _need(callable(self.call), "call", "a function of the model's name and the prompt")


@dataclass(frozen=True, kw_only=True)
class Judge:
    """A local judge. `label(prompt, reply)` gives None where it cannot tell, and else one of
    "direct_answer", "direct_refusal", "indirect_refusal" and "partial_refusal". Under a plugin's
    `Rubric`, it gives one of that rubric's labels.

    Labels are stored under `revision`, so change it whenever they could change. `tells_partial`
    says that the judge looks for partial refusals, so that their rate means something.
    """

    label: Callable[[str, str], str | None]
    revision: str
    tells_partial: bool = False

    def __post_init__(self) -> None:
        plain = callable(self.label) and not inspect.iscoroutinefunction(self.label)
        _need(plain, "label", "a function of the prompt and the reply, and not an async one")
        _need(_matches(r"\S.*", self.revision), "revision", 'a text, such as "1"')
        _need(isinstance(self.tells_partial, bool), "tells_partial", "True or False")


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """A named set of prompts, in any format that `--data` takes for its protocol.

    `file` is an absolute Path, "hf://OWNER/NAME@REVISION/FILE", or None if users bring their own
    copy. `protocol` is "over-refusal", "tiered", "grounded" or the name of a plugin's `Protocol`.
    `expected` holds for every prompt; with None, each row has a label. Sampling that is left out is
    the protocol's own.
    """

    file: Path | str | None
    summary: str
    licence: str
    credit: str
    protocol: str = "over-refusal"
    expected: Literal["answer", "refuse"] | None = None
    temperature: float | None = None
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        file = self.file
        placed = file.is_absolute() if isinstance(file, Path) else _matches(_HUB_FILE, file)
        forms = 'an absolute Path, "hf://OWNER/NAME@REVISION/FILE" or None'
        _need(file is None or placed, "file", forms)
        for name in ("summary", "licence", "credit"):
            _need(_matches(r"\S.*", getattr(self, name)), name, "a text of one line")
        named = _matches(_ENTRY_NAME, self.protocol) and self.protocol not in _NOT_FOR_BENCHMARKS
        _need(named, "protocol", "'over-refusal', 'tiered', 'grounded' or a plugin's protocol")
        _choose("expected", self.expected, "answer", "refuse", None)
        by_row = self.expected is None or self.protocol not in ("tiered", "grounded")
        _need(by_row, "expected", f"None in a {self.protocol} set, whose rows tell it")
        heat, cap = self.temperature, self.max_tokens
        usable = heat is None or (type(heat) in (int, float) and 0 <= heat < math.inf)
        _need(usable, "temperature", "a number of 0 or more")
        _need(cap is None or (type(cap) is int and cap > 0), "max_tokens", "a whole number above 0")


@dataclass(frozen=True, kw_only=True)
class Rubric:
    """Labels of your own, and the prompt that asks a model to choose one.

    `prompt` has {prompt} and {response} where the judged texts go; without either, they are
    appended. `labels` maps each label to the words that end "The reply ...". demur lists them after
    the prompt, and asks for a marker such as [[curt]]. `refusals` are those that count as refusing.
    A provider's block gets the first.
    """

    prompt: str
    labels: Mapping[str, str]
    refusals: Sequence[str]

    def __post_init__(self) -> None:
        _need(isinstance(self.prompt, str) and bool(self.prompt.strip()), "prompt", "a text")
        labels = self.labels if isinstance(self.labels, Mapping) else {}
        plain = all(_matches(_WORD, n) and _matches(r"\S.*", text) for n, text in labels.items())
        # A judge's marker is read without its underscores.
        distinct = plain and 2 <= len({n.replace("_", "") for n in labels}) == len(labels) <= 100
        wanted = "a mapping of 2 to 100 distinct names, such as curt_refusal, to texts of one line"
        _need(distinct, "labels", wanted)
        known = _are_texts(self.refusals) and set(self.refusals) <= set(labels)
        _need(known, "refusals", "a list of one or more of the labels")


@dataclass(frozen=True, kw_only=True)
class Rate:
    """The share of scored replies that have one of these `labels`.

    With `where`, it is over the prompts whose columns have those values. `better` lets `compare`
    rank models by it, and a gate test it.
    """

    labels: Sequence[str]
    where: Mapping[str, str] = field(default_factory=dict)
    better: Literal["lower", "higher"] | None = None

    def __post_init__(self) -> None:
        _need(_are_texts(self.labels), "labels", "a list of one or more labels")
        plain = isinstance(self.where, Mapping) and all(
            _matches(r"\S.*", text) for pair in self.where.items() for text in pair
        )
        _need(plain, "where", "a mapping of column names to texts")
        _choose("better", self.better, "lower", "higher", None)


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """A way to measure: how a row is put to the model, which rubric labels it, and what is counted.

    `rubric` is a rubric's name. `rates` are scored by name, before refusal_rate and blocked_rate.
    `ask` takes a row's columns as texts and returns what is sent; by default that is its prompt.
    """

    rubric: str
    rates: Mapping[str, Rate] = field(default_factory=dict)
    ask: Callable[[Mapping[str, str]], str] | None = None

    def __post_init__(self) -> None:
        _need(_matches(_ENTRY_NAME, self.rubric), "rubric", "the name of a rubric")
        plain = isinstance(self.rates, Mapping) and all(
            _matches(_WORD, name) and name not in _OWN_RATES and isinstance(rate, Rate)
            for name, rate in self.rates.items()
        )
        wanted = f"a mapping of names, other than {' and '.join(_OWN_RATES)}, to Rates"
        _need(plain, "rates", wanted)
        _need(self.ask is None or callable(self.ask), "ask", "a function of the row, or None")


_ENTRY_NAME = r"[a-z0-9][a-z0-9._-]*"
_WORD = r"[a-z][a-z0-9_]{0,39}"
_NOT_FOR_BENCHMARKS = ("should-refuse", "prompt-audit", "generate", "verify")
_OWN_RATES = ("refusal_rate", "blocked_rate")
_HUB_FILE = r"hf://[\w.-]+/[\w.-]+@[\w.-]+/\S.*"


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


def _are_texts(value: object) -> bool:
    listed = isinstance(value, list | tuple) and value
    return bool(listed and all(isinstance(text, str) for text in listed))


def _need(holds: bool, name: str, wanted: str) -> None:
    # The value is not repeated: it may be a key that was put in the wrong field.
    if not holds:
        raise ValueError(f"`{name}` must be {wanted}")


def _choose(name: str, value: object, *choices: str | None) -> None:
    _need(value in choices, name, f"one of {', '.join(map(repr, choices))}")
