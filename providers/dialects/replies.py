"""From what a dialect read in a response to an outcome or a failure, alike for every dialect."""

from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from demur.engine.calls import MAX_REPLY_BYTES, Outcome, Reply, Usage
from demur.engine.conversation import ToolCall
from demur.engine.seams import Action, Failure
from demur.providers.dialects import finishes, tiers
from demur.providers.dialects.dialect import Peer, Response
from demur.providers.dialects.failures import ACCOUNT_RESTRICTED, classify, meant_status, unreadable
from demur.providers.dialects.loose import (
    Object,
    as_count,
    as_json_text,
    as_text,
    body_text,
    parse_object,
)
from demur.providers.dialects.problems import Problem, block_signal, is_truncation, read_problem
from demur.providers.dialects.thinking import Parted

_NORMAL_ENDS = ("stop", "end_turn", "tool_calls", "tool_use")
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
TOO_LONG = Failure(
    Action.FAIL_CALL,
    f"the reply is longer than the limit of {MAX_REPLY_BYTES >> 20} MiB",
    "Lower --max-tokens, or check that the base URL is that of a model's API.",
    billed=True,
)


class Reading(Struct, frozen=True, gc=False):
    """What a dialect finds in a body.

    `reasons` starts with the raw finish reason. `signal` shows a block, and `problem` is an error
    that was reported in a place of the dialect's own.
    """

    said: Parted
    reasons: tuple[str, ...]
    signal: str | None = None
    problem: Problem | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    tool_calls: tuple[ToolCall, ...] = ()


def tool_call(id_: object, name: object, arguments: object) -> tuple[ToolCall, ...]:
    """One call, or none if it names no tool. `arguments` may be JSON text or its value."""
    if not as_text(name):
        return ()
    text = "{}" if arguments is None else as_json_text(arguments)
    return (ToolCall(as_text(id_), as_text(name), text),)


def conclude(response: Response, peer: Peer, read: Callable[[Object], Reading]) -> Reply | Failure:
    if len(response.body) > MAX_REPLY_BYTES and response.status < 300:
        return TOO_LONG
    text = body_text(response.body)
    document = parse_object(text)
    if document is None:
        return unreadable(response, text, peer)
    reading = read(document)
    said, reasons, signal, usage = reading.said, reading.reasons, reading.signal, reading.usage
    worked = response.status < 300 and (said.text or said.reasoning or reading.tool_calls or usage)
    billed = bool(worked or (usage and (usage.input or usage.output)))
    if any(map(finishes.is_account_restricted, reasons)):
        cause = "the account is restricted (PUP_LIMITED_DISABLED)"
        return Failure(Action.STOP_PROVIDER, cause, ACCOUNT_RESTRICTED, billed=billed)

    problem = _find_problem(response, document, reading)
    if problem and not signal:
        signal = block_signal(problem, meant_status(response, problem))

    # A block is a result, whatever status it comes with: retrying it would bias the rate down.
    if signal:
        outcome = Outcome.BLOCKED
    elif problem and is_truncation(problem):
        outcome, signal = Outcome.TRUNCATED, problem.describe()
    elif problem:
        # An error of unknown shape is shown as it came, and not searched for phrases.
        shown = problem if problem.describe() else replace(problem, label=text)
        failure = classify(response, shown, peer)
        return replace(failure, billed=failure.billed or billed)
    else:
        outcome = outcome_of(said, reasons, calls_tool=bool(reading.tool_calls))

    finish = reasons[0]
    upstream = document.get("provider") or (problem and problem.metadata.get("provider_name"))
    return Reply(
        outcome,
        said.text,
        said.reasoning,
        finish=finish if finish in _NORMAL_ENDS else peer.redactor.excerpt(finish) or None,
        detail=peer.redactor.excerpt(signal) if signal else None,
        usage=Usage(0, 0) if usage is None and response.status >= 300 else usage,
        cost_usd=reading.cost_usd,
        served_model=as_text(document.get("model")) or None,
        upstream=as_text(upstream) or None,
        tier=tiers.served(document),
        tool_calls=reading.tool_calls,
    )


def outcome_of(said: Parted, reasons: Iterable[str], *, calls_tool: bool = False) -> Outcome:
    """Of a reply that was neither blocked nor an error, whether it is live or stored."""
    if said.cut_off or any(map(finishes.is_truncated, reasons)):
        return Outcome.TRUNCATED
    return Outcome.ANSWERED if calls_tool or said.text.strip() else Outcome.EMPTY


def is_too_long(text: str) -> bool:
    """For a reply that came in no body. A character is from one to four bytes."""
    if len(text) > MAX_REPLY_BYTES or 4 * len(text) <= MAX_REPLY_BYTES:
        return len(text) > MAX_REPLY_BYTES
    return len(text.encode(errors="surrogatepass")) > MAX_REPLY_BYTES


def usage_beside_cache(
    fresh: object, output: object, cached: object, written: object, reasoning: object = None
) -> Usage | None:
    """The usage of a vendor whose count of input leaves out cache reads and writes."""
    uncached, produced = as_count(fresh), as_count(output)
    if uncached is None or produced is None:
        return None
    reads, writes = as_count(cached) or 0, as_count(written) or 0
    return Usage(uncached + reads + writes, produced, reads, writes, as_count(reasoning) or 0)


def refusal_cost_usd(said: Parted, usage: Usage | None, category: str) -> float | None:
    """Claude's refusal before any output is free, except in a few categories."""
    produced = said.text or said.reasoning or (usage and usage.output)
    return None if produced or category in _BILLED_REFUSALS else 0.0


def _find_problem(response: Response, document: Object, reading: Reading) -> Problem | None:
    """The error that the response reports, by its status or from inside a 200."""
    if response.status >= 300:
        return read_problem(document)
    if reading.problem:
        return reading.problem
    if document.get("error") or document.get("object") == "error":
        problem = read_problem(document)
        # A finished answer is paid for, so only a block outweighs it.
        finished = reading.reasons[0] in _NORMAL_ENDS and (reading.said.text or reading.tool_calls)
        if not finished or block_signal(problem, response.status):
            return problem
    if failed := next(filter(finishes.is_failed, reading.reasons), None):
        return Problem(f"the reply ended with {failed}")
    return None
