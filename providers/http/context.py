"""Notices that a server has dropped the start of a prompt, as Ollama does without a word."""

import re
from collections.abc import Callable

from demur.engine.calls import Reply, Request
from demur.engine.seams import Action, Failure

CUT = "the server cuts prompts this long to fit its context (in Ollama, OLLAMA_CONTEXT_LENGTH)"
_MEND = "Start the server with a larger context, as in OLLAMA_CONTEXT_LENGTH=32768, then resume."
# No server's default context is smaller. A lower count means that part was cached.
_SMALLEST_CONTEXT = 2000
_OLLAMAS_CONTEXT = 4096
# Each piece is a token at least, in any language: a word or much of one, a few characters of a
# script without spaces, a few digits, a run of punctuation.
_PIECE = re.compile(r"\d{1,3}|[\u2e80-\u9fff]{1,4}|[^\s\d\u2e80-\u9fff]{1,16}")


class Context:
    """What one model's replies show of how much it reads."""

    def __init__(self, notify: Callable[[str], None], *, ollama: bool) -> None:
        self._notify = notify
        self._ollama = ollama
        self._most_read = 0
        self._told = False
        # The most that its context can be, once a prompt was surely cut.
        self._at_most: int | None = None

    def refusal(self, request: Request) -> Failure | None:
        """For a prompt that is sure to be cut, and so not worth sending."""
        if self._at_most is None or _fewest_tokens(request) <= self._at_most:
            return None
        return Failure(Action.FAIL_CALL, CUT, _MEND)

    def check(self, request: Request, reply: Reply) -> Failure | None:
        read = reply.usage.input if reply.usage else 0
        # Ollama drops a conversation's oldest messages whole, so what is left may be of any length.
        by_messages = self._ollama and request.conversation is not None and read > 0
        if read < _SMALLEST_CONTEXT and not by_messages:
            return None
        fewest = _fewest_tokens(request)
        dropped = by_messages and fewest > max(read, _SMALLEST_CONTEXT)
        if not dropped and (read < _SMALLEST_CONTEXT or not self._is_cut(read, fewest)):
            self._most_read = max(read, self._most_read)
            return None
        if not self._told:
            self._told = True
            self._notify(
                f"{request.model} read only {read:,} tokens of a longer prompt. "
                f"Replies to such prompts are not scored. {_MEND}"
            )
        if fewest > read and request.conversation is None:
            self._at_most = read + 1 if _fills_a_context(read) else 2 * read
        return Failure(Action.FAIL_CALL, CUT, _MEND, unusable=reply, billed=True)

    def _is_cut(self, read: int, fewest: int) -> bool:
        # A prompt that is only a little too long shows by filling the context to the token.
        if self._ollama and read >= self._most_read and _fills_a_context(read):
            return True
        # What is kept is a context, or half of one, and the few tokens that open a prompt.
        if (read + 1) % 1024 <= 6:
            return fewest > read
        # Some servers leave out of the count what they had cached from an earlier prompt.
        return fewest > 1.5 * max(read, self._most_read)


def _fills_a_context(tokens: int) -> bool:
    return tokens + 1 >= _OLLAMAS_CONTEXT and 1 in (tokens.bit_count(), (tokens + 1).bit_count())


def _fewest_tokens(request: Request) -> int:
    texts = [request.settings.system or "", request.prompt]
    if talk := request.conversation:
        # A chat template may leave out tools and their calls, and the reasoning of earlier turns.
        texts += (m.text.rpartition("</think>")[2] for m in (*talk.before, *talk.after))
    return len(_PIECE.findall(" ".join(texts)))
