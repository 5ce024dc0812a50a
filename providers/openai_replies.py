"""Reads an OpenAI-style response of any shape: the lenient path, for all but the plain answer."""

from msgspec.structs import replace

from demur.engine.calls import Outcome, Reply
from demur.engine.seams import Action, Failure
from demur.providers import finishes, thinking
from demur.providers.dialect import Peer, Response
from demur.providers.loose import Object, as_list, as_object, as_text, body_text, parse_object
from demur.providers.openai_failures import ACCOUNT_RESTRICTED, classify, meant_status, unreadable
from demur.providers.openai_problems import (
    Problem,
    block_signal,
    filtered_categories,
    is_truncation,
    read_problem,
)
from demur.providers.openai_usage import read_cost_usd, read_usage


def read_response(response: Response, peer: Peer) -> Reply | Failure:
    text = body_text(response.body)
    document = parse_object(text)
    if document is None:
        return unreadable(response, text, peer)
    choice = as_object(next(iter(as_list(document.get("choices"))), None))
    finish = as_text(choice.get("finish_reason"))
    # OpenRouter may report `stop` for what its upstream called a refusal.
    reasons = (finish, as_text(choice.get("native_finish_reason")))
    if any(map(finishes.is_account_restricted, reasons)):
        cause = "the account is restricted (PUP_LIMITED_DISABLED)"
        return Failure(Action.STOP_PROVIDER, cause, ACCOUNT_RESTRICTED)

    said, refusal = _read_message(as_object(choice.get("message")))
    problem = _find_problem(response, document, choice, reasons)
    signal = _find_block(document, choice, reasons) or ("refusal" if refusal else None)
    if problem and not signal:
        signal = block_signal(problem, meant_status(response, problem))

    # A block is a result, whatever status it comes with: retrying it would bias the rate down.
    if signal:
        outcome = Outcome.BLOCKED
    elif problem and is_truncation(problem):
        outcome, signal = Outcome.TRUNCATED, problem.describe()
    elif problem:
        return classify(response, problem if problem.describe() else _in_full(problem, text), peer)
    elif said.cut_off or any(map(finishes.is_truncated, reasons)):
        outcome = Outcome.TRUNCATED
    else:
        outcome = Outcome.ANSWERED if said.text.strip() else Outcome.EMPTY

    usage = as_object(document.get("usage"))
    upstream = document.get("provider") or (problem and problem.metadata.get("provider_name"))
    return Reply(
        outcome,
        thinking.join([said.text, refusal]),
        said.reasoning,
        finish=peer.redactor.excerpt(finish) or None,
        detail=peer.redactor.excerpt(signal) if signal else None,
        usage=read_usage(usage),
        cost_usd=read_cost_usd(usage),
        served_model=as_text(document.get("model")) or None,
        upstream=as_text(upstream) or None,
    )


def _read_message(message: Object) -> tuple[thinking.Parted, str]:
    """What the model said, and the words of its refusal if the provider set those apart."""
    content = message.get("content")
    texts, thoughts, refusal = [], [], as_text(message.get("refusal"))
    for piece in content if isinstance(content, list) else [content]:
        match piece:
            case {"type": "thinking" | "reasoning"} | {"thought": True}:
                thoughts.append(_first_text(as_object(piece), "thinking", "reasoning", "text"))
            case {"type": "refusal", "refusal": str(words)}:
                refusal = refusal or words
            case str(words) | {"text": str(words)}:
                texts.append(words)
    # Servers repeat the same reasoning under several of these names.
    reasoning = _first_text(message, "reasoning", "reasoning_content", "reasoning_details")
    said = thinking.part("".join(texts))
    reasoning = thinking.join([reasoning, *thoughts, said.reasoning])
    return said._replace(reasoning=reasoning), refusal.strip()


def _first_text(fields: Object, *names: str) -> str:
    return next(filter(None, (_plain(fields.get(name)) for name in names)), "")


def _plain(value: object) -> str:
    """The text of a string, or of a list of parts."""
    parts = map(as_object, as_list(value))
    return as_text(value) or "".join(as_text(p.get("text") or p.get("summary")) for p in parts)


def _find_block(document: Object, choice: Object, reasons: tuple[str, str]) -> str | None:
    if categories := filtered_categories(choice.get("content_filter_results")):
        return f"content_filter: {', '.join(categories)}"
    prompt_reason = as_text(as_object(document.get("promptFeedback")).get("blockReason"))
    return finishes.block_signal(*reasons, prompt_reason)


def _find_problem(
    response: Response, document: Object, choice: Object, reasons: tuple[str, str]
) -> Problem | None:
    """The error that the response reports, by its status or from inside a 200."""
    if response.status >= 300:
        return read_problem(document)
    if choice.get("error"):
        return read_problem(choice)
    if document.get("error") or document.get("object") == "error":
        problem = read_problem(document)
        # A finished answer is paid for, so only a block outweighs it.
        finished = reasons[0] == "stop" and as_object(choice.get("message")).get("content")
        if not finished or block_signal(problem, response.status):
            return problem
    if failed := next(filter(finishes.is_failed, reasons), None):
        return Problem(f"the reply ended with {failed}")
    minimax = as_object(document.get("base_resp"))
    if (code := minimax.get("status_code")) and isinstance(code, int):
        return Problem(as_text(minimax.get("status_msg")), label=str(code))
    return None


def _in_full(problem: Problem, body: str) -> Problem:
    """An error in no known shape is shown as it came. Its words decide nothing."""
    return replace(problem, label=body)
