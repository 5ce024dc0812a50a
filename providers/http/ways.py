"""How one model's calls travel: in which dialect, and whether streamed. No part of a call's key."""

import re
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace
from yarl import URL

from demur.engine.seams import Action, Failure
from demur.providers.dialects import openai_responses
from demur.providers.dialects.dialect import Dialect, Response
from demur.providers.dialects.failures import meant_status
from demur.providers.dialects.loose import body_text, parse_object
from demur.providers.dialects.parameters import before_echo
from demur.providers.dialects.problems import read_problem
from demur.providers.endpoints import Endpoint
from demur.providers.http.adapting import Fitter

_STREAM = b',"stream":true'
# Without it, a stream of chat completions has no usage.
_USAGE = b',"stream_options":{"include_usage":true}'
_STATUSES = (400, 403, 404, 405, 415, 422, 501)
_NAMES_RESPONSES = re.compile(
    r"v1/responses|responses api|not a chat model"
    r"|chatcompletion operation does not work|requested operation is unsupported"
)
_NAMES_OPTIONS = re.compile(r"stream_?options|include_usage")
# The last is the permission that Bedrock asks of a stream.
_NAMES_STREAM = re.compile(r"\bstream(?:ing|ed)?\b|conversestream|withresponsestream")
_RULES = re.compile(
    r"(?:un|not |n.t )support|must|only|require|enable|disable|unknown|unrecognized|extra"
    r"|not (?:allowed|permitted|authorized|implemented|available)"
)


class Way(Struct, frozen=True):
    """`fields` go at the end of the body. Only a `live` call could be streamed."""

    dialect: Dialect
    url: URL
    fitter: Fitter
    streamed: bool = False
    fields: bytes = b""
    live: bool = True

    def dress(self, body: bytes) -> bytes:
        return body[:-1] + self.fields + b"}" if self.fields else body


class Ways:
    """`now` is the way of the next attempt. Each change is made once, so none goes round."""

    def __init__(
        self, endpoint: Endpoint, model: str, notify: Callable[[str], None], *, stream: bool
    ) -> None:
        self._endpoint = endpoint
        self._model = model
        self._name = model.partition("/")[2]
        self._notify = notify
        self._fitters: dict[str, Fitter] = {}
        self._responses = endpoint.is_openai and openai_responses.is_needed_by(self._name)
        self._wants_stream = stream
        self._may_stream = self._may_ask_usage = endpoint.own_api is None
        # After one good stream, an error that mentions streams is about its prompt alone.
        self.has_streamed = False
        self._choose()

    def of(self, sent: bytes | None) -> Way:
        """The way that a batched body went, perhaps from another process."""
        responses = self._responses if sent is None else openai_responses.composed(sent)
        return replace(self._way(responses, False), live=False)

    def stream(self) -> bool:
        """Stream from now on, if the server lets us. Whether that is a change."""
        if self._wants_stream:
            return False
        self._wants_stream = True
        self._choose()
        return self.now.streamed

    def timed_out(self, failure: Failure) -> None:
        if self.stream():
            self._notify(
                f"A call to {self._model} timed out on its way ({failure.cause}). "
                "Its calls are streamed from now on, which keeps a gateway waiting."
            )

    def answer(self, way: Way, response: Response, failure: Failure) -> Failure | None:
        """RESEND, if the error asks for another way than `way` and the next attempt takes it."""
        text = body_text(response.body)
        problem = read_problem(parse_object(text) or {})
        status = meant_status(response, problem)
        if status not in _STATUSES:
            return None
        words = before_echo(f"{problem.param} {problem.describe()}" if problem.message else text)
        words = words.lower()
        ruled = bool(_NAMES_STREAM.search(words) and _RULES.search(words))
        lacks_path = status in (404, 405) and way.dialect.stream_path is not None
        may_switch = self._endpoint.responses and way.dialect is self._endpoint.dialect
        # An attempt that left before a change is resent, whatever has worked since.
        doubts_usage = not (self.has_streamed and self._may_ask_usage)
        doubts_stream = not (self.has_streamed and self._may_stream)
        if may_switch and status in (400, 404) and _NAMES_RESPONSES.search(words):
            self._responses, change = True, "It is called through the Responses API"
        elif way.fields.endswith(_USAGE) and _NAMES_OPTIONS.search(words) and doubts_usage:
            self._may_ask_usage, change = False, "Its streams are not asked for their usage"
        elif way.streamed and (ruled or lacks_path) and doubts_stream:
            self._may_stream, change = False, "Its calls are not streamed"
        elif way.live and not way.streamed and ruled and self._may_stream:
            self._wants_stream, change = True, "Its calls are streamed"
        else:
            return None
        before = self.now
        self._choose()
        if self.now != before:
            self._notify(f"{self._model} rejected a call ({failure.cause}). {change} from now on.")
        return Failure(Action.RESEND, failure.cause, failure.mend, billed=failure.billed)

    def _choose(self) -> None:
        self.now = self._way(self._responses, self._wants_stream and self._may_stream)

    def _way(self, responses: bool, streamed: bool) -> Way:
        endpoint = self._endpoint
        if responses and endpoint.responses:
            dialect, url = openai_responses.DIALECT, endpoint.responses
        else:
            dialect = endpoint.dialect
            url = endpoint.call_url(self._name, dialect.stream_path if streamed else None)
        if dialect.path not in self._fitters:
            self._fitters[dialect.path] = Fitter(dialect, endpoint.peer, self._notify)
        fields = b""
        if streamed and dialect.stream_path is None:
            fields = _STREAM + _USAGE * (dialect.usage_is_asked_for and self._may_ask_usage)
        return Way(dialect, url, self._fitters[dialect.path], streamed, fields)
