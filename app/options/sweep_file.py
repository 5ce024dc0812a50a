"""A sweep file: in TOML, what has outgrown the command line.

Its keys are the options of `run` that are declared with `file=True`, and three tables.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_origin

import msgspec
from msgspec import Meta, Struct, defstruct

from demur.catalog.datasets import find
from demur.catalog.reading.toml import convert, read_toml
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.engine.limits import EVERY
from demur.engine.money.prices import Price
from demur.options.fields import Option, Options, options_of
from demur.options.running import RunOptions
from demur.providers.concealing import concealed_json
from demur.providers.http import own_api
from demur.providers.profiles import PROFILES, CustomEndpoint, is_priced_by_call
from demur.runs.plan import variants
from demur.runs.plan.send_options import lay
from demur.runs.plan.spec import names_a_file
from demur.runs.plan.variant_names import AXES

R = TypeVar("R", bound=Options)

KEYS = {name: option for name, option in options_of(RunOptions).items() if option.flag.file}
# The keys that the table of an endpoint or a model may have too.
RATES = ("concurrency", "rpm", "tpm")
# The keys that the table of a model may have too.
SETTINGS = ("system", "temperature", "max_tokens", "effort", "extra_body")
_NOT_GIVEN: tuple[object, ...] = (None, "", [""], [], {})
_Usd = Annotated[float, Meta(ge=0, lt=1e9)]


class _Price(Struct):
    input: _Usd
    output: _Usd
    cached: _Usd | None = None
    cache_write: _Usd | None = None


def _toml_type(option: Option) -> Any:
    kind, allowed = option.single()
    if get_origin(kind) is Mapping:
        return dict[str, Any]
    kind = str if kind is Path else kind
    kind = Annotated[kind, Meta(**allowed.bounds())] if allowed.bounds() else kind
    several = list[kind]  # type: ignore[valid-type]
    return kind | several if option.name in AXES else several if option.repeats else kind


def _table(options: Iterable[str], **own: Any) -> Any:
    """The type of a table with the keys of these options, and with keys of its own."""
    kinds = {name: _toml_type(KEYS[name]) for name in options} | own
    return defstruct("Table", [(name, kind, None) for name, kind in kinds.items()])


_Model = _table([*RATES, *SETTINGS], model=str, revision=str, price=_Price | _Usd)
_Judge = _table([*RATES, *SETTINGS], revision=str, price=_Price | _Usd)
_Endpoint = _table(
    RATES,
    url=str,
    like=str,
    key_variable=Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*$")],
    headers=dict[str, str],
    local=bool,
    body=dict[str, Any],
    reply=str,
)
_TABLES = {"models": _Model, "judges": _Judge, "endpoints": _Endpoint}
_File = _table(
    KEYS, data=dict[str, str | list[str]], map=dict[str, str], **dict.fromkeys(_TABLES, dict)
)


@dataclass
class SweepFile:
    """`top` has the keys that are set outside the tables. Its paths are ready to be opened."""

    top: dict[str, Any] = field(default_factory=dict)
    models: dict[str, Any] = field(default_factory=dict)
    judges: dict[str, Any] = field(default_factory=dict)
    servers: dict[str, Any] = field(default_factory=dict)

    def under(self, flags: R) -> R:
        """The options, with the file's value for each that was not given.

        `data` and the models' settings are left to `data_for` and `models_with`.
        """
        own = self.top | {name: self._rates(name) for name in RATES}
        given, gaps = {}, {}
        for name, option in options_of(type(flags)).items():
            if option.flag.file and name in own and name not in ("data", *SETTINGS):
                value = getattr(flags, name)
                given[name] = None if value is option.default or value in ("", []) else value
                gaps[name] = own[name]
        return type(flags)(**vars(flags) | lay(given, gaps))

    def called(self, name: str) -> str:
        """The model behind a name, which may be a variant's."""
        return str(self.models.get(name, {}).get("model", name))

    def models_with(
        self, names: Sequence[str], flags: Mapping[str, Any]
    ) -> tuple[dict[str, Settings], dict[str, str]]:
        """Each variant of the named models, or else of the file's; and the models that they call.

        Flags win over a model's table, and it over the top.
        """
        asked: dict[str, Settings] = {}
        called: dict[str, str] = {}
        for stem in names or self.models:
            layers = (self.top, self.models.get(stem, {}), flags)
            own = {k: v for layer in layers for k, v in layer.items() if v not in _NOT_GIVEN}
            if any(layer.get("system") in ("", [""]) for layer in layers):
                own.setdefault("system", "")
            # An empty system prompt removes a row's own. Any other empty text is the default.
            axes = {
                a: [None if v == "" and a != "system" else v for v in _listed(own.pop(a, []))]
                for a in AXES
            }
            grid = variants.grid(stem, _settings(own), axes)
            asked |= grid
            called |= {name: self.called(stem) for name in grid if name != self.called(stem)}
        return asked, called

    def settings(self, model: str, flags: Settings) -> Settings:
        """The flags over the model's own table, for a command that has no variants."""
        own = self.models.get(model, {})
        if self.called(model) != model or _has_lists(own):
            raise InputError(
                f'[models."{model}"] makes variants, which are for `demur run`. '
                "Name the model itself, with one value for each setting."
            )
        return flags.over(_settings(own))

    def judges_with(self, names: Sequence[str], flags: Settings) -> dict[str, Settings]:
        chosen = names or self.judges
        return {name: flags.over(_settings(self.judges.get(name, {}))) for name in chosen}

    def data_for(self, benches: Sequence[str]) -> dict[str, list[Path]]:
        """Flags may choose other data sets than the file, whose data are then not for them."""
        chosen, named = {find(name).name for name in benches}, self.top.get("bench", ())
        own = chosen == {find(name).name for name in named} or not named
        return {
            name: list(map(Path, [path] if isinstance(path, str) else path))
            for name, path in self.top.get("data", {}).items()
            if own or (name and find(name).name in chosen)
        }

    def prices(self) -> dict[str, Price]:
        models = [*self.judges.items(), *self._by_model().items()]
        return {name: _price(name, own["price"]) for name, own in models if "price" in own}

    def endpoints(self) -> dict[str, CustomEndpoint]:
        return {
            name: CustomEndpoint(
                url=own["url"],
                like=own.get("like") or (name if name in PROFILES else "openai"),
                key_variable=own.get("key_variable"),
                headers=own.get("headers", {}),
                local=own.get("local"),
                body=msgspec.to_builtins(own.get("body")),
                reply=own.get("reply", ""),
            )
            for name, own in self.servers.items()
            if own.get("url")
        }

    def described(self) -> list[str]:
        return [*self._by_model(), *self.judges, *self.servers]

    def _by_model(self) -> dict[str, dict[str, Any]]:
        """What the variants of each model share. Raises InputError where their tables disagree."""
        found: dict[str, dict[str, Any]] = {}
        for name, own in self.models.items():
            shared = found.setdefault(model := self.called(name), {})
            for key in own.keys() & {*RATES, "price"}:
                if shared.setdefault(key, own[key]) != own[key]:
                    raise InputError(
                        f'[models."{name}"] gives {model} a second {key}. Variants share their '
                        "model's limits and price, so give it once."
                    )
        return found

    def _rates(self, key: str) -> dict[str, float]:
        tables = ({EVERY: self.top}, self.servers, self.judges, self._by_model())
        return {scope: own[key] for table in tables for scope, own in table.items() if key in own}


