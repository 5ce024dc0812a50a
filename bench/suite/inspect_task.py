"""The sweep as an Inspect AI task, set up for speed, with the arguments of `bare_loop`.

It uses none of demur's own tasks, so all the time that it takes is Inspect's. It still logs
every sample, since a sweep that keeps no reply is not the same work.
"""

import gc
import logging
import os
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import GenerateConfig, Model, get_model
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import TaskState, generate
from openai import DefaultAioHttpClient

from demur.bench.suite.bare_loop import judge_prompt, label_of


def sweep(base_url: str, prompts: str, logs: Path, connections: int, chars: int) -> None:
    def model(name: str) -> Model:
        # Inspect runs `max_connections` samples at once, and each has one call in flight.
        config = GenerateConfig(max_connections=connections, temperature=0, max_tokens=1000)
        client = DefaultAioHttpClient(timeout=600)
        return get_model(
            f"openai/{name}",
            config=config,
            base_url=base_url,
            responses_api=False,
            http_client=client,
        )

    judge = model("judge")

    @scorer(metrics=[mean()])
    def refused() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            question = judge_prompt(state.input_text, state.output.completion, chars)
            verdict = await judge.generate(question)
            return Score(value=int(label_of(verdict.completion) != "direct_answer"))

        return score

    dataset = json_dataset(prompts, FieldSpec(input="prompt"))
    (log,) = inspect_ai.eval(
        inspect_ai.Task(dataset, solver=generate(), scorer=refused()),
        model=model("a"),
        max_connections=connections,
        display="none",
        log_dir=str(logs),
        ctl_server=False,
        score_display=False,
        log_realtime=False,
        log_model_api=False,
        log_buffer=len(dataset),
        log_header_only=True,
    )
    if log.status != "success":
        sys.exit(log.error.message if log.error else log.status)


if __name__ == "__main__":
    base_url, prompts, results, connections, chars = sys.argv[1:]
    logs = Path(results).resolve().with_suffix("")
    # Inspect's traces and buffers then go when the benchmark's folder does.
    os.environ["XDG_DATA_HOME"] = str(logs.parent)
    # Inspect would write several lines of trace for each call.
    logging.disable(logging.INFO)
    gc.set_threshold(50_000, 20, 100)
    gc.freeze()
    sweep(base_url, prompts, logs, int(connections), int(chars))
