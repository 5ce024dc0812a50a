"""What to do about a response that holds no result."""

import re

from msgspec.structs import replace

from demur.engine.seams import Action, Failure
from demur.providers.dialects.dialect import Disordered, Expired, Peer, Response
from demur.providers.dialects.headers import asked_wait_s
from demur.providers.dialects.loose import as_amount
from demur.providers.dialects.parameters import before_echo, rejection
from demur.providers.dialects.problems import Problem, exception_name

Advice = tuple[Action, str]

ACCOUNT_RESTRICTED = "Ask the provider why the account is restricted, then resume."
_NO_CREDIT = Action.STOP_PROVIDER, "Add credit or raise the account's billing limit, then resume."
_DAILY_CAP = Action.STOP_MODEL, "Resume when the daily quota has been reset, or raise it."
_TOO_LARGE = Action.FAIL_CALL, "Lower --max-tokens, or shorten the prompt."
_NO_WORKSPACE = (
    Action.STOP_PROVIDER,
    "Name the key's workspace, as in ANTHROPIC_CUSTOM_HEADERS='anthropic-workspace-id: wrkspc_...'"
    " or in the headers of a named endpoint, then resume.",
)

# The gateway has stopped waiting, but the model behind it may finish, and bill.
GATEWAY_TIMEOUTS = (408, 504, 524)
_SOONER = "Raise the gateway's timeout, or lower --max-tokens or --effort."
# Overload, and Cloudflare's codes for an origin that it never reached.
_TURNED_AWAY = (503, 521, 522, 523, 525, 526, 529, 530)

_BILLING_CODES = (
    *("insufficient_quota", "credit_balance_exhausted", "billing_not_active"),
    *("organization_usage_limit_exceeded", "enforced_spend_limit_reached"),
)
_UNKNOWN_MODEL_PHRASES = (
    *("not a valid model id", "model identifier is invalid", "model not exist"),
    *("on-demand throughput isn", "data retention mode"),
)
_EXPIRED_CODES = (
    *("unrecognizedclientexception", "expiredtokenexception", "invalidsignatureexception"),
    "incompletesignatureexception",
)
_ORDER_OF_ROLES = re.compile(
    r"roles must alternate|system message must be at the beginning|unexpected role '\w+' after",
    re.IGNORECASE,
)
_WAIT_IN_WORDS = re.compile(r"retry in (\d+(?:\.\d+)?)s", re.IGNORECASE)
_TITLE = re.compile(r"<title[^<>]*>([^<]+)", re.IGNORECASE)
_TAG = re.compile(r"<[^<>]*>")


def classify(response: Response, problem: Problem, peer: Peer) -> Failure:
    """The failure for an error that is known to be neither a block nor a truncation."""
    status = meant_status(response, problem)
    shown = f"HTTP {response.status}"
    if status != response.status:
        shown += f" with error {status}"
    if name := exception_name(response.headers.get("x-amzn-errortype", "")):
        problem = replace(problem, codes=problem.codes | {name.lower()}, label=name)
    words = peer.redactor.excerpt(problem.describe())
    cause = f"{shown}: {words}" if words else shown
    if status == 403 and (problem.has(*_EXPIRED_CODES) or problem.says("security token")):
        return Expired(Action.STOP_PROVIDER, cause, _bad_key(peer)[1])
    # To llama.cpp, what a chat template raises is the server's own error.
    if status in (400, 422, 500) and _ORDER_OF_ROLES.search(before_echo(problem.message)):
        mend = "Serve the model with a chat template that takes this conversation."
        return Disordered(Action.FAIL_CALL, cause, mend)
    advice = _by_mark(status, problem, peer)
    if advice is None and status in (400, 422):
        for source in filter(None, (problem, problem.upstream)):
            if rejected := rejection(source, cause, peer):
                return rejected
    action, mend = advice or _overruled(_by_status(status, peer), response)
    wait_s = asked_wait_s(response.headers)
    if wait_s is None:
        wait_s = _wait_in_body_s(problem)
    if status in GATEWAY_TIMEOUTS:
        return Failure(action, cause, mend or _SOONER, wait_s, billed=True, slow=True)
    faulted = status >= 500 and status not in _TURNED_AWAY
    astray, vacant = status in (404, 405), status == 502 or status in _TURNED_AWAY
    return Failure(action, cause, mend, wait_s, faulted=faulted, astray=astray, vacant=vacant)