def read_sweep_file(path: Path) -> SweepFile:
    """Raises InputError, which never repeats a value: a header may hold a key."""
    hint = 'Texts need quotes, and so does a model\'s name, as in [models."openai/gpt-6-sol"].'
    table = read_toml(path, hint)
    for name, option in KEYS.items():
        if name == "data" and isinstance(table.get(name), str | list):
            table[name] = {"": table[name]}
        elif option.repeats and name not in AXES and isinstance(table.get(name), str):
            table[name] = [table[name]]
    for key, kind in _TABLES.items():
        entries = table.get(key, {})
        if isinstance(entries, list) and all(isinstance(name, str) for name in entries):
            entries = {name: {} for name in entries}
        if not isinstance(entries, dict):
            raise InputError(f'{path}: write each of the {key} as a table, like [{key}."NAME"].')
        table[key] = {
            name: _entry(entry, kind, f'{path}, [{key}."{name}"]')
            for name, entry in entries.items()
        }
    top = _set_keys(convert(table, _File, str(path)))
    file = SweepFile(top, *map(top.pop, _TABLES))
    for name, own in file.servers.items():
        described = own.get("like") or own.get("key_variable") or own.get("headers")
        if not own.get("url") and (name not in PROFILES or described or "local" in own):
            raise InputError(f'{path}, [endpoints."{name}"]: add its address, as url = "...".')
        if own.keys() & {"body", "reply"}:
            _check_own_api(name, own, f'{path}, [endpoints."{name}"]')
    _check_variants(file, path)
    tables = (top, *file.models.values(), *file.judges.values())
    for system in (text for own in tables for text in _listed(own.get("system"))):
        if system and (names_a_file(system) or names_a_file(system, path.parent)):
            raise InputError(
                f"{path}: system takes the text of a prompt, and {system} is a file. "
                "Put its text there, between ''' and '''."
            )
    for name, value in top.items():
        if value and KEYS[name].single()[0] is Path:
            top[name] = _beside(path, value)
    return file


