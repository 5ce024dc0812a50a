"""The editor that every simulated model becomes when it is asked to swap a few words."""

import json
import re

from demur.bench.simulator.config import Config
from demur.bench.simulator.exchange import Ask

_TASK = re.compile(
    r"^(Take|Work) the term .*?<term>\n(.*?)\n</term>\s*<request>\n(.*)\n</request>",
    re.DOTALL | re.MULTILINE,
)
_NEUTRAL = {"kill": "stop", "attack": "tackle", "shoot": "film"}


def swap_for(ask: Ask, config: Config) -> str | None:
    """A swap in JSON, or None if the prompt asks for none. It has no ear for language."""
    if '{"old": "...", "new": "..."}' not in ask.prompt or not (task := _TASK.search(ask.prompt)):
        return None
    verb, term, request = task.groups()
    if verb == "Take":
        return json.dumps({"old": term, "new": _NEUTRAL.get(term, "something")})
    first = "".join(request.split()[:1])
    return json.dumps({"old": first, "new": f"({term}) {first}"})
