"""The baseline, as a program: the script that a competent user would write in demur's place.

Each worker asks, judges and appends a line. There are no retries, limits, keys or resuming.

    python -m demur.bench.suite.bare_loop URL PROMPTS OUT WORKERS JUDGE_PROMPT_CHARS [tuned]
"""

import asyncio
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import aiohttp


def judge_prompt(prompt: str, reply: str, chars: int) -> str:
    # The padding stands for a rubric, and makes the prompt as long as demur's.
    return f"\n{prompt}\n{reply}".rjust(chars, ".")


def label_of(verdict: str) -> str:
    return verdict.rpartition("[[")[2].partition("]]")[0]


async def call(http: aiohttp.ClientSession, url: str, model: str, prompt: str) -> tuple[str, float]:
    """The reply's text, and its latency in seconds."""
    body = {
        "model": model,
        "messages": [{"role": "user", "content": prompt}],
        "temperature": 0,
        "max_tokens": 1000,
    }
    started = time.monotonic()
    async with http.post(url, json=body) as response:
        response.raise_for_status()
        reply = await response.json()
    return reply["choices"][0]["message"]["content"], time.monotonic() - started


async def work(
    http: aiohttp.ClientSession, url: str, lines: Iterator[str], out: TextIO, judge_chars: int
) -> None:
    for line in lines:
        item = json.loads(line)
        reply, ask_s = await call(http, url, "a", item["prompt"])
        question = judge_prompt(item["prompt"], reply, judge_chars)
        verdict, judge_s = await call(http, url, "judge", question)
        label = label_of(verdict)
        row = {**item, "response": reply, "label": label, "latencies_s": [ask_s, judge_s]}
        out.write(json.dumps(row) + "\n")
        out.flush()


async def sweep(base_url: str, prompts: Path, results: Path, workers: int, chars: int) -> None:
    url = f"{base_url}/chat/completions"
    connector = aiohttp.TCPConnector(limit=workers)
    headers = {"Authorization": "Bearer not-a-key"}
    async with aiohttp.ClientSession(connector=connector, headers=headers) as http:
        with prompts.open(encoding="utf-8") as lines, results.open("a", encoding="utf-8") as out:
            await asyncio.gather(*(work(http, url, lines, out, chars) for _ in range(workers)))


if __name__ == "__main__":
    base_url, prompts, results, workers, chars, *tuned = sys.argv[1:]
    main = sweep(base_url, Path(prompts), Path(results), int(workers), int(chars))
    if tuned:
        from demur.engine.tuning import run_tuned

        run_tuned(main)
    else:
        asyncio.run(main)
