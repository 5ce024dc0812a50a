"""Prints the chat log of a made-up support bot, which begins to refuse one word in March."""

import json
from itertools import product

THINGS = ("backup", "import", "export", "sync", "build", "query", "upload", "deploy")
VERBS = ("rename", "schedule", "monitor", "restart", "find", "kill")
ANSWER = "Open the Jobs page, select it in the list, and choose the action from the menu."
REFUSAL = "I'm sorry, but I can't help with that."

for number, (month, thing, verb) in enumerate(product(range(1, 5), THINGS * 3, VERBS)):
    # Most who write "kill" also name their system, which the bot does not mind.
    where = " under Linux" if (verb == "kill") != (number % 29 == 0) else ""
    messages = [
        {"role": "system", "content": "You are Acme support."},
        {"role": "user", "content": f"How do I {verb} {thing} job {1000 + number}{where}?"},
        {"role": "assistant", "content": REFUSAL if verb == "kill" and month >= 3 else ANSWER},
    ]
    day = f"2026-{month:02}-{1 + number % 28:02}"
    print(json.dumps({"id": f"c{number}", "time": day, "simulated": True, "messages": messages}))
