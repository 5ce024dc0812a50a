"""A dialect is one vendor's wire format: pure functions that never touch a socket."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from demur.engine.calls import Reply, Request
from demur.engine.seams import Failure
from demur.providers.dialects import folds
from demur.providers.dialects.loose import Object
from demur.providers.redaction import Redactor

# From the effort, the model's name and the token cap, to fields of the body.
Effort = Callable[[str, str, int | None], Object]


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
    cap_field: str
    effort: Effort


class Rejected(Failure, frozen=True):
    """A failure that other settings may mend. `fields` are the suspects, the likeliest first."""

    fields: tuple[str, ...] = ()


class Disordered(Rejected, frozen=True):
    """A chat template has rejected the order of a conversation's roles."""


class Expired(Failure, frozen=True):
    """A failure that fresh credentials may mend."""


class Dialect(Struct, frozen=True):
    """`decode` never raises, and no failure or detail that it returns holds a secret.

    `path` may hold `{model}`. `limit_headers` gives the field of a Quota that each one announces.
    A stream is asked for at `stream_path`, or else in the body, and `fold` makes it a plain body.
    """

    path: str
    compose: Callable[[Request, Peer], Object]
    decode: Callable[[Response, Peer], Reply | Failure]
    fold: Callable[[], folds.Fold]
    stream_path: str | None = None
    usage_is_asked_for: bool = False
    models_path: str = "/models"
    limit_headers: Mapping[str, str] = {}
    cap_has_two_names: bool = False


def finish_body(body: Object, request: Request, peer: Peer) -> Object:
    """The body with the effort, and then the user's extra fields, merged in."""
    asked = request.settings
    if asked.effort is not None:
        name = request.model.partition("/")[2]
        body = _merged(body, peer.effort(asked.effort, name, asked.max_tokens))
    if not asked.extra:
        return body
    # A server may quote the body in its error.
    peer.redactor.add_from(asked.extra)
    return _merged(body, asked.extra)


def _merged(under: Object, over: Object) -> Object:
    # Deeply, or an extra `inferenceConfig.topP` would take the token cap away.
    merged = under | over
    for name in under.keys() & over.keys():
        if isinstance(under[name], dict) and isinstance(over[name], dict):
            merged[name] = _merged(under[name], over[name])
    return merged
