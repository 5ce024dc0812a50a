"""From the environment to a provider's address and credentials, checked before any call."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from dotenv import dotenv_values
from msgspec.structs import replace
from yarl import URL

from demur.engine.errors import InputError
from demur.providers import aws, concealing
from demur.providers.dialects import openai_chat
from demur.providers.dialects.dialect import Dialect, Peer
from demur.providers.http import routing
from demur.providers.http.own_api import OwnApi
from demur.providers.profiles import CustomEndpoint, Profile, profile_of
from demur.providers.redaction import DISTINCTIVE_LENGTH, Redactor

_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


class Address(NamedTuple):
    """`path` is that of a call under `base`, and may hold `{model}`. All is percent-encoded."""

    base: str
    path: str = ""
    query: str = ""


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A provider, ready to be called. Of its URLs only `public_url` is safe to store and print.

    `route` holds aiohttp's options for the proxy and for TLS. `signer` is set where requests are
    signed with AWS credentials. `responses` is where an OpenAI-style server would have the
    Responses API, and `is_openai` says that OpenAI or Azure runs it, so that it surely does.
    """

    provider: str
    public_url: str
    local: bool
    address: Address = field(repr=False)
    dialect: Dialect = field(repr=False)
    peer: Peer = field(repr=False)
    headers: Mapping[str, str] = field(repr=False, default_factory=dict)
    route: Mapping[str, Any] = field(repr=False, default_factory=dict)
    proxy: routing.Proxy | None = field(repr=False, default=None)
    signer: Callable[[], aws.Signer] | None = field(repr=False, default=None)
    in_process: bool = False
    responses: URL | None = field(repr=False, default=None)
    is_openai: bool = False
    own_api: OwnApi | None = field(repr=False, default=None)

    def call_url(self, model_name: str, path: str | None = None) -> URL:
        name = quote(model_name, safe="", errors="replace")
        return self.url_of((path or self.address.path).replace("{model}", name))

    def url_of(self, path_or_url: str) -> URL:
        """A URL on another host is moved under the base, so that the key never leaves it."""
        base = self.address.base
        if path_or_url.startswith(("http://", "https://")):
            given, own = URL(path_or_url), URL(base)
            if (given.scheme, given.host, given.port) == (own.scheme, own.host, own.port):
                base = str(own.origin())
            path_or_url = given.raw_path_qs
        path, _, query = path_or_url.partition("?")
        query = "&".join(filter(None, (self.address.query, query)))
        # Left to itself, yarl would turn %3A back into a colon, and break a signature.
        return URL(f"{base}/{path.lstrip('/')}{'?' if query else ''}{query}", encoded=True)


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
    # Names and keys are ASCII, so a comment in any encoding must not make the file unreadable.
    text = data.decode(json.detect_encoding(data), "replace")
    saved = dotenv_values(stream=StringIO(text, newline=None))
    # A proxy variable has two spellings, and the process's wins in either.
    proxies = {name.lower() for name in os.environ if name.lower().endswith("_proxy")}
    kept = {k: v for k, v in saved.items() if v is not None and k.lower() not in proxies}
    return kept | dict(os.environ)


