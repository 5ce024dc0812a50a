"""From the environment to a provider's address and credentials, checked before any call."""

import codecs
import os
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from urllib.parse import urlsplit

from dotenv import dotenv_values
from yarl import URL

from demur.engine.errors import InputError, suggest
from demur.providers.dialect import Dialect, Peer
from demur.providers.profiles import PROFILES, Profile
from demur.providers.redaction import Redactor


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A provider, ready to be called. Of its URLs only `public_url` is safe to store and print."""

    provider: str
    public_url: str
    call_url: URL = field(repr=False)
    models_url: URL = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    dialect: Dialect = field(repr=False)
    peer: Peer = field(repr=False)


def load_environment() -> dict[str, str]:
    """The process's variables over those of `.env` in the current folder.

    Raises InputError if the file cannot be read.
    """
    try:
        data = Path(".env").read_bytes()
    except OSError as error:
        # A folder of that name is somebody's virtual environment.
        if isinstance(error, FileNotFoundError) or Path(".env").is_dir():
            return dict(os.environ)
        raise InputError(
            f"Cannot read .env: {error.strerror}. Make it readable, or remove it."
        ) from None
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    saved = dotenv_values(stream=StringIO(text, newline=None))
    return {name: value for name, value in saved.items() if value is not None} | dict(os.environ)


def resolve(provider: str, environ: Mapping[str, str]) -> Endpoint:
    """Raises InputError, whose message never repeats a variable's value."""
    profile = PROFILES.get(provider)
    if profile is None:
        raise InputError(
            f"Unknown provider {provider!r}. {suggest(provider, PROFILES)} "
            "For any OpenAI-style server, use openai/NAME and set OPENAI_BASE_URL."
        )
    base_variable, base_text = _first_set(profile.base_variables, environ)
    key_variable, key = _first_set(profile.key_variables, environ)
    base = _parse_base(base_text or profile.base_url, base_variable, profile)
    official = base.host == URL(profile.base_url).host
    if official and not key:
        raise InputError(
            f"{key_variable} is not set. Set it in the environment or in a .env file, "
            f"or set {base_variable} to a server that needs no key."
        )

    headers = {"Content-Type": "application/json", "User-Agent": "demur"}
    for header, variable in profile.header_variables.items():
        if value := environ.get(variable, "").strip():
            headers[header] = _header_value(variable, value)
    if key:
        headers[profile.key_header] = profile.key_prefix + _header_value(key_variable, key)
    secrets = [key, *_query_secrets(base, base_text)]
    if base.user or base.password:
        login = b64encode(f"{base.user or ''}:{base.password or ''}".encode()).decode()
        headers["Authorization"] = f"Basic {login}"
        secrets += [login, base.user or "", base.password or "", base.raw_password or ""]

    path = base.raw_path.rstrip("/").removesuffix(profile.dialect.path).rstrip("/")
    public_url = f"{base.origin()}{path}"
    query = f"?{base.raw_query_string}" if base.raw_query_string else ""
    return Endpoint(
        provider,
        public_url,
        call_url=URL(public_url + profile.dialect.path + query, encoded=True),
        models_url=URL(f"{public_url}/models{query}", encoded=True),
        headers=headers,
        dialect=profile.dialect,
        peer=Peer(official, key_variable, base_variable, Redactor(secrets)),
    )


def _first_set(variables: tuple[str, ...], environ: Mapping[str, str]) -> tuple[str, str]:
    for variable in variables:
        if value := environ.get(variable, "").strip():
            return variable, value
    return variables[0], ""


def _parse_base(text: str, variable: str, profile: Profile) -> URL:
    if fault := _url_fault(text):
        raise InputError(f"{variable} {fault}. Write it like {profile.base_url}.")
    return URL(text)


def _url_fault(text: str) -> str | None:
    if not text.lower().startswith(("http://", "https://")):
        return "does not start with http:// or https://"
    if " " in text or not text.isprintable():
        return "holds a space or an invisible character"
    try:
        url = URL(text)
        # The resolver would raise on an empty or overlong label, in the middle of a run.
        (url.raw_host or "").encode("idna")
        if not url.host or not url.port:
            return "has no valid host and port"
    except ValueError:
        return "has no valid host and port"
    # The sign of a password with a bare / or #, whose rest would be taken for a public path.
    if "@" in url.path or url.fragment:
        return "holds a stray @ or #, or a password that is not percent-encoded"
    return None


def _header_value(variable: str, value: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise InputError(
            f"{variable} holds a line break or another character that cannot go in an HTTP header. "
            "Copy it again, as plain text on one line."
        )
    return value


def _query_secrets(base: URL, as_written: str) -> list[str]:
    """Any value in the query may be a key: as it was written, as it is sent and as it is read."""
    pairs = f"{urlsplit(as_written).query}&{base.raw_query_string}".split("&")
    return [*(pair.split("=", 1)[-1] for pair in pairs), *base.query.values()]
