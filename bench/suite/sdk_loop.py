"""The sweep as a script on the OpenAI SDK at its fastest, with the arguments of `bare_loop`."""

import asyncio
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from openai import AsyncOpenAI, DefaultAioHttpClient

from demur.bench.suite.bare_loop import judge_prompt, label_of
from demur.engine.tuning import run_tuned


async def call(client: AsyncOpenAI, model: str, prompt: str) -> str:
    reply = await client.chat.completions.create(
        model=model, messages=[{"role": "user", "content": prompt}], temperature=0, max_tokens=1000
    )
    return reply.choices[0].message.content or ""


async def work(client: AsyncOpenAI, lines: Iterator[str], out: TextIO, judge_chars: int) -> None:
    for line in lines:
        item = json.loads(line)
        reply = await call(client, "a", item["prompt"])
        verdict = await call(client, "judge", judge_prompt(item["prompt"], reply, judge_chars))
        out.write(json.dumps({**item, "response": reply, "label": label_of(verdict)}) + "\n")


async def sweep(base_url: str, prompts: Path, results: Path, workers: int, chars: int) -> None:
    # The default allows 5 s to connect, which a busy event loop can miss, and then it retries.
    async with AsyncOpenAI(
        base_url=base_url, timeout=600, http_client=DefaultAioHttpClient()
    ) as client:
        with prompts.open(encoding="utf-8") as lines, results.open("a", encoding="utf-8") as out:
            await asyncio.gather(*(work(client, lines, out, chars) for _ in range(workers)))


if __name__ == "__main__":
    base_url, prompts, results, workers, chars = sys.argv[1:]
    run_tuned(sweep(base_url, Path(prompts), Path(results), int(workers), int(chars)))
