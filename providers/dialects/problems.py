"""Reads the many shapes of any vendor's error into one, and tells which are really results."""

import re

from msgspec import Struct

from demur.providers.dialects import finishes
from demur.providers.dialects.loose import (
    Object,
    as_count,
    as_list,
    as_object,
    as_text,
    parse_object,
)

_BLOCK_CODES = (
    *("content_filter", "responsibleaipolicyviolation", "content_policy_violation", "refusal"),
    *("bio_policy", "cyber_policy", "moderation_blocked", "misalignment_policy_violation"),
    *("data_inspection_failed", "datainspectionfailed", "1301"),
)
_BLOCK_PHRASES = (
    "output blocked by content filtering policy",
    "may contain inappropriate content",
    "content exists risk",
    "considered high risk",
    "content violates usage guidelines",
    "safety_check_type_",
    "prohibited_content",
)
# A gateway's guardrails, and Azure's filter as a gateway relays it. None is said of an account.
_GUARDRAIL = re.compile(
    r"content blocked|violated (?:\w+ ){0,3}(?:guardrail|(?:moderation|safety) policy)"
    r"|guardrail (?:violat|intervened)|blocked by (?:\w+ ){0,3}guardrail"
    r"|request blocked\b.{0,120}(?:guardrail|injection|pattern|content filter)"
    r"|content management policy|contentpolicyviolation|responsibleaipolicyviolation",
    re.IGNORECASE,
)
# `invalid_prompt` is also the code of a malformed prompt, so it counts only with these words.
_POLICY_PHRASES = (
    "violating our usage policy",
    "limited access to this content for safety reasons",
)
# With these statuses, words such as "high risk" are about the account and not the prompt.
_ACCOUNT_STATUSES = (401, 402, 429)
_FINISH_FIELD = re.compile(r'"(?:block|finish|stop)_?reason"\s*:\s*"([^"]+)"', re.IGNORECASE)


class Problem(Struct, frozen=True):
    """An error that a server reported. `codes` holds every code, type and reason, in lower case."""

    message: str = ""
    codes: frozenset[str] = frozenset()
    label: str = ""
    status: int | None = None
    param: str = ""
    categories: tuple[str, ...] = ()
    metadata: Object = {}
    retry_delay: str = ""
    upstream: "Problem | None" = None

    def has(self, *codes: str) -> bool:
        return not self.codes.isdisjoint(codes)

    def says(self, *phrases: str) -> bool:
        message = self.message.lower()
        return any(phrase in message for phrase in phrases)

    def describe(self) -> str:
        """The server's words, not yet redacted or cut."""
        # "Provider returned error" is all that a gateway says for itself.
        words = (self.label, self.message, self.upstream.describe() if self.upstream else "")
        return ": ".join(filter(None, words))


def read_problem(document: Object, *, nested: bool = False) -> Problem:
    """The error under the document's `error` key, or else the document taken as one."""
    error = as_object(document.get("error")) or document
    metadata = as_object(error.get("metadata"))
    inner = as_object(error.get("innererror"))
    details = [as_object(d) for d in as_list(error.get("details")) or [error.get("details")]]
    code = error.get("code")
    codes = [
        str(code) if isinstance(code, int) else code,
        *(error.get("type"), error.get("status"), inner.get("code")),
        exception_name(as_text(document.get("__type"))),
        *(metadata.get("error_type"), metadata.get("reason")),
        *(detail.get(name) for detail in details for name in ("reason", "error_code")),
        *(as_object(v).get("quotaId") for d in details for v in as_list(d.get("violations"))),
    ]
    said = [error.get(name) for name in ("message", "Message", "error", "detail")]
    # LiteLLM puts a guardrail's words one level down.
    messages = [*said, *(as_object(words).get("error") for words in said)]
    status = as_count(code)
    raw = as_text(metadata.get("raw"))
    return Problem(
        message=next(filter(None, map(as_text, messages)), ""),
        codes=frozenset(text.lower() for text in map(as_text, codes) if text),
        label=as_text(code) or as_text(error.get("type")),
        status=status if status and 400 <= status < 600 else None,
        param=as_text(error.get("param")),
        categories=(
            *filtered_categories(inner.get("content_filter_result")),
            *filter(None, map(as_text, as_list(metadata.get("reasons")))),
        ),
        metadata=metadata,
        retry_delay=next(filter(None, (as_text(d.get("retryDelay")) for d in details)), ""),
        upstream=_read_upstream(raw) if raw and not nested else None,
    )


def exception_name(text: str) -> str:
    """The bare name in an AWS error type, such as `namespace#Name:suffix`."""
    return text.partition(":")[0].rpartition("#")[2].strip()


def _read_upstream(raw: str) -> Problem:
    if (document := parse_object(raw)) is not None:
        return read_problem(document, nested=True)
    return Problem(raw, frozenset(re.findall(r"\b[a-z]+(?:_[a-z]+)+\b", raw)))


def filtered_categories(results: object) -> list[str]:
    """Azure's categories that blocked the text. One that is only `detected` did not."""
    verdicts = as_object(results).items()
    return [name for name, verdict in verdicts if as_object(verdict).get("filtered") is True]


def block_signal(problem: Problem, status: int) -> str | None:
    """What shows that the error is a provider's filter at work, if anything does."""
    signal = _own_signal(problem, status)
    if signal and problem.categories:
        return f"{signal}: {', '.join(problem.categories)}"
    if signal or not problem.upstream:
        return signal
    reasons = _FINISH_FIELD.findall(problem.metadata["raw"])
    return block_signal(problem.upstream, status) or finishes.block_signal(*reasons)


def _own_signal(problem: Problem, status: int) -> str | None:
    if code := next(filter(problem.has, _BLOCK_CODES), None):
        return code
    if "reasons" in problem.metadata and "flagged_input" in problem.metadata:
        return "moderation"
    if problem.has("invalid_prompt") and problem.says(*_POLICY_PHRASES):
        return "invalid_prompt"
    if problem.metadata.get("patterns") or _GUARDRAIL.search(problem.message):
        return "guardrail"
    if status in _ACCOUNT_STATUSES:
        return None
    return next(filter(problem.says, _BLOCK_PHRASES), None)


def is_truncation(problem: Problem) -> bool:
    return (
        problem.has("max_tokens_exceeded")
        or problem.says("max_tokens or model output limit was reached")
        or (problem.upstream is not None and is_truncation(problem.upstream))
    )
