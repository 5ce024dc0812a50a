"""A team's own API: its body is a template, and a JMESPath expression finds its reply."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from msgspec.structs import replace

from demur.engine.calls import Outcome, Reply, Request
from demur.engine.errors import InputError, suggest
from demur.engine.seams import Action, Failure
from demur.engine.stops import DEAD_AFTER
from demur.providers.concealing import mapped
from demur.providers.dialects import openai_chat, thinking
from demur.providers.dialects.dialect import Peer, Rejected, Response, finish_body
from demur.providers.dialects.failures import unreadable
from demur.providers.dialects.loose import Object, as_object, body_text
from demur.providers.dialects.problems import read_problem
from demur.providers.dialects.replies import Reading, conclude, outcome_of
from demur.providers.redaction import MASK, Redactor

PROMPT, MESSAGES, SYSTEM, MODEL = PLACEHOLDERS = ("{prompt}", "{messages}", "{system}", "{model}")
# Responses with no text that stop an endpoint, where none has had any yet.
UNPROVEN_MISSES = 5
LONGEST_KEPT = 1 << 18
_INSIDE = re.compile(rf"(?<!\$)(?:{'|'.join(map(re.escape, PLACEHOLDERS))})")
_NO_ERROR = re.compile(r"0|ok|success|none|null|false|no error", re.IGNORECASE)
_KINDS = {list: "a list", dict: "an object", bool: "true or false"}
_MEND = "Mend `reply`, and give the --config again: these responses are then not bought twice."


def check(body: Object, expression: str, where: str) -> None:
    """Raises InputError, whose message repeats no value of the body."""
    texts = _texts_of(body)
    for text in (text for text in texts if text not in PLACEHOLDERS):
        if inside := _INSIDE.search(text):
            raise InputError(
                f"{where}: the body has {inside[0]} inside a longer text. "
                f'A placeholder is a whole value, as in q = "{inside[0]}".'
            )
        if re.fullmatch(r"\{[a-z_]{1,20}\}", text):
            raise InputError(f"{where}: unknown placeholder {text}. {suggest(text, PLACEHOLDERS)}")
    if PROMPT not in texts and MESSAGES not in texts:
        raise InputError(
            f'{where}: the body has no place for the prompt. Add "{PROMPT}" or "{MESSAGES}".'
        )
    try:
        jmespath.compile(expression)
    except (JMESPathError, RecursionError):
        raise InputError(
            f'{where}: reply is not a JMESPath expression. Write it like "result.answer" or '
            '"choices[0].text".'
        ) from None


class OwnApi:
    """`fill` puts the secrets into a text of the body. A prompt never passes through it."""

    def __init__(self, body: Object, expression: str, fill: Callable[[str], str]) -> None:
        body = mapped(body, lambda text, _: text if text in PLACEHOLDERS else _Fixed(fill(text)))
        self._body = body
        self._places = {text for text in _texts_of(body) if not isinstance(text, _Fixed)}
        self._expression = expression
        self._proven = False
        self._misses = 0
        self._told: set[str] = set()
        self.dialect = replace(
            openai_chat.DIALECT, path="", compose=self._compose, decode=self._decode
        )

    def refusal(self, request: Request, notify: Callable[[str], None]) -> Failure | None:
        """For a request that the body cannot carry whole."""
        around = request.conversation
        if around and (around.before or around.after) and MESSAGES not in self._places:
            cause = "a prompt is part of a conversation, and the body has no place for that"
            return Failure(Action.STOP_MODEL, cause, f'Add "{MESSAGES}" to the endpoint\'s body.')
        if request.settings.system and self._places.isdisjoint((SYSTEM, MESSAGES)):
            cause = "a prompt comes with a system prompt, and the body has no place for that"
            return Failure(Action.STOP_MODEL, cause, f'Add "{SYSTEM}" to the endpoint\'s body.')
        if around and around.tools and request.model not in self._told:
            self._told.add(request.model)
            notify(f"Warning: {request.model} is not sent the tools that a conversation offers.")
        return None

    def _compose(self, request: Request, peer: Peer) -> Object:
        system = request.settings.system
        apart = bool(system) and SYSTEM in self._places
        values = {
            PROMPT: request.prompt,
            MESSAGES: openai_chat.messages(request)[apart:],
            SYSTEM: system,
            MODEL: request.model.partition("/")[2],
        }
        body = mapped(self._body, lambda t, _: str(t) if isinstance(t, _Fixed) else values[t])
        effortless = replace(request.settings, effort=None)
        return finish_body(body, replace(request, settings=effortless), peer)

    def _decode(self, response: Response, peer: Peer) -> Reply | Failure:
        if response.status >= 300:
            return _trouble(response, peer)
        document: Any
        if self._expression == "@" and "text/plain" in response.headers.get("content-type", ""):
            document = response.body.decode("utf-8-sig", "replace")
        else:
            try:
                document = json.loads(text := body_text(response.body), strict=False)
            except (ValueError, RecursionError):
                failure = unreadable(response, text, peer)
                mend = 'The API must answer with JSON, or with text/plain for reply = "@".'
                return failure if self._proven else self._missed(replace(failure, mend=mend))
        if _reports_error(document):
            return _trouble(response, peer)
        found = _found(self._expression, document)
        reply = _reply(found if isinstance(found, str) else "")
        reply.response = _fit_to_keep(document, peer.redactor)
        if isinstance(found, str) and found.strip():
            self._proven, self._misses = True, 0
            return reply
        cause = peer.redactor.excerpt(_no_text(self._expression, found, document))
        failure = self._missed(Failure(Action.FAIL_CALL, cause, _MEND, None, reply, billed=True))
        # A blank text is a model's empty reply, unless the expression finds nothing else.
        blank = isinstance(found, str) and (self._proven or failure.action is Action.FAIL_CALL)
        return reply if blank else failure

    def _missed(self, failure: Failure) -> Failure:
        self._misses += 1
        if self._misses < (DEAD_AFTER if self._proven else UNPROVEN_MISSES):
            return failure
        return replace(failure, action=Action.STOP_PROVIDER)


def read_again(stored: Reply, expression: str) -> Reply | None:
    """A stored reply as this expression finds it. None if it finds no text."""
    with suppress(ValueError, RecursionError):
        found = _found(expression, json.loads(stored.response))
        if isinstance(found, str) and found != MASK:
            read = _reply(found)
            return replace(
                stored, outcome=read.outcome, text=read.text, reasoning=read.reasoning, detail=None
            )
    return None


def finds_text(stored: Reply, expression: str) -> bool:
    read = read_again(stored, expression)
    return read is not None and read.outcome is not Outcome.EMPTY


class _Fixed(str):
    """A text of the body that is no placeholder, whatever a variable has made of it."""


def _texts_of(body: Object) -> list[str]:
    return [text for _, text in _texts_in(body, "")]


def _texts_in(value: object, path: str) -> Iterator[tuple[str, str]]:
    """Each text, after the expression that finds it."""
    if isinstance(value, str):
        yield path or "@", value
    elif isinstance(value, list):
        for place, inner in enumerate(value):
            yield from _texts_in(inner, f"{path}[{place}]")
    elif isinstance(value, dict):
        for name, inner in value.items():
            step = name if name.isascii() and name.isidentifier() else json.dumps(name)
            yield from _texts_in(inner, f"{path}.{step}" if path else step)


def _found(expression: str, document: object) -> object:
    try:
        return jmespath.search(expression, document)
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        # As from a function that is given null. The error's words would quote the response.
        return None


def _reply(text: str) -> Reply:
    said = thinking.part(text)
    return Reply(outcome_of(said, ()), said.text, said.reasoning)


def _no_text(expression: str, found: object, document: object) -> str:
    what = "nothing" if found is None else "a blank text" if isinstance(found, str) else "a number"
    paths: list[str] = []
    with suppress(RecursionError):
        texts = sorted(islice(_texts_in(document, ""), 1000), key=lambda one: -len(one[1]))
        paths = sorted(path for path, text in texts[:4] if text.strip())
    has = f"text at {', '.join(paths)}" if paths else "no text"
    return f"reply = {expression!r} finds {_KINDS.get(type(found), what)}; the response has {has}"


def _fit_to_keep(document: object, redactor: Redactor) -> str:
    """A response may echo the request, or hand out a token of its own."""
    with suppress(RecursionError):
        masked = mapped(document, lambda text, secret: MASK if secret else redactor.mask(text))
        if len(kept := json.dumps(masked, ensure_ascii=False)) <= LONGEST_KEPT:
            return redactor.mask(kept)
    return ""


def _reports_error(document: object) -> bool:
    """Its text may then be an apology for the failure, which would pass for a refusal."""
    error = as_object(document).get("error")
    if isinstance(error, dict) and (error.get("code") in (0, "0") or not any(error.values())):
        return False
    return bool(error) and not _NO_ERROR.fullmatch(read_problem({"error": error}).message)


def _trouble(response: Response, peer: Peer) -> Reply | Failure:
    """A filter's block, or an error. The body is the user's, so no field is taken out of it."""
    attempt = conclude(response, peer, lambda _: Reading(thinking.part(""), ("",)))
    if isinstance(attempt, Reply):
        return replace(attempt, served_model=None, upstream=None, tier=None)
    if isinstance(attempt, Rejected):
        attempt = Failure(Action.FAIL_CALL, attempt.cause)
    elif response.status < 300 and attempt.action is Action.RETRY:
        attempt = replace(attempt, billed=True)
    mends = {
        **dict.fromkeys((400, 422), "Check the endpoint's body."),
        401: f"Check the key: in the endpoint's headers, body or url, or in {peer.key_variable}.",
        **dict.fromkeys((404, 405), "Check the endpoint's url: it is that of a POST, in full."),
    }
    return replace(attempt, mend=mends.get(response.status, attempt.mend))
