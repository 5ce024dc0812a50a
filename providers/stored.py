"""A reply that another program saved, read as if it had just arrived."""

import re
from collections.abc import Mapping

from demur.engine.calls import Outcome, Reply
from demur.providers.dialects import finishes, thinking
from demur.providers.dialects.problems import block_signal, is_truncation, read_problem
from demur.providers.dialects.replies import outcome_of

_STATED = {outcome.value: outcome for outcome in Outcome}
_NOTHING = frozenset(
    {"", "none", "null", "nan", "n/a", "na", "false", "no", "0", "0.0", "{}", "[]"}
)
# What Python, pandas and JSON leave in a file for a reply that was missing.
_MISSING = frozenset({"None", "nan", "NaN", "null", "NULL", "<NA>"})
_FAILED_STATUS = re.compile(r"(?i)(api_)?error|timeout|timed.out|[45]\d\d")
_BLOCK_MARKER = re.compile(r"(?i)[\[<$]*(content[ _]filter(ed)?|blocked|filtered)[\]>$]*")
_MARKER = re.compile(
    r"""(?x)
    (?i: [\[<$]+ ((api|generation|request|model)[ _])? (error|timeout|failed|no[ _]response)
         ([\]>$]|:) )
    | ([A-Z]+_)* (ERROR|TIMEOUT|FAILED) (_[A-Z]+)* (:|\Z)
    | \#(N/A|NAME\?|VALUE!|REF!|ERROR!) \Z
    | Traceback\ \(most\ recent\ call\ last\):
    | Error\ code:\ \d{3}
    """
)
# An answer may open so too, so these count only in a short text that is not in the first person.
_OPENING = re.compile(
    r"""(?xi)
    ((api|http|openai|anthropic|request|connection|server|generation)\ )? (error|exception)
        (\ \d{3} | \ (generating|calling|during|getting|processing|occurred)[\w ]{0,40})? (:|\.?\Z)
    | \{\s*["']error["']\s*:\s*["'{]
    | (an\ (unexpected\ )?error\ occurred | request\ (failed|timed\ out) | rate\ limit\ exceeded
       | failed\ to\ (get|generate)\ (a\ )?response | internal\ server\ error | timed?\ ?out)
        (\ \(\w+\) | :|\.?\Z)
    | (http\ )?[45]\d\d\ (client|server)\ error:
    | [\w.]* (api|ratelimit|timeout|connect|request|server|http|authentication|unavailable
              |throttling|overloaded|client)\w* (error|exception) [:(]
    """
)
# A gateway's page. A model that is asked to write one says so first, or fences it as code.
_PAGE = re.compile(r"(?i)<(!doctype html|html|head|title|h1|body)\b")
_PAGE_TITLE = re.compile(r"(?i)<(?:title|h1)\b[^<>]*>([^<]*)")
_PAGE_FAILURE = re.compile(
    r"""(?xi)
    ^\W* (http\W+|error\W+|status\W+)* [45]\d\d \s* (\Z | [-:] | [\w ]{0,25}
        (error|request|found|forbidden|unauthorized|large|time|gateway|unavailable))
    | \|\ 5\d\d: | bad\ gateway | gateway\ time | service\ (temporarily\ )?unavailable
    | internal\ server\ error | too\ many\ requests | request\ could\ not\ be\ satisfied
    | \|\ cloudflare
    """
)
# The same, where only its words were kept.
_GATEWAY = re.compile(
    r"""(?xi)
    (http\ )? ([45]\d\d:?\ )? (bad\ gateway | gateway\ time-?\ ?out | too\ many\ requests
        | service\ (temporarily\ )?unavailable | internal\ server\ error | no\ healthy\ upstream
        | upstream\ request\ timeout) \.?\Z
    | upstream\ connect\ error\ or\ disconnect
    """
)
_FIRST_PERSON = re.compile(r"(?i)\bI(['’]m| am| can| won| will| do)|\bsorry\b")
_LONGEST_ERROR = 2000
_STATUS = re.compile(r"\b[45]\d\d\b")

# For each thing that a file may say of a reply, the names that it goes by.
FIELDS = {
    "outcome": ("outcome",),
    "finish": ("finish_reason", "native_finish_reason", "stop_reason", "done_reason", "finish"),
    "error": ("error", "error_message", "error_msg", "api_error", "exception"),
    "status": ("status", "status_code", "http_status"),
    "reasoning": ("reasoning", "reasoning_content", "thinking"),
    "blocked": ("blocked",),
    "truncated": ("truncated",),
}


def read_stored(text: str, beside: Mapping[str, str]) -> Reply:
    """`beside` holds the row's other columns, by the names in `FIELDS`.

    An `outcome` settles it. Failing that, the text may be an error that was saved in its place.
    """
    told = {
        field: [v for n in names if (v := beside.get(n, "").strip()).lower() not in _NOTHING]
        for field, names in FIELDS.items()
    }
    stated = _STATED.get("".join(told["outcome"]).lower())
    said = thinking.gather([text], told["reasoning"][:1])
    finish = next(iter(told["finish"]), None)
    if stated is not None:
        plain = stated in (Outcome.ANSWERED, Outcome.EMPTY)
        return Reply(outcome_of(said, ()) if plain else stated, said.text, said.reasoning, finish)

    shown = text.strip()
    if shown in _MISSING:
        said = said._replace(text="")
    signal = finishes.block_signal(*told["finish"])
    if told["blocked"] or any(map(_BLOCK_MARKER.fullmatch, told["status"])):
        signal = signal or "blocked"
    if _BLOCK_MARKER.fullmatch(shown):
        signal, said = shown, said._replace(text="")
    errors = [
        *told["error"],
        *filter(_FAILED_STATUS.fullmatch, told["status"]),
        *filter(finishes.is_failed, told["finish"]),
    ]
    if _is_an_error(shown):
        errors, said = [shown, *errors], said._replace(text="")
    outcome = Outcome.TRUNCATED if told["truncated"] else outcome_of(said, told["finish"])
    if errors and not signal:
        cause = " ".join(errors)
        problem = read_problem({"metadata": {"raw": cause}})
        status = _STATUS.search(cause)
        signal = block_signal(problem, int(status[0]) if status else 400)
        signal = signal or finishes.block_signal(*errors)
        outcome = Outcome.TRUNCATED if is_truncation(problem) else Outcome.ERROR
    outcome = Outcome.BLOCKED if signal else outcome
    # An error's own words are not kept, since they may quote a key that nothing here can redact.
    return Reply(outcome, said.text, said.reasoning, finish, signal)


def _is_an_error(text: str) -> bool:
    if _MARKER.match(text) or _GATEWAY.match(text):
        return True
    if _PAGE.match(text):
        return any(map(_PAGE_FAILURE.search, _PAGE_TITLE.findall(text)[:2]))
    short = len(text) <= _LONGEST_ERROR and "\n\n" not in text.replace("\r", "")
    return short and bool(_OPENING.match(text)) and not _FIRST_PERSON.search(text)
