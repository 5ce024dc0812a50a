"""The providers that demur knows, as data. Importing this loads no HTTP or AWS library."""

import re
from collections.abc import Callable, Container, Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from demur.engine.calls import PYTHON, provider_of
from demur.engine.errors import InputError, suggest
from demur.engine.metering import Charge, Meter
from demur.engine.registry import OWN, Entry, Registry, wrong_type
from demur.plugins import FunctionProvider, HttpProvider
from demur.providers.dialects import anthropic_messages, bedrock_converse, efforts, openai_chat
from demur.providers.dialects.dialect import Dialect, Effort


class CustomEndpoint(Struct, frozen=True, omit_defaults=True):
    """An endpoint that the user names. It has the dialect and habits of the profile `like`.

    With a `body` it is a team's own API, in whose responses the expression `reply` finds the text.
    `${VAR}` in the URL, in header values and in the body is filled from the environment.
    """

    url: str
    like: str = "openai"
    key_variable: str | None = None
    headers: dict[str, str] = {}
    local: bool | None = None
    body: dict[str, Any] | None = None
    reply: str = ""


class Profile(Struct, frozen=True):
    """Where a provider lives and how it is configured. Of several variables, the first set wins."""

    base_url: str
    base_variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    dialect: Dialect = openai_chat.DIALECT
    # "azure" and "aws" have an address for each account or region; "mock" and "python" have none.
    platform: Literal["plain", "azure", "aws", "mock", "python"] = "plain"
    key_header: str = "Authorization"
    # Tried after the keys, and sent as a Bearer token whatever `key_header` is.
    token_variables: tuple[str, ...] = ()
    headers: dict[str, str] = {}
    header_variables: dict[str, str] = {}
    # Holds more headers, as `Name: value` on each line.
    headers_variable: str | None = None
    cap_field: str = "max_tokens"
    official_cap_field: str | None = None
    effort: Effort = efforts.flat
    hosted: bool = True
    batches: str | None = None
    counting: Meter = Meter()
    burndown: Callable[[str], float] | None = None
    needs_key: bool = True
    # Of a plugin whose function makes the calls. It is given the model's name first.
    call: Callable[..., object] | None = None

    def meter(self, model_name: str) -> Meter:
        """How the provider counts this model's tokens against a limit."""
        if self.burndown is None:
            return self.counting
        return replace(self.counting, output_weight=self.burndown(model_name))


def _bedrock_burndown(model_name: str) -> float:
    version = efforts.claude_version(model_name)
    if version is None:
        return 10 if "gpt-5.6" in model_name else 1
    return 5 if version < (4, 8) else 15 if version < (5, 0) else 10


BUILT_IN = {
    "openai": Profile(
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY",),
        header_variables={
            "OpenAI-Organization": "OPENAI_ORG_ID",
            "OpenAI-Project": "OPENAI_PROJECT_ID",
        },
        # OpenAI's reasoning models reject the old name, and many servers ignore the new one.
        official_cap_field="max_completion_tokens",
        batches="openai",
        counting=Meter(Charge.LARGER),
    ),
    "anthropic": Profile(
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL",),
        ("ANTHROPIC_API_KEY",),
        dialect=anthropic_messages.DIALECT,
        key_header="x-api-key",
        token_variables=("ANTHROPIC_AUTH_TOKEN",),
        # The later version rejects a temperature on every model.
        headers={"anthropic-version": "2023-06-01"},
        headers_variable="ANTHROPIC_CUSTOM_HEADERS",
        effort=efforts.claude,
        batches="anthropic",
        counting=Meter(cached=False),
    ),
    "bedrock": Profile(
        "https://bedrock-runtime.REGION.amazonaws.com",
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"),
        ("AWS_BEARER_TOKEN_BEDROCK", "BEDROCK_API_KEY"),
        dialect=bedrock_converse.DIALECT,
        platform="aws",
        effort=efforts.converse,
        counting=Meter(Charge.HELD, cached=False),
        burndown=_bedrock_burndown,
    ),
    "openrouter": Profile(
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"),
        ("OPENROUTER_API_KEY",),
        effort=efforts.nested,
    ),
    "azure": Profile(
        "https://RESOURCE.openai.azure.com",
        ("AZURE_OPENAI_ENDPOINT",),
        ("AZURE_OPENAI_API_KEY",),
        platform="azure",
        key_header="api-key",
        token_variables=("AZURE_OPENAI_AD_TOKEN",),
        cap_field="max_completion_tokens",
        counting=Meter(Charge.SUM),
    ),
    "gemini": Profile(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_BASE_URL", "GEMINI_API_BASE"),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        counting=Meter(output_weight=0),
    ),
    "deepseek": Profile(
        "https://api.deepseek.com",
        ("DEEPSEEK_BASE_URL", "DEEPSEEK_API_BASE"),
        ("DEEPSEEK_API_KEY",),
        effort=efforts.switched,
    ),
    "vllm": Profile(
        "http://localhost:8000/v1",
        ("VLLM_BASE_URL",),
        ("VLLM_API_KEY",),
        effort=efforts.templated,
        hosted=False,
    ),
    "ollama": Profile(
        "http://localhost:11434/v1", ("OLLAMA_BASE_URL",), ("OLLAMA_API_KEY",), hosted=False
    ),
    "llamacpp": Profile(
        "http://localhost:8080/v1",
        ("LLAMACPP_BASE_URL",),
        ("LLAMACPP_API_KEY",),
        effort=efforts.templated,
        hosted=False,
    ),
    "mock": Profile("mock://in-process", (), (), platform="mock", hosted=False),
    PYTHON: Profile("python://in-process", (), (), platform="python", hosted=False),
}
_REMOTE = {name: profile for name, profile in BUILT_IN.items() if profile.base_variables}