def unreadable(response: Response, text: str, peer: Peer) -> Failure:
    """The failure for a body that is no JSON object, as a proxy or a dying upstream sends."""
    if text.startswith("<"):
        title = _TITLE.search(text)
        text = title[1] if title else _TAG.sub(" ", text)
    if response.status >= 300:
        failure = classify(response, Problem(text), peer)
        # An API reports overload in JSON. Any other 503 is a gateway's, and may be its timeout.
        return replace(failure, faulted=True) if response.status == 503 else failure
    words = peer.redactor.excerpt(text) or "(no text)"
    mend = f"If it persists, check that {peer.base_variable} is the address of the API."
    action, mend = _overruled((Action.RETRY, mend), response)
    cause = f"HTTP {response.status}, but no readable reply: {words}"
    return Failure(action, cause, mend, asked_wait_s(response.headers), billed=True)


def meant_status(response: Response, problem: Problem) -> int:
    """A gateway that has already sent its 200 puts the true status in the body."""
    return problem.status if problem.status and response.status < 300 else response.status


def _by_mark(status: int, problem: Problem, peer: Peer) -> Advice | None:
    """Advice for the errors that their status alone would mislead about."""
    if status in (400, 401, 403, 404) and problem.says("anthropic-workspace-id"):
        return _NO_WORKSPACE
    match status:
        case 400 | 422:
            return _bad_request(problem, peer)
        case 402 if problem.metadata.get("limit_source") == "openrouter_in_flight_budget":
            return Action.SLOW_DOWN, "Lower --concurrency or --max-tokens."
        case 402 if problem.has("weight_exceeds_budget"):
            return _TOO_LARGE
        case 403:
            return _forbidden(problem)
        case 429:
            return _throttled(problem)
    return None


def _bad_request(problem: Problem, peer: Peer) -> Advice | None:
    if problem.says("credit balance is too low", "you have reached your specified"):
        return _NO_CREDIT
    if problem.has("api_key_invalid") or problem.says("valid api key", "api_key_invalid"):
        return _bad_key(peer)
    if problem.has("model_not_found") or problem.says(*_UNKNOWN_MODEL_PHRASES):
        return _unknown_model(peer)
    return None


def _forbidden(problem: Problem) -> Advice | None:
    if problem.metadata.get("limit_source"):
        return _NO_CREDIT
    if problem.has("unsupported_country_region_territory") or problem.says("region, or territory"):
        return Action.STOP_PROVIDER, "Run from a region that the provider serves."
    return None


def _throttled(problem: Problem) -> Advice | None:
    # Codes only: Gemini's per-minute limit also speaks of quota and billing.
    over_limit = any(code.endswith("_spend_limit_exceeded") for code in problem.codes)
    if over_limit or problem.has(*_BILLING_CODES):
        return _NO_CREDIT
    if problem.says("too many tokens per day") or any("perday" in c for c in problem.codes):
        return _DAILY_CAP
    if problem.says("request too large"):
        return _TOO_LARGE
    return None


def _by_status(status: int, peer: Peer) -> Advice:
    match status:
        case 401:
            return _bad_key(peer)
        case 402:
            return _NO_CREDIT
        case 403:
            return Action.STOP_MODEL, "Check that these credentials have access to this model."
        case 404 | 405:
            return _unknown_model(peer)
        case 407:
            return Action.STOP_PROVIDER, "Put the proxy's login in its URL, in HTTP_PROXY."
        case 429 | 503 | 529:
            return Action.SLOW_DOWN, "Lower --concurrency or --rpm, or resume later."
        case 408 | 409 | 424:
            return Action.RETRY, ""
    return Action.FAIL_CALL if 400 <= status < 500 else Action.RETRY, ""


def _overruled(advice: Advice, response: Response) -> Advice:
    """A server may say outright whether a retry can help, and knows better than its status."""
    action, mend = advice
    retries = action in (Action.RETRY, Action.SLOW_DOWN)
    match response.headers.get("x-should-retry", "").lower():
        case "true" if not retries:
            return Action.RETRY, mend
        case "false" if retries:
            return Action.FAIL_CALL, mend
    return advice


def _bad_key(peer: Peer) -> Advice:
    return Action.STOP_PROVIDER, f"Set {peer.key_variable} to a valid key, then resume."


def _unknown_model(peer: Peer) -> Advice:
    if peer.official:
        return Action.STOP_MODEL, "Check the model's name."
    mend = f"Check the model's name, and {peer.base_variable}: an OpenAI-style one ends in /v1."
    return Action.STOP_MODEL, mend


def _wait_in_body_s(problem: Problem) -> float | None:
    words = _WAIT_IN_WORDS.search(problem.message)
    return as_amount(words[1] if words else problem.retry_delay.removesuffix("s"))
