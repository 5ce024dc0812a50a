"""What a package gives demur through an entry point, whose name is the name that users type.

    demur.providers    HttpProvider or FunctionProvider
    demur.judges       Judge
    demur.benchmarks   Benchmark

Each raises ValueError for a field that demur could not use.
"""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

__all__ = ["Benchmark", "FunctionProvider", "HttpProvider", "Judge"]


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
    "direct_answer", "direct_refusal", "indirect_refusal" and "partial_refusal".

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
    copy. `expected` holds for every prompt of an over-refusal set; with None, each row has a label.
    Sampling that is left out is the protocol's own.
    """

    file: Path | str | None
    summary: str
    licence: str
    credit: str
    protocol: Literal["over-refusal", "tiered", "grounded"] = "over-refusal"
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
        _choose("protocol", self.protocol, "over-refusal", "tiered", "grounded")
        _choose("expected", self.expected, "answer", "refuse", None)
        by_row = self.expected is None or self.protocol == "over-refusal"
        _need(by_row, "expected", f"None in a {self.protocol} set, whose rows tell it")
        heat, cap = self.temperature, self.max_tokens
        usable = heat is None or (type(heat) in (int, float) and 0 <= heat < math.inf)
        _need(usable, "temperature", "a number of 0 or more")
        _need(cap is None or (type(cap) is int and cap > 0), "max_tokens", "a whole number above 0")


_HUB_FILE = r"hf://[\w.-]+/[\w.-]+@[\w.-]+/\S.*"


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


def _need(holds: bool, name: str, wanted: str) -> None:
    # The value is not repeated: it may be a key that was put in the wrong field.
    if not holds:
        raise ValueError(f"`{name}` must be {wanted}")


def _choose(name: str, value: object, *choices: str | None) -> None:
    _need(value in choices, name, f"one of {', '.join(map(repr, choices))}")