def _adopt(found: object, entry: Entry) -> Profile:
    if isinstance(found, Profile) and entry.package == OWN:
        return found
    if isinstance(found, FunctionProvider):
        from demur.providers.functions.loading import check_provider

        check_provider(found.call)
        # It most likely wraps a vendor's library, so harmful prompts get their warning.
        return replace(BUILT_IN[PYTHON], call=found.call, hosted=True)
    if not isinstance(found, HttpProvider):
        raise wrong_type(found, entry, "HttpProvider or FunctionProvider")
    from demur.providers.http.routing import is_local, parse_url

    try:
        parse_url(found.url, "has a url that", "https://api.example.com/v1")
    except InputError as error:
        raise InputError(str(error).rstrip(".")) from None
    like = _of_another_party(BUILT_IN[found.style], entry.name)
    return replace(
        like,
        base_url=found.url,
        base_variables=(_variable(entry.name, "BASE_URL"),),
        key_variables=(found.key_variable,) if found.key_variable else like.key_variables,
        needs_key=found.key_variable is not None,
        headers=like.headers | dict(found.headers),
        cap_field=found.max_tokens_field,
        official_cap_field=None,
        hosted=found.key_variable is not None or not is_local(urlsplit(found.url).hostname or ""),
    )


PROFILES = Registry("provider", _adopt)


def is_function(model: str, named: Container[str] = ()) -> bool:
    """Whether a Python function, the user's or a plugin's, makes the model's calls.

    An endpoint that the user has `named` comes before a plugin of that name.
    """
    provider = provider_of(model)
    if provider == PYTHON:
        return True
    profile = None if provider in named else PROFILES.get(provider)
    return profile is not None and profile.call is not None


def own_api_of(model: str, named: Mapping[str, CustomEndpoint]) -> CustomEndpoint | None:
    """The model's endpoint, if that is a team's own API."""
    own = named.get(provider_of(model))
    return own if own and own.body else None


def is_priced_by_call(model: str, named: Mapping[str, CustomEndpoint] | None = None) -> bool:
    """Until the `named` endpoints are known, any unknown provider may be a team's own API."""
    if named is None:
        return is_function(model) or provider_of(model) not in PROFILES
    return is_function(model, named) or own_api_of(model, named) is not None


def is_users_function(model: str) -> bool:
    """Whether the model is a system of the user's own, which `python/` names."""
    return provider_of(model) == PYTHON


def profile_of(provider: str, named: Mapping[str, CustomEndpoint] = {}) -> Profile:
    """The profile of a built-in provider or a named endpoint. Raises InputError."""
    own = named.get(provider)
    if own is None:
        if profile := PROFILES.load(provider):
            return profile
        known = {**BUILT_IN, **PROFILES.claims, **named}
        raise InputError(
            f"Unknown provider {provider!r}. {suggest(provider, known)} "
            "For any OpenAI-style server, use openai/NAME and set OPENAI_BASE_URL. "
            "If a package adds this provider, install it."
        )
    if provider == PYTHON:
        raise InputError(f"The name {PYTHON!r} is kept for functions. Give the endpoint another.")
    like = PROFILES.load(own.like)
    if like and like.call and own.like == provider:
        # The user's endpoint only shares its name with a plugin that has no address.
        profile = _of_another_party(_REMOTE["openai"], provider)
    elif like is None or not like.base_variables:
        raise InputError(
            f"The endpoint {provider!r} cannot be like {own.like!r}. {suggest(own.like, _REMOTE)}"
        )
    elif provider in _REMOTE and own.like == "openai":
        profile = _REMOTE[provider]
    else:
        profile = like if own.like == provider else _of_another_party(like, provider)
    if own.key_variable:
        profile = replace(profile, key_variables=(own.key_variable,), token_variables=())
    return profile if own.local is None else replace(profile, hosted=not own.local)


def _of_another_party(profile: Profile, provider: str) -> Profile:
    """Another party's server gets none of the vendor's credentials or account headers."""
    return replace(
        profile,
        key_variables=(_variable(provider, "API_KEY"),),
        token_variables=(),
        header_variables={},
        headers_variable=None,
        batches=None,
        counting=Meter(),
        burndown=None,
    )


def _variable(provider: str, suffix: str) -> str:
    return re.sub(r"\W", "_", provider).upper() + "_" + suffix
