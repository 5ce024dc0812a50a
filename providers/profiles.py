"""The providers that demur knows, as data. Importing this loads no HTTP or AWS library."""

import re
from collections.abc import Callable, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from demur.engine.calls import provider_of
from demur.engine.errors import InputError, suggest
from demur.engine.metering import Charge, Meter
from demur.providers import anthropic_messages, bedrock_converse, efforts, openai_chat
from demur.providers.dialect import Dialect, Effort

PYTHON = "python"


class Named(Struct, frozen=True, omit_defaults=True):
    """An endpoint that the user names. It has the dialect and habits of the profile `like`.

    `${VAR}` in the URL and in header values is filled from the environment.
    """

    url: str
    like: str = "openai"
    key_variable: str | None = None
    headers: dict[str, str] = {}
    local: bool | None = None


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
    cap_field: str = "max_tokens"
    official_cap_field: str | None = None
    effort: Effort = efforts.flat
    hosted: bool = True
    batches: str | None = None
    counting: Meter = Meter()
    burndown: Callable[[str], float] | None = None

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


PROFILES = {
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
_REMOTE = {name: profile for name, profile in PROFILES.items() if profile.base_variables}


def is_function(model: str) -> bool:
    """Whether the model is a Python function of the user's, which has no endpoint."""
    return provider_of(model) == PYTHON


def profile_of(provider: str, named: Mapping[str, Named] = {}) -> Profile:
    """The profile of a built-in provider or a named endpoint. Raises InputError."""
    own = named.get(provider)
    if own is None:
        if provider in PROFILES:
            return PROFILES[provider]
        raise InputError(
            f"Unknown provider {provider!r}. {suggest(provider, {**PROFILES, **named})} "
            "For any OpenAI-style server, use openai/NAME and set OPENAI_BASE_URL."
        )
    if provider == PYTHON:
        raise InputError(f"The name {PYTHON!r} is kept for functions. Give the endpoint another.")
    if own.like not in _REMOTE:
        raise InputError(
            f"The endpoint {provider!r} cannot be like {own.like!r}. {suggest(own.like, _REMOTE)}"
        )
    if provider in _REMOTE and own.like in (provider, "openai"):
        profile = _REMOTE[provider]
    else:
        # Another party's server gets none of the vendor's credentials or account headers.
        profile = replace(
            _REMOTE[own.like],
            key_variables=(re.sub(r"\W", "_", provider).upper() + "_API_KEY",),
            token_variables=(),
            header_variables={},
            batches=None,
            counting=Meter(),
            burndown=None,
        )
    if own.key_variable:
        profile = replace(profile, key_variables=(own.key_variable,), token_variables=())
    return profile if own.local is None else replace(profile, hosted=not own.local)
