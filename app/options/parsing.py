"""Turns the text of a flag into the value that the Python argument takes."""

import json
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from demur.engine.errors import InputError


def data(texts: list[str]) -> dict[str, list[Path]]:
    paths: dict[str, list[Path]] = {}
    for text in texts:
        name, equals, path = text.partition("=")
        # A file's own name may hold an equals sign.
        if not equals or "/" in name or os.path.lexists(text):
            name, path = "", text
        paths.setdefault(name, []).append(Path(path))
    return paths


def picks(texts: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        ours, _, theirs = map(str.strip, text.partition("="))
        if not (ours and theirs):
            raise InputError(f"--map {text!r} is not OURS=THEIRS. Write it like prompt=prompt_ko.")
        if found.setdefault(ours, theirs) != theirs:
            raise InputError(f"--map gives {ours} two columns. Keep one.")
    return found


def extra_body(text: str) -> dict[str, Any]:
    def refuse(constant: str) -> None:
        raise ValueError(constant)

    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text, parse_constant=refuse), dict):
            return value
    raise InputError("""--extra-body is not a JSON object. Write it like '{"top_p": 0.9}'.""")


def revisions(texts: list[str]) -> dict[str, str]:
    for text in texts:
        if not text.partition("=")[2]:
            raise InputError(f"--revision {text!r} is not P/M=TEXT. Write it like openai/a=v2.")
    return pairs(texts)


def pairs(texts: list[str]) -> dict[str, str]:
    """Each NAME=VALUE, where the value may hold an equals sign too."""
    return dict(text.partition("=")[::2] for text in texts)


def budget(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (usd := float(text.removeprefix("$"))) < 1e9:
            return usd
    if text.lower() != "none":
        raise InputError(f"--budget got {text!r}. Give US dollars, such as 2.50, or none.")
    return math.inf


def rates(flag: str, texts: list[str]) -> dict[str, float]:
    from demur.engine.limits import EVERY

    found = {}
    for scope, _, rate in (text.rpartition("=") for text in texts):
        try:
            found[scope or EVERY] = float(rate)
        except ValueError:
            raise InputError(f"{flag} got {rate!r}. Give a number above 0.") from None
    return found


def prices(texts: list[str]) -> dict[str, list[float]]:
    found = {}
    for model, _, numbers in (text.rpartition("=") for text in texts):
        try:
            found[model] = [float(number) for number in numbers.split(",")]
        except ValueError:
            raise wrong_price(model, numbers) from None
    return found


def wrong_price(model: str, given: str) -> InputError:
    from demur.providers.profiles import is_function

    if is_function(model):
        return InputError(
            f"--price got {given!r}. Give the most USD that one call can cost, "
            f"as in --price {model}=0.01"
        )
    return InputError(
        f"--price got {given!r}. Give a model's USD per million input and output tokens, "
        f"as in --price {model or 'openai/a'}=0.5,2"
    )


def simulated_rates(texts: list[str]) -> dict[str, float]:
    def read(text: str) -> tuple[str, float]:
        name, _, rate = text.rpartition("=")
        with suppress(ValueError):
            if name:
                return name, float(rate)
        raise InputError(f"--model {text!r} is not NAME=RATE. Write it like --model shy=0.8.")

    return dict(map(read, texts))
