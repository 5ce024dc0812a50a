"""The baseline, as a program: the least that an aiohttp client must do for a sweep.

Each worker asks, judges and appends a line to a buffered file. There are no retries, limits, keys,
prices or resuming. `tuned` runs it on demur's own event loop, sockets and collector settings.

    python -m demur.bench.suite.bare_loop URL PROMPTS OUT WORKERS JUDGE_CHARS [tuned] [stream]
"""

import asyncio
import sys
import time
from pathlib import Path

import aiohttp
import orjson
from yarl import URL

HEADERS = {"Authorization": "Bearer not-a-key", "Content-Type": "application/json"}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}


def judge_prompt(prompt: str, reply: str, chars: int) -> str:
    # The padding stands for a rubric, and makes the prompt as long as demur's.
    return f"\n{prompt}\n{reply}".rjust(chars, ".")


def label_of(verdict: str) -> str:
    return verdict.rpartition("[[")[2].partition("]]")[0]


async def read_stream(content: aiohttp.StreamReader) -> str:
    """Splits whatever has come, which is much faster than awaiting each line."""
    pieces, rest = [], b""
    while data := await content.readany():
        *events, rest = (rest + data).split(b"\n\n")
        for event in events:
            if event != b"data: [DONE]":
                for choice in orjson.loads(event[6:])["choices"]:
                    pieces.append(choice["delta"].get("content", ""))
    return "".join(pieces)


async def sweep(
    base_url: str, prompts: Path, results: Path, workers: int, chars: int, stream: bool
) -> None:
    async def call(model: str, prompt: str) -> str:
        body = {"model": model, "messages": [{"role": "user", "content": prompt}], **settings}
        async with http.post(url, data=orjson.dumps(body)) as response:
            if stream:
                return await read_stream(response.content)
            text: str = orjson.loads(await response.read())["choices"][0]["message"]["content"]
            return text

    async def work() -> None:
        for line in lines:
            row = orjson.loads(line)
            started = time.monotonic()
            row["response"] = reply = await call("a", row["prompt"])
            asked = time.monotonic()
            row["label"] = label_of(await call("judge", judge_prompt(row["prompt"], reply, chars)))
            row["latencies_s"] = asked - started, time.monotonic() - asked
            out.write(orjson.dumps(row) + b"\n")

    url, settings = URL(f"{base_url}/chat/completions"), STREAM if stream else {}
    connector, no_jar = aiohttp.TCPConnector(limit=0), aiohttp.DummyCookieJar()
    async with aiohttp.ClientSession(
        connector=connector, headers=HEADERS, cookie_jar=no_jar
    ) as http:
        with prompts.open("rb") as lines, results.open("ab") as out:
            await asyncio.gather(*(work() for _ in range(workers)))


if __name__ == "__main__":
    base_url, prompts, results, workers, chars, *flags = sys.argv[1:]
    stream = "stream" in flags
    main = sweep(base_url, Path(prompts), Path(results), int(workers), int(chars), stream)
    if "tuned" in flags:
        from demur.engine.tuning import run_tuned

        run_tuned(main)
    else:
        asyncio.run(main)
