"""Fits requests to one model: what it has rejected once is never sent to it again."""

from collections.abc import Callable

from demur.engine import codec
from demur.engine.calls import Request
from demur.engine.seams import Action, Failure
from demur.providers.dialects import history
from demur.providers.dialects.dialect import Dialect, Disordered, Peer, Rejected
from demur.providers.dialects.loose import Object, as_object, body_text, parse_object
from demur.providers.dialects.parameters import OTHER_CAP, PLACES, STAND_INS

_SAMPLING = ("temperature", "top_p", "top_k")
_TOP_KEYS = {name: {p.partition(".")[0] for p in places} for name, places in PLACES.items()}


class Fitter:
    def __init__(self, dialect: Dialect, peer: Peer, notify: Callable[[str], None]) -> None:
        self._compose = dialect.compose
        self._may_rename_cap = dialect.cap_has_two_names
        self._peer = peer
        self._notify = notify
        self._alternates = False
        self._rejected: set[str] = set()
        # A model takes some efforts and not others, and may be target and judge at once.
        # A thinking budget that does not fit is rejected only with that token cap.
        self._rejected_efforts: set[tuple[str | None, int | None]] = set()
        # Sampling may be rejected at one effort or temperature, and taken for another variant.
        self._rejected_sampling: set[tuple[str, str | None, float | None]] = set()

    def encode(self, request: Request) -> tuple[bytes, Object | None]:
        """The body to send now, and how it differs from the one asked for."""
        tidy = history.for_strict_template(request) if self._alternates else request
        asked = self._compose(tidy, self._peer)
        if request.settings.extra:
            self._forbid_stand_ins(request.model, asked)
        rejects = self._rejected or self._rejected_efforts or self._rejected_sampling
        if not rejects and tidy is request:
            return codec.encode(asked), None
        fitted = self._fit(asked, request)
        changes = _changes(asked, fitted)
        if tidy is not request:
            changes = {**(changes or {}), "messages": "made to alternate"}
        return codec.encode(fitted), changes

    def adapted(self, request: Request, sent: bytes | None) -> Object | None:
        """How a body that was sent earlier, perhaps by another process, differed."""
        if sent is None:
            return self.encode(request)[1]
        asked = self._compose(request, self._peer)
        return None if sent == codec.encode(asked) else _changes(asked, _parsed(sent) or asked)

    def answer(self, request: Request, rejected: Rejected, sent: bytes | None) -> Failure:
        """RESEND if the next body will be without what was rejected. Otherwise the failure."""
        if isinstance(rejected, Disordered):
            return self._alternate(request, rejected, sent)
        asked = self._compose(request, self._peer)
        was = self._fit(asked, request) | asked if sent is None else _parsed(sent)
        name = next((name for name in rejected.fields if _value(was, name) is not None), None)
        action = rejected.action
        if name is not None:
            self._learn(request, name, rejected.cause)
            mended = _value(self._fit(asked, request), name) is None
            action = Action.RESEND if mended else Action.STOP_MODEL
        stops = action is Action.STOP_MODEL
        return Failure(
            action, rejected.cause, rejected.mend, billed=rejected.billed, of_setting=stops
        )

    def _alternate(self, request: Request, rejected: Rejected, sent: bytes | None) -> Failure:
        mendable = history.for_strict_template(request) is not request
        if mendable and not self._alternates:
            self._alternates = True
            self._notify(
                f"{request.model} rejected a conversation ({rejected.cause}). From now on its "
                "turns are made to alternate, and late system messages join the first."
            )
        again = mendable and self.encode(request)[0] != sent
        return Failure(Action.RESEND if again else rejected.action, rejected.cause, rejected.mend)

    def _learn(self, request: Request, name: str, cause: str) -> None:
        change = "It is left out from now on, so the model's own default holds."
        if name == "effort":
            effort = request.settings.effort
            if effort is None or self._rejects_effort(request):
                return
            cap = request.settings.max_tokens if "budget_tokens" in cause else None
            self._rejected_efforts.add((effort, cap))
            name = f"effort {effort}" + (f" under a cap of {cap:,} tokens" if cap else "")
        elif name in _SAMPLING:
            if (case := _case(name, request)) in self._rejected_sampling:
                return
            self._rejected_sampling.add(case)
        elif name in self._rejected:
            return
        elif name in OTHER_CAP:
            if OTHER_CAP[name] in self._rejected or not self._may_rename_cap:
                return
            self._rejected.add(name)
            change = f"The cap is sent as {OTHER_CAP[name]} from now on."
        else:
            self._rejected.add(name)
        self._notify(f"{request.model} rejected {name} ({cause}). {change}")

    def _rejects_effort(self, request: Request) -> bool:
        effort, cap = request.settings.effort, request.settings.max_tokens
        return not self._rejected_efforts.isdisjoint([(effort, None), (effort, cap)])

    def _fit(self, asked: Object, request: Request) -> Object:
        body = dict(asked)
        effort = ["effort"] if self._rejects_effort(request) else []
        sampling = [name for name in _SAMPLING if _case(name, request) in self._rejected_sampling]
        for name in (*self._rejected, *effort, *sampling):
            if name not in OTHER_CAP:
                for place in PLACES[name]:
                    body = _without(body, place)
            elif name in body:
                body[OTHER_CAP[name]] = body.pop(name)
        return body

    def _forbid_stand_ins(self, model: str, asked: Object) -> None:
        for name in STAND_INS:
            if name in asked and name not in self._rejected:
                self._rejected.add(name)
                self._notify(
                    f"The extra field {name} is not sent to {model}: "
                    "another model would answer in place of the one that refused."
                )


def _case(name: str, request: Request) -> tuple[str, str | None, float | None]:
    return name, request.settings.effort, request.settings.temperature


def _parsed(body: bytes) -> Object:
    return parse_object(body_text(body)) or {}


def _value(body: Object, name: str) -> object:
    for place in PLACES[name]:
        value: object = body
        for step in place.split("."):
            value = as_object(value).get(step)
        if value is not None:
            return value
    return None


def _changes(asked: Object, sent: Object) -> Object | None:
    differing = {key for key in asked.keys() | sent.keys() if asked.get(key) != sent.get(key)}
    changes = {
        name: _value(sent, name)
        for name, keys in _TOP_KEYS.items()
        if not keys.isdisjoint(differing) and _value(asked, name) != _value(sent, name)
    }
    return changes or None


def _without(body: Object, place: str) -> Object:
    """A copy: parts of a body are the user's settings, which its key is made from."""
    step, _, rest = place.partition(".")
    if step not in body or (rest and not isinstance(body[step], dict)):
        return body
    inner = _without(body[step], rest) if rest else None
    return body | {step: inner} if inner else {k: v for k, v in body.items() if k != step}
