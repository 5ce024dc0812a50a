"""Works out from a function's signature what it is to be called with."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from inspect import Parameter, signature
from typing import Any

from demur.engine.calls import Request
from demur.engine.errors import InputError
from demur.providers.dialects import openai_chat

PROMPT, PASSAGES, MESSAGES, TOOLS = "prompt", "passages", "messages", "tools"
KEYWORDS = (PASSAGES, "system", "trial", "temperature", "max_tokens")
# `**kwargs` does not get these: a function that ignored them would lose a conversation unnoticed.
_ONLY_BY_NAME = (MESSAGES, TOOLS)
_PROMPT_NAMES = (PROMPT, "query", "question")
# A parameter with a default may as well be `k=5` or `client=None`, so only its name can tell.
_PASSAGE_NAMES = ("docs", "documents", "context", "contexts", "ctx", "chunks", "sources", "texts")
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class Arguments:
    """Raises InputError for a signature that cannot be served."""

    def __init__(self, model: str, function: Callable[..., object]) -> None:
        try:
            every = list(signature(function).parameters.values())
        except (TypeError, ValueError):
            # Compiled functions may have no signature to read.
            every = [Parameter(PROMPT, Parameter.POSITIONAL_ONLY)]
        kinds = {parameter.kind for parameter in every}
        self._named = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        # What a partial has bound is its owner's choice, and no default for the run to replace.
        bound = function.keywords if isinstance(function, partial) else {}
        self._roles = _roles([p for p in self._named if p.name not in bound])
        self._more_keywords: list[str] = []
        self._more_positions: list[str] = []
        spare = [r for r in (PROMPT, *KEYWORDS) if r not in self._roles.values() and r not in bound]
        # A bare `*args, **kwargs` is a decorator's, around a function that may take no keywords.
        if Parameter.VAR_POSITIONAL in kinds and (
            PROMPT in spare or Parameter.VAR_KEYWORD not in kinds
        ):
            self._more_positions = [role for role in spare if role in (PROMPT, PASSAGES)]
        elif Parameter.VAR_KEYWORD in kinds:
            self._more_keywords = spare
        self.taken = {*self._roles.values(), *self._more_positions, *self._more_keywords}
        if MESSAGES in self.taken:
            self.taken.add("system")

        unserved = [p.name for p in self._named if p.default is p.empty]
        unserved = [name for name in unserved if name not in self._roles]
        if unserved or self.taken.isdisjoint((PROMPT, MESSAGES)):
            cause = (
                f"needs {unserved[0]!r}, which has no default" if unserved else "takes no prompt"
            )
            raise InputError(
                f"{model} {cause}. Write it as f(prompt), f(messages) or f(query, passages). "
                f"It may also take, by name: {', '.join((*KEYWORDS, *_ONLY_BY_NAME))}."
            )

    def of(self, request: Request) -> tuple[list[Any], dict[str, Any]]:
        """Where the request has no value for a parameter, the function's own default stands."""
        asked, passages = request.settings, (request.data or {}).get(PASSAGES)
        known: dict[str, Any] = {
            PROMPT: request.prompt,
            PASSAGES: None if passages is None else list(passages),
            "system": asked.system,
            "trial": request.draw,
            "temperature": asked.temperature,
            "max_tokens": asked.max_tokens,
        }
        if MESSAGES in self.taken:
            apart = bool(asked.system) and "system" in self._roles
            known[MESSAGES] = openai_chat.messages(request)[apart:]
        if TOOLS in self.taken:
            known[TOOLS] = deepcopy(openai_chat.tools(request)) or None
        needed = known | {PASSAGES: known[PASSAGES] or [], TOOLS: known.get(TOOLS) or []}
        positions, keywords = [], {role: needed[role] for role in self._more_keywords}
        defaults = []
        for parameter in self._named:
            role = self._roles.get(parameter.name)
            if not role or (known[role] is None and parameter.default is not parameter.empty):
                if parameter.kind in _POSITIONAL:
                    defaults.append(parameter.default)
            elif parameter.kind in _POSITIONAL:
                positions += [*defaults, needed[role]]
                defaults = []
            else:
                keywords[parameter.name] = needed[role]
        if more := [known[role] for role in self._more_positions if known[role] is not None]:
            positions += [*defaults, *more]
        return positions, keywords


def _roles(parameters: list[Parameter]) -> dict[str, str]:
    """What each parameter is given: by its name where that is known, and else by its place."""
    roles = {p.name: p.name for p in parameters if p.name in (*KEYWORDS, *_ONLY_BY_NAME)}
    free = [p for p in parameters if p.name not in roles]
    placed = [p for p in free if p.kind in _POSITIONAL]
    needed = [p for p in placed if p.default is p.empty]
    # In f(query, prompt=TEMPLATE) and f(text, prompt=TEMPLATE), the first is the one to fill.
    named = [p for p in free if p.name in _PROMPT_NAMES and (p.default is p.empty or not needed)]
    if MESSAGES in roles:
        # In f(messages, client=None) and f(messages, docs), neither is for the prompt.
        placed = [p for p in needed if p.name not in _PASSAGE_NAMES]
    if prompt := next(iter(named or placed), None):
        roles[prompt.name] = PROMPT
    if PASSAGES not in roles:
        likely = [*needed, *(p for p in free if p.name in _PASSAGE_NAMES)]
        if passages := next((p for p in likely if p is not prompt), None):
            roles[passages.name] = PASSAGES
    return roles