def resolve(
    provider: str, environ: Mapping[str, str], named: Mapping[str, CustomEndpoint] = {}
) -> Endpoint:
    """Raises InputError, whose message never repeats a secret."""
    profile, own = profile_of(provider, named), named.get(provider)
    redactor = Redactor()
    if profile.platform == "mock":
        peer = Peer(False, "", "", redactor, profile.cap_field, profile.effort)
        url = profile.base_url
        return Endpoint(provider, url, True, Address(url), profile.dialect, peer, in_process=True)

    base_variable, base_text = _base(provider, profile, own, environ)
    base = routing.parse_url(base_text, base_variable, profile.base_url)
    host = base.host or ""
    official = profile.hosted and _is_vendors_host(host, profile)
    key_variable, key = _first_set((*profile.key_variables, *profile.token_variables), environ)
    if not key and own and own.key_variable:
        raise InputError(
            f"{key_variable}, the key of the endpoint {provider!r}, is not set. "
            "Set it in the environment or in a .env file."
        )
    needs_key = official and profile.needs_key and profile.platform != "aws"
    if not key and needs_key and not (own and own.headers):
        raise InputError(
            f"{key_variable} is not set. Set it in the environment or in a .env file, "
            f"or set {base_variable} to a server that needs no key."
        )

    headers = _vendors_headers(profile, key_variable, key, environ)
    if profile.headers_variable:
        _add_listed_headers(headers, profile.headers_variable, environ, redactor)
    login, secrets = routing.basic_login(base)
    if login:
        headers["Authorization"] = login
    redactor.add([key, *secrets, *_query_secrets(base, base_text)])
    address = _address(base, profile, environ)
    public_url, own_api = address.base, None
    if own and own.body:
        own_api = _own_api(provider, own, environ, redactor)
        profile = replace(profile, dialect=own_api.dialect)
        path = base.raw_path.replace(quote("{model}"), "{model}")
        address = Address(str(base.origin()), path, base.raw_query_string)
        public_url = address.base + path
    if own:
        _add_own_headers(headers, provider, own, environ, redactor)
        public_url = _hide_filled_path(public_url, own, environ, redactor)
    redactor.add_from([public_url, profile.headers])

    signer = None
    if profile.platform == "aws" and "Authorization" not in headers:
        signer = partial(aws.Signer, aws.region_of(environ, host), environ, redactor)
    proxy = routing.proxy_for(base, environ)
    redactor.add(proxy.secrets if proxy else ())
    route = _route(base, proxy, headers, environ)
    cap_field = (profile.official_cap_field if official else None) or profile.cap_field
    return Endpoint(
        provider,
        concealing.concealed_url(public_url),
        local=routing.is_local(host) if own is None or own.local is None else own.local,
        address=address,
        dialect=profile.dialect,
        peer=Peer(official, key_variable, base_variable, redactor, cap_field, profile.effort),
        headers=headers,
        route=route,
        proxy=proxy,
        signer=signer,
        responses=_responses_url(address, profile),
        is_openai=host.endswith(("api.openai.com", ".azure.com")),
        own_api=own_api,
    )


def _own_api(
    provider: str, own: CustomEndpoint, environ: Mapping[str, str], redactor: Redactor
) -> OwnApi:
    concealing.recall(concealing.unknown_in(own.body), environ.values())
    if concealing.unknown_in(own.body):
        raise concealing.not_kept(f"The body of the endpoint {provider}")
    redactor.add_from(own.body)

    def fill(template: str) -> str:
        template = concealing.revealed(template)
        text = _fill(template, f"the body of the endpoint {provider!r}", environ)
        redactor.add(environ[variable].strip() for variable in _PLACEHOLDER.findall(template))
        return text

    return OwnApi(own.body or {}, own.reply, fill)


def _first_set(variables: tuple[str, ...], environ: Mapping[str, str]) -> tuple[str, str]:
    for variable in variables:
        if value := environ.get(variable, "").strip():
            return variable, value
    return variables[0], ""


def _base(
    provider: str, profile: Profile, own: CustomEndpoint | None, environ: Mapping[str, str]
) -> tuple[str, str]:
    """Where the base URL is set, and what it is."""
    if own:
        place = f"the url of the endpoint {provider!r}"
        concealing.recall(concealing.unknown_in(own.url), environ.values())
        if concealing.unknown_in(own.url):
            raise concealing.not_kept(f"The URL of the endpoint {provider}")
        return place, _fill(concealing.revealed(own.url), place, environ).strip()
    variable, text = _first_set(profile.base_variables, environ)
    if not text and profile.platform == "azure":
        raise InputError(f"{variable} is not set. Set it like {profile.base_url}.")
    if not text and profile.platform == "aws":
        region = aws.region_of(environ)
        text = profile.base_url.replace("REGION", region) + ".cn" * region.startswith("cn-")
    return variable, text or profile.base_url


def _is_vendors_host(host: str, profile: Profile) -> bool:
    match profile.platform:
        case "azure":
            return host.endswith(".azure.com")
        case "aws":
            return host.endswith((".amazonaws.com", ".amazonaws.com.cn"))
    return host == URL(profile.base_url).host


def _address(base: URL, profile: Profile, environ: Mapping[str, str]) -> Address:
    """Takes a base URL as people paste it: with or without its version, or as a call's URL."""
    path, query = profile.dialect.path, base.raw_query_string
    root = base.raw_path.rstrip("/").removesuffix(path).rstrip("/")
    if path.startswith("/v1/"):
        root = root.removesuffix("/v1")
    elif not root and not profile.hosted:
        root = URL(profile.base_url).raw_path.rstrip("/")
    if profile.platform == "azure":
        version = environ.get("OPENAI_API_VERSION", "").strip()
        if not root.endswith("/openai/v1"):
            root = re.sub(r"/openai(?:/deployments(?:/[^/]*)?)?$", "", root) + "/openai"
            if version and "api-version" not in base.query:
                query = "&".join(filter(None, (query, f"api-version={quote(version)}")))
            if "api-version=" in query:
                path = "/deployments/{model}" + path
            else:
                root += "/v1"
    return Address(f"{base.origin()}{root}", path, query)


