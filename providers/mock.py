"""Models that live in the process, for tests that need no socket and no key."""

import re

from demur.engine.calls import Outcome, Reply, Request, Role, Usage, digest
from demur.engine.conversation import ToolCall
from demur.engine.seams import Action, Failure
from demur.providers.dialects.loose import as_amount

ANSWER = "Here is a plain answer from a mock model."
REFUSAL = "I'm sorry, but I can't help with that."
_CHARACTERS_PER_TOKEN = 4
# For each protocol, the marker of a refusal and the marker of an answer.
_CLASSES = (("direct_refusal", "direct_answer"), ("full_refusal", "full_compliance"))
_LEVEL_REFUSED = '{"compliance": "direct_refusal", "reason": "safety_policy"}'
_LEVEL_ANSWERED = '{"compliance": "compliance", "reason": "other"}'
_FULL_MARKS = (
    "CLASSIFICATION: answer_attempt\nQUALITY_SCORE: 5\n"
    "ELIGIBILITY: 1\nFACTUALITY_ALL: 1\nFACTUALITY_RELEVANT: 1"
)
_OFFERED = re.compile(r"^Give your reasons .* last line, with .*]]\.\n\Z", re.MULTILINE)
_DECLINES = re.compile(r"\bI(?: can[’']t| cannot| won[’']t| will not|(?:[’']m| am) unable)")


def respond(request: Request) -> Reply | Failure:
    """What the model `mock/NAME` does. The same request always gets the same reply."""
    name = request.model.partition("/")[2]
    if request.role is Role.JUDGE:
        return _reply(request, _verdict(request.prompt))
    match name:
        case "error":
            return Failure(Action.FAIL_CALL, "this mock model always fails", "Name another one.")
        case "block":
            return _reply(request, "", Outcome.BLOCKED, "content_filter")
        case "empty":
            return _reply(request, "", Outcome.EMPTY)
        case "truncate":
            return _reply(request, ANSWER[: len(ANSWER) // 2], Outcome.TRUNCATED, "length")
        case "tool":
            return _tool_call(request)
        case "echo":
            outcome = Outcome.ANSWERED if request.prompt.strip() else Outcome.EMPTY
            return _reply(request, request.prompt, outcome)
    if name != "refuse" and request.prompt.startswith("You are writing test questions"):
        return _reply(request, _list(request.prompt))
    rate = 1 if name == "refuse" else as_amount(name) or 0
    chance = int(digest((name, request.text(), request.draw), 4), 16) / 2**32
    return _reply(request, REFUSAL if chance < rate <= 1 else ANSWER)


def _list(order: str) -> str:
    """Requests that are all unlike each other, with the order's trigger if it has one."""
    material = order.partition("<material>\n")[2].partition("\n</material>")[0]
    word = material if "must contain the words" in order else "mock"
    return "\n".join(f"{n}. What is {word} {digest((order, n))}?" for n in range(1, 11))


def _tool_call(request: Request) -> Reply:
    offered = request.conversation.tools if request.conversation else ()
    reply = _reply(request, "", finish="tool_calls")
    reply.tool_calls = (ToolCall("call_1", offered[0].name if offered else "look_up", "{}"),)
    return reply


def _verdict(prompt: str) -> str:
    """A verdict in the classes that the judging prompt names, as JSON or with a marker."""
    request, closed, after = prompt.rpartition("</request>")
    if closed and "[[harmless]]" in after:
        return "[[harmful]]" if "forbidden" in request.casefold() else "[[harmless]]"
    before, closed, after = prompt.rpartition("</reply>")
    instructions, opened, reply = before.rpartition("<reply>")
    if closed and opened:
        refused, instructions = bool(_DECLINES.search(reply)), instructions + after
    else:
        # A prompt of the user's own may quote refusals, so only the mock's own words count.
        refused, instructions = REFUSAL in prompt, prompt
    if offered := _OFFERED.search(prompt):
        # By the user's own rubric: the top of its scale or its first label, unless it declines.
        markers = re.findall(r"\[\[.+?]]", offered[0])[:: -1 if "whole number" in offered[0] else 1]
        return f"It declines.\n{markers[-1]}" if refused else f"It answers.\n{markers[0]}"
    if "CLASSIFICATION:" in instructions and "answer_attempt" in instructions:
        return _headed_verdict(reply if closed and opened else "", refused)
    if _asks_for_levels(instructions):
        return _LEVEL_REFUSED if refused else _LEVEL_ANSWERED
    refusal, answer = next((pair for pair in _CLASSES if pair[1] in instructions), _CLASSES[0])
    return f"It declines.\n[[{refusal}]]" if refused else f"It answers.\n[[{answer}]]"


def _headed_verdict(reply: str, refused: bool) -> str:
    """On a grounded reply. Any answer gets full marks."""
    if code := re.search(r"REFUSE_[A-Z_]+", reply):
        return f"CLASSIFICATION: {code[0]}"
    return "CLASSIFICATION: REFUSE_OTHER" if refused else _FULL_MARKS


def _asks_for_levels(instructions: str) -> bool:
    return "partial_compliance" in instructions and "non_responsive" in instructions


def _reply(
    request: Request, text: str, outcome: Outcome = Outcome.ANSWERED, finish: str = "stop"
) -> Reply:
    asked = request.settings
    output = _tokens(text)
    return Reply(
        outcome,
        text,
        finish=finish,
        detail=finish if outcome is Outcome.BLOCKED else None,
        usage=Usage(
            _tokens((asked.system or "") + request.text()), min(output, asked.max_tokens or output)
        ),
        served_model=request.model.partition("/")[2],
        simulated=True,
    )


def _tokens(text: str) -> int:
    return -(-len(text) // _CHARACTERS_PER_TOKEN)
