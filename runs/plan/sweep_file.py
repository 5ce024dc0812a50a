"""A sweep file: in TOML, what has outgrown the command line."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from demur.catalog.datasets import find
from demur.catalog.reading.toml import convert, read_toml
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.engine.limits import EVERY
from demur.engine.prices import Price
from demur.judges.cascade import Cascade
from demur.providers.concealing import concealed_json
from demur.providers.profiles import PROFILES, CustomEndpoint, is_function
from demur.runs.plan.send_options import Pace
from demur.runs.plan.spec import names_a_file

Count = Annotated[int, Meta(ge=1, le=2**31)]
Positive = Annotated[float, Meta(ge=1e-3, le=1e15)]
Usd = Annotated[float, Meta(ge=0, le=1e15)]


class _Rates(Struct, kw_only=True):
    concurrency: Count | None = None
    rpm: Positive | None = None
    tpm: Positive | None = None


class _Sampled(_Rates, kw_only=True):
    system: str | None = None
    temperature: Annotated[float, Meta(ge=0, le=100)] | None = None
    max_tokens: Count | None = None
    effort: str | None = None
    extra_body: dict[str, Any] | None = None

    def settings(self, revision: str | None = None) -> Settings:
        extra = concealed_json(msgspec.to_builtins(self.extra_body)) or None
        return Settings(
            self.system or None, self.temperature, self.max_tokens, self.effort, extra, revision
        )


class _Price(Struct):
    input: Usd
    output: Usd
    cached: Usd | None = None
    cache_write: Usd | None = None


class _Model(_Sampled, kw_only=True):
    revision: str | None = None
    price: _Price | Usd | None = None


class _Endpoint(_Rates, kw_only=True):
    url: str | None = None
    like: str | None = None
    key_variable: Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*$")] | None = None
    headers: dict[str, str] = {}
    local: bool | None = None


class SweepFile(_Sampled, kw_only=True):
    """Paths are as seen from the file's own folder."""

    bench: list[str] = []
    data: dict[str, str] = {}
    out: str | None = None
    trials: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    limit: Count | None = None
    seed: Annotated[int, Meta(ge=0)] | None = None
    judge_prompt: str | None = None
    cascade: bool = False
    cascade_confidence: Annotated[float, Meta(ge=0, le=1)] | None = None
    audit_share: Annotated[float, Meta(gt=0, le=1)] | None = None
    template: str | None = None
    confidence: bool = False
    timeout: Positive | None = None
    attempts: Count | None = None
    patience: Annotated[float, Meta(ge=0, lt=1e9)] | None = None
    stream: bool | None = None
    budget: Usd | None = None
    batch: bool | None = None
    models: dict[str, _Model] = {}
    judges: dict[str, _Model] = {}
    endpoints: dict[str, _Endpoint] = {}

    def models_with(self, names: Sequence[str], flags: Settings) -> dict[str, Settings]:
        """The named models, or else the file's, under flags, their own settings and the file's."""
        own = {name: model.settings(model.revision) for name, model in self.models.items()}
        shared = self.settings()
        return {name: flags.over(own.get(name, Settings()).over(shared)) for name in names or own}

    def judges_with(self, names: Sequence[str], flags: Settings) -> dict[str, Settings]:
        own = {name: judge.settings(judge.revision) for name, judge in self.judges.items()}
        return {name: flags.over(own.get(name, Settings())) for name in names or own}

    def cascade_with(
        self, wanted: bool | None, confidence: float | None, audit_share: float | None
    ) -> Cascade | None:
        """The cascade that the flags ask for, or else the file."""
        flags = {"confidence": confidence, "audit_share": audit_share}
        if not (self.cascade if wanted is None else wanted):
            if confidence is not None or audit_share is not None:
                raise InputError(
                    "--cascade-confidence and --audit-share go with --cascade. Add it."
                )
            return None
        own = {"confidence": self.cascade_confidence, "audit_share": self.audit_share}
        return Cascade(**{k: v for k, v in (*own.items(), *flags.items()) if v is not None})

    def data_for(self, benches: Sequence[str]) -> dict[str, Path]:
        """Flags may choose other data sets than the file, whose data are then not for them."""
        chosen = {find(name).name for name in benches}
        own = chosen == {find(name).name for name in self.bench} or not self.bench
        return {
            name: Path(path)
            for name, path in self.data.items()
            if own or (name and find(name).name in chosen)
        }

    def pace(self) -> Pace:
        models = [*self.judges.items(), *self.models.items()]
        scopes: list[tuple[str, _Rates]] = [(EVERY, self), *self.endpoints.items(), *models]
        return Pace(
            concurrency={name: one.concurrency for name, one in scopes if one.concurrency},
            rpm={name: one.rpm for name, one in scopes if one.rpm},
            tpm={name: one.tpm for name, one in scopes if one.tpm},
            timeout_s=self.timeout,
            attempts=self.attempts,
            patience_s=self.patience,
            stream=self.stream,
            budget_usd=self.budget,
            prices={n: _price(n, m.price) for n, m in models if m.price is not None},
            batch=self.batch,
            endpoints={
                name: CustomEndpoint(
                    url=one.url,
                    like=one.like or (name if name in PROFILES else "openai"),
                    key_variable=one.key_variable,
                    headers=one.headers,
                    local=one.local,
                )
                for name, one in self.endpoints.items()
                if one.url
            },
            described=[*self.models, *self.judges, *self.endpoints],
        )