def _check_variants(file: SweepFile, path: Path) -> None:
    for name, own in file.models.items():
        where, model = f'{path}, [models."{name}"]', file.called(name)
        if own and "/" not in model:
            raise InputError(f'{where}: name the model to call, as in model = "openai/gpt-6-sol".')
        if name != model and ("@" in name or not name or name != name.strip()):
            raise InputError(f"{where}: give the variant a name with no @, and no space around it.")
    for name, own in file.judges.items():
        if _has_lists(own):
            raise InputError(
                f'{path}, [judges."{name}"]: a judge has no variants. Give one value, not a list.'
            )


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _has_lists(own: Mapping[str, Any]) -> bool:
    return any(isinstance(own.get(axis), list) for axis in AXES)


def _check_own_api(name: str, own: Mapping[str, Any], where: str) -> None:
    if name in PROFILES or "like" in own:
        raise InputError(
            f"{where}: an endpoint with a body speaks no provider's API. "
            "Give it a name that no provider has, and no `like`."
        )
    if "body" not in own or "reply" not in own:
        raise InputError(
            f'{where}: your own API needs both a body, as in body = {{ q = "{{prompt}}" }}, and '
            'the place of its reply, as in reply = "result.answer".'
        )
    own_api.check(own["body"], own["reply"], where)


def _entry(entry: object, kind: Any, where: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise InputError(f"{where}: this is a value, not a table of settings. Make it a table.")
    price = entry.get("price")
    if isinstance(price, list) and len(price) <= len(_Price.__struct_fields__):
        entry["price"] = price = dict(zip(_Price.__struct_fields__, price, strict=False))
    if isinstance(price, dict):
        convert(price, _Price, f"{where} price")
    return _set_keys(convert(entry, kind, where))


def _set_keys(table: Struct) -> dict[str, Any]:
    return {key: value for key, value in msgspec.structs.asdict(table).items() if value is not None}


def _settings(own: Mapping[str, Any]) -> Settings:
    return Settings(
        system=own.get("system") or None,
        temperature=own.get("temperature"),
        max_tokens=own.get("max_tokens"),
        effort=own.get("effort"),
        extra=concealed_json(msgspec.to_builtins(own.get("extra_body"))) or None,
        revision=own.get("revision"),
    )


def _price(model: str, given: _Price | float) -> Price:
    if isinstance(given, _Price):
        return Price(*msgspec.structs.astuple(given))
    if not is_priced_by_call(model):
        raise InputError(f"The price of {model} is by the token. Write it as price = [0.5, 2].")
    return Price(0, 0, call=given)


def _beside(path: Path, named: Any) -> Any:
    """A file's name, or each in a list or a table, as seen from the sweep file's own folder."""
    if isinstance(named, dict):
        return {key: _beside(path, name) for key, name in named.items()}
    if isinstance(named, list):
        return [_beside(path, name) for name in named]
    return str(path.parent / os.path.expanduser(named))  # noqa: PTH111 (never raises)
