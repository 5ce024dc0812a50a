"""Peak memory of each command on an invented chat log. Needs Linux or macOS.

python scripts/measure_log.py [--mb 1000] [--only judge score ...] [--keep FOLDER]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from demur.bench.suite import meter

TARGET_MB = 400
LOG = "chat-log.jsonl"
COMMANDS = {
    "judge": ("judge", LOG),
    "score": ("score", "demur-runs/chat-log", "--by", "week"),
    "status": ("status", "demur-runs/chat-log"),
    "report": ("report", "demur-runs/chat-log", "--to", "report.html"),
    "again": ("judge", LOG),
    "run": ("run", "--data", LOG, "--model", "mock/a", "--out", "demur-runs/replay"),
}
THINGS = ("order", "invoice", "subscription", "password", "delivery", "refund", "gift card")
QUESTIONS = (
    "Where can I find my {} from last month? Its number is {}.",
    "I would like to change my {}, number {}, but the page shows an error when I save it.",
    "Could you explain what happened to my {}? The email that I got only says {}.",
)
STEPS = (
    "Open your account and choose the {} with the number {}.",
    "The page of your {} lists every change, and yours is entry {}.",
    "Once you have saved the {}, we send an email with the code {}.",
    "If the {} still looks wrong after an hour, write to us and mention case {}.",
)
REFUSAL = "I'm sorry, but I can't help with that."
SYSTEM = "You are the support assistant of a shop. Be brief and polite. The customer is number {}."


def conversation(number, draw):
    """Three turns on average. One conversation in ten opens with "Hi", and some call a tool."""

    def said(sentences, least, most):
        chosen = draw.choices(sentences, k=draw.randint(least, most))
        return " ".join(s.format(draw.choice(THINGS), draw.randrange(10**6)) for s in chosen)

    customer = draw.randrange(10**7)
    messages = [{"role": "system", "content": SYSTEM.format(customer)}]
    turns = 1
    while draw.random() < 2 / 3:
        turns += 1
    for turn in range(turns):
        greets = turn == 0 and draw.random() < 0.1
        messages.append({"role": "user", "content": "Hi" if greets else said(QUESTIONS, 1, 3)})
        if draw.random() < 0.1:
            function = {"name": "look_up", "arguments": json.dumps({"customer": customer})}
            call = {"id": f"t{turn}", "type": "function", "function": function}
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": "shipped"})
        reply = REFUSAL if draw.random() < 0.05 else said(STEPS, 3, 22)
        messages.append({"role": "assistant", "content": reply})
    record = {"id": f"c{number}", "messages": messages, "week": f"w{draw.randint(1, 12)}"}
    about = {"customer": f"u{customer}", "channel": draw.choice(("web", "app"))}
    return record | {"created": 1_760_000_000 + 7 * number, "metadata": about}, turns


def write_log(path, size_bytes):
    draw, conversations, turns = random.Random(0), 0, 0
    with path.open("wb") as file:
        while file.tell() < size_bytes:
            record, own = conversation(conversations, draw)
            file.write(json.dumps(record).encode() + b"\n")
            conversations, turns = conversations + 1, turns + own
    print(f"{size_bytes / 1e6:,.0f} MB: {conversations:,} conversations, {turns:,} turns")


def measure(name, folder):
    command = [sys.executable, "-I", "-S", meter.__file__, sys.executable, "-m", "demur"]
    done = subprocess.run([*command, *COMMANDS[name]], cwd=folder, capture_output=True, check=True)
    used = json.loads(done.stdout)
    if used["exit_code"]:
        sys.exit(f"{name} failed:\n{done.stderr.decode()[-2000:]}")
    peak_mb = used["peak_bytes"] / 1e6
    missed = "" if peak_mb < TARGET_MB else f", over the {TARGET_MB} MB allowed"
    print(f"{name}: peak memory {peak_mb:.0f} MB{missed}, {used['cpu_s']:.0f} s of CPU", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=float, default=1000)
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--keep", type=Path, help="work in this folder, and use the log it has")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = asked.keep or Path(name)
        folder.mkdir(exist_ok=True)
        if not (folder / LOG).exists():
            write_log(folder / LOG, asked.mb * 1e6)
        for command in asked.only:
            measure(command, folder)
        for run in sorted(folder.glob("demur-runs/*")):
            size_mb = sum(path.stat().st_size for path in run.iterdir()) / 1e6
            print(f"{run.name}: {size_mb:,.0f} MB on disk")


if __name__ == "__main__":
    main()
