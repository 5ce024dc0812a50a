"""The way to a server: its proxy, and the certificates to trust."""

import os
import ssl
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import NamedTuple

from yarl import URL

from demur.engine.errors import InputError


class Proxy(NamedTuple):
    """`url` is without the login, so it is safe to print."""

    url: URL
    variable: str
    login: str
    secrets: list[str]


def is_local(host: str) -> bool:
    try:
        return ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local"))


def parse_url(text: str, place: str, example: str) -> URL:
    """Raises InputError, whose message does not repeat the text."""
    if fault := _url_fault(text):
        raise InputError(f"{place} {fault}. Write it like {example}.")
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


def basic_login(url: URL) -> tuple[str, list[str]]:
    """The header value for the URL's login, or nothing; and the secrets in it."""
    if not url.user and not url.password:
        return "", []
    login = b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
    return f"Basic {login}", [login, url.user or "", url.password or "", url.raw_password or ""]


def proxy_for(target: URL, environ: Mapping[str, str]) -> Proxy | None:
    """Raises InputError if the variable that applies holds no address of an HTTP proxy."""
    variable, text = _either_case(f"{target.scheme}_proxy", environ)
    if not text or _is_exempt(target, _either_case("no_proxy", environ)[1]):
        return None
    url = parse_url(text if "://" in text else f"http://{text}", variable, "http://proxy:3128")
    return Proxy(url.origin(), variable, *basic_login(url))


def _either_case(name: str, environ: Mapping[str, str]) -> tuple[str, str]:
    variable = name if environ.get(name, "").strip() else name.upper()
    return variable, environ.get(variable, "").strip()


def _is_exempt(target: URL, no_proxy: str) -> bool:
    host = target.host or ""
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.removesuffix(f":{target.port}").lstrip("*.").strip("[]")
        if entry in ("*", host) or (name and f".{host}".endswith(f".{name}")):
            return True
        with suppress(ValueError):
            if ip_address(host) in ip_network(name, strict=False):
                return True
    return False


def trust(environ: Mapping[str, str]) -> ssl.SSLContext:
    """The system's authorities and the user's own. Raises InputError for a bad path."""
    context = ssl.create_default_context()
    # aiofastnet's own use of OpenSSL needs a temporary file for each handshake, so a full disk
    # would cut the network off. With this, the `ssl` module checks certificates and decrypts.
    context._aiofastnet_force_fallback_ssl = True  # type: ignore[attr-defined]
    if file := environ.get("SSL_CERT_FILE", "").strip():
        try:
            context.load_verify_locations(cafile=Path(file).expanduser())
        except (OSError, ValueError, RuntimeError) as error:
            unread = isinstance(error, OSError) and not isinstance(error, ssl.SSLError)
            fault = "cannot be read" if unread else "holds no PEM certificate"
            raise InputError(
                f"SSL_CERT_FILE names {file!r}, which {fault}. "
                "Set it to your authority's PEM file, or unset it."
            ) from None
    for folder in filter(None, environ.get("SSL_CERT_DIR", "").strip().split(os.pathsep)):
        if not os.path.isdir(path := os.path.expanduser(folder)):  # noqa: PTH111, PTH112
            raise InputError(
                f"SSL_CERT_DIR names {folder!r}, which is not a folder. "
                "Set it to a folder of hashed certificates, or unset it."
            )
        context.load_verify_locations(capath=path)
    return context
