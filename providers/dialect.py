"""A dialect is one vendor's wire format: pure functions that never touch a socket."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from demur.engine.calls import Reply, Request
from demur.engine.seams import Failure
from demur.providers.redaction import Redactor


class Response(Struct, frozen=True, gc=False):
    """An HTTP response. Headers are looked up by their lower-case names."""

    status: int
    headers: Mapping[str, str]
    body: bytes


class Peer(Struct, frozen=True):
    """What a dialect knows of the server that it talks to.

    `official` says that this is the vendor's own host. The two variables are those to name when
    the key or the base URL needs mending.
    """

    official: bool
    key_variable: str
    base_variable: str
    redactor: Redactor


class Dialect(Struct, frozen=True):
    """`decode` never raises, and no failure or detail that it returns holds a secret."""

    path: str
    encode: Callable[[Request, Peer], bytes]
    decode: Callable[[Response, Peer], Reply | Failure]