def _responses_url(address: Address, profile: Profile) -> URL | None:
    if profile.dialect is not openai_chat.DIALECT:
        return None
    base, query = address.base, address.query
    if profile.platform == "azure" and not base.endswith("/v1"):
        # Most of Azure's dated versions are older than this API, and its v1 takes none of them.
        base += "/v1"
        query = "&".join(pair for pair in query.split("&") if not pair.startswith("api-version="))
    return URL(f"{base}/responses{'?' if query else ''}{query}", encoded=True)


def _vendors_headers(
    profile: Profile, key_variable: str, key: str, environ: Mapping[str, str]
) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "User-Agent": "demur", **profile.headers}
    for header, variable in profile.header_variables.items():
        if value := environ.get(variable, "").strip():
            headers[header] = _header_value(variable, value)
    if key:
        header = "Authorization" if key_variable in profile.token_variables else profile.key_header
        scheme = "Bearer " if header == "Authorization" else ""
        headers[header] = scheme + _header_value(key_variable, key)
    return headers


def _add_listed_headers(
    headers: dict[str, str], variable: str, environ: Mapping[str, str], redactor: Redactor
) -> None:
    """As Anthropic's SDK reads them: `Name: value` on each line that has a colon."""
    spelled = {name.lower(): name for name in ("Authorization", *headers)}
    for line in environ.get(variable, "").split("\n"):
        name, colon, value = (part.strip() for part in line.partition(":"))
        if not colon:
            continue
        if not _HEADER_NAME.fullmatch(name):
            raise InputError(
                f"{variable} has a header whose name is not valid. Write each on a line of its "
                "own, like anthropic-workspace-id: wrkspc_123."
            )
        headers[spelled.get(name.lower(), name)] = _header_value(variable, value)
        redactor.add([value, value.rpartition(" ")[2]])


def _add_own_headers(
    headers: dict[str, str],
    provider: str,
    own: CustomEndpoint,
    environ: Mapping[str, str],
    redactor: Redactor,
) -> None:
    spelled = {name.lower(): name for name in ("Authorization", *headers)}
    for name, template in own.headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise InputError(
                f"The endpoint {provider!r} has a header whose name is not valid. "
                "Write it like X-Team, with no colon or space."
            )
        place = f"the header {name} of the endpoint {provider!r}"
        value = _header_value(place, _fill(template, place, environ).strip())
        headers[spelled.get(name.lower(), name)] = value
        # A server may echo the token without the "Bearer" before it.
        filled = (environ[variable].strip() for variable in _PLACEHOLDER.findall(template))
        redactor.add([value, value.rpartition(" ")[2], *filled])


def _fill(template: str, place: str, environ: Mapping[str, str]) -> str:
    def value_of(placeholder: re.Match[str]) -> str:
        if value := environ.get(placeholder[1], "").strip():
            return value
        raise InputError(
            f"{placeholder[1]} is not set, and {place} needs it. "
            "Set it in the environment or in a .env file."
        )

    return _PLACEHOLDER.sub(value_of, template)


def _hide_filled_path(
    url: str, own: CustomEndpoint, environ: Mapping[str, str], redactor: Redactor
) -> str:
    """Some gateways take their token as a part of the path."""
    origin = str(URL(url).origin())
    path = url.removeprefix(origin)
    for variable in _PLACEHOLDER.findall(own.url):
        value = environ[variable].strip()
        sent = URL(f"http://host/{value}").raw_path[1:]
        if len(sent) >= DISTINCTIVE_LENGTH and sent in path:
            path = path.replace(sent, f"${{{variable}}}")
            redactor.add([value, sent])
    return origin + path


def _route(
    base: URL, proxy: routing.Proxy | None, headers: dict[str, str], environ: Mapping[str, str]
) -> dict[str, Any]:
    route: dict[str, Any] = {}
    # Loading the trusted certificates is slow, so a run over plain HTTP skips it.
    if base.scheme == "https" or (proxy and proxy.url.scheme == "https"):
        route["ssl"] = routing.trust(environ)
    if proxy:
        route["proxy"] = proxy.url
        # Inside a tunnel, the login would reach the provider and not the proxy.
        if proxy.login and base.scheme == "https":
            route["proxy_headers"] = {"Proxy-Authorization": proxy.login}
        elif proxy.login:
            headers["Proxy-Authorization"] = proxy.login
    return route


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
    values = [*(pair.split("=", 1)[-1] for pair in pairs), *base.query.values()]
    return [value for value in values if value != base.query.get("api-version")]
