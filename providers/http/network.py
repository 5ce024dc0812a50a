"""What to do about an attempt that the network or the address kept from the API."""

import errno
import os
import socket
from contextlib import suppress

import aiohttp
from aiohttp.http import HttpProcessingError

from demur.engine.seams import Action, Failure
from demur.providers.endpoints import Endpoint

CONNECT_TIMEOUT_S = 30
NETWORK_ERRORS = (aiohttp.ClientError, HttpProcessingError, OSError)
# NAT gateways drop a connection that is silent for two minutes, as one to a reasoning model is.
# macOS calls the first of these TCP_KEEPALIVE.
_PROBING = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}


def kept_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    """A socket for the address, which probes its peer whenever the connection is idle."""
    made = socket.socket(*address[:3])
    # Some sandboxes know an option and refuse it. A connection without probes still works.
    with suppress(OSError):
        made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _PROBING.items():
            if hasattr(socket, name):
                made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


def classify(error: Exception, endpoint: Endpoint) -> Failure:
    """The failure, in our own words: aiohttp's quote the URL and raw bytes, secrets and all."""
    url, variable = endpoint.public_url, endpoint.peer.base_variable
    mend = f"Check {variable}, the network and that the server is up, then resume."
    if proxy := endpoint.proxy:
        url += f" through the proxy {proxy.url}"
        mend = f"Check {proxy.variable}, NO_PROXY and {variable}, then resume."
    match error:
        case aiohttp.ClientHttpProxyError(status=401 | 403 | 407) if proxy:
            return Failure(
                Action.STOP_PROVIDER,
                f"cannot reach {url}: the proxy answered HTTP {error.status}",
                f"Check the login in {proxy.variable}, or add the host to NO_PROXY.",
            )
        case aiohttp.ClientHttpProxyError():
            why = f"the proxy answered HTTP {error.status}"
        case aiohttp.ClientConnectorCertificateError():
            why = getattr(error.certificate_error, "verify_message", "not verified")
            return Failure(
                Action.STOP_PROVIDER,
                f"the certificate of {url} is not trusted ({why})",
                "If it comes from your own authority, set SSL_CERT_FILE to that one's PEM file.",
                astray=True,
            )
        case OSError(errno=errno.EMFILE | errno.ENFILE):
            mend = "Raise the limit with ulimit -n, or lower --concurrency."
            return Failure(Action.RETRY, "too many open files", mend)
        case aiohttp.InvalidURL():
            return Failure(Action.STOP_PROVIDER, f"{url} is not a valid address", mend)
        case aiohttp.ClientSSLError():
            why = "the TLS handshake failed"
            mend = f"If the server speaks plain HTTP, start {variable} with http://."
        case aiohttp.ClientConnectorDNSError():
            why = "the host name was not found"
        case aiohttp.ConnectionTimeoutError():
            why = f"no connection within {CONNECT_TIMEOUT_S} s"
        case aiohttp.ClientConnectorError():
            why = os.strerror(error.errno).lower() if error.errno else "no connection was accepted"
        case _:
            cause = f"the connection to {url} broke ({type(error).__name__})"
            return Failure(Action.RECONNECT, cause, mend, billed=True)
    return Failure(Action.UNREACHABLE, f"cannot reach {url}: {why}", mend)


def redirected(status: int, location: str, endpoint: Endpoint) -> Failure:
    """A redirect is never followed: it would take the key and the prompt to another address."""
    peer = endpoint.peer
    target = peer.redactor.excerpt(location.partition("?")[0]) or "another address"
    return Failure(
        Action.STOP_PROVIDER,
        f"HTTP {status}: {endpoint.public_url} redirects to {target}",
        f"The base URL is wrong: set {peer.base_variable} to the API's own address.",
        astray=True,
    )