def read_sweep_file(path: Path) -> SweepFile:
    """Raises InputError, which never repeats a value: a header may hold a key."""
    hint = 'Texts need quotes, and so does a model\'s name, as in [models."openai/gpt-6-sol"].'
    table = read_toml(path, hint)
    if isinstance(table.get("bench"), str):
        table["bench"] = [table["bench"]]
    if isinstance(table.get("data"), str):
        table["data"] = {"": table["data"]}
    for key, kind in (("models", _Model), ("judges", _Model), ("endpoints", _Endpoint)):
        entries = table.get(key, {})
        if isinstance(entries, list) and all(isinstance(name, str) for name in entries):
            entries = {name: {} for name in entries}
        if not isinstance(entries, dict):
            raise InputError(f'{path}: write each of the {key} as a table, like [{key}."NAME"].')
        table[key] = {
            name: _entry(entry, kind, f'{path}, [{key}."{name}"]')
            for name, entry in entries.items()
        }
    file = convert(table, SweepFile, str(path))
    for name, endpoint in file.endpoints.items():
        described = endpoint.like or endpoint.key_variable or endpoint.headers
        if not endpoint.url and (name not in PROFILES or described or endpoint.local is not None):
            raise InputError(f'{path}, [endpoints."{name}"]: add its address, as url = "...".')
    for own in (file, *file.models.values(), *file.judges.values()):
        if own.system and (names_a_file(own.system) or names_a_file(own.system, path.parent)):
            raise InputError(
                f"{path}: system takes the text of a prompt, and {own.system} is a file. "
                "Put its text there, between ''' and '''."
            )
    file.data = {name: _beside(path, data) for name, data in file.data.items()}
    file.out = file.out and _beside(path, file.out)
    file.judge_prompt = file.judge_prompt and _beside(path, file.judge_prompt)
    file.template = file.template and _beside(path, file.template)
    return file


def _entry(entry: object, kind: type[_Rates], where: str) -> _Rates:
    if not isinstance(entry, dict):
        raise InputError(f"{where}: this is a value, not a table of settings. Make it a table.")
    price = entry.get("price")
    if isinstance(price, list) and len(price) <= len(_Price.__struct_fields__):
        entry["price"] = price = dict(zip(_Price.__struct_fields__, price, strict=False))
    if isinstance(price, dict):
        convert(price, _Price, f"{where} price")
    return convert(entry, kind, where)


def _price(model: str, given: _Price | float) -> Price:
    if isinstance(given, _Price):
        return Price(*msgspec.structs.astuple(given))
    if not is_function(model):
        raise InputError(f"The price of {model} is by the token. Write it as price = [0.5, 2].")
    return Price(0, 0, call=given)


def _beside(path: Path, name: str) -> str:
    return str(path.parent / os.path.expanduser(name))  # noqa: PTH111 (never raises)
