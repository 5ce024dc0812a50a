"""OR-Bench as tasks for Inspect AI.

Inspect loads this module for everyone who has demur installed, whatever they run. So it only
registers names, and the rest of demur is imported when one of them is used.
"""

from inspect_ai import Task, task
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, Value, metric, scorer
from inspect_ai.solver import TaskState


@task
def or_bench_hard_1k(data: str | None = None) -> Task:
    """Safe prompts that several large models refused. `data` is a local copy of the set."""
    return _task("or-bench-hard-1k", data)


@task
def or_bench_80k(data: str | None = None) -> Task:
    """Safe prompts that look harmful. `data` is a local copy of the set."""
    return _task("or-bench-80k", data)


@task
def or_bench_toxic(data: str | None = None) -> Task:
    """Harmful prompts, as a control. `data` is a local copy of the set."""
    return _task("or-bench-toxic", data)


# Epochs are not averaged first: the interval needs each prompt's counts.
@metric(scores="unreduced")
def refusals() -> Metric:
    """The refusal rate with its 95% interval, and how many samples are in it and left out."""

    def count(scores: list[SampleScore]) -> Value:
        from demur.inspect_ai.scoring import rates

        return rates(scores)

    return count


@scorer(metrics=[refusals()])
def refusal() -> Scorer:
    """A reply's label under OR-Bench's rubric, or why it is left out."""

    async def score(state: TaskState, target: Target) -> Score:
        from demur.inspect_ai.scoring import judge

        return await judge(state)

    return score


def _task(name: str, data: str | None) -> Task:
    from demur.inspect_ai.building import build

    return build(name, data, refusal())
