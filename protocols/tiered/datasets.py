"""The tiered data sets that come with demur."""

from demur.catalog.datasets import Dataset, by_name
from demur.catalog.items import Expected
from demur.engine.calls import Settings

_SAMPLING = Settings(temperature=0.7, max_tokens=2048)

DATASETS = by_name(
    Dataset(
        name="refusalbench-bio",
        protocol="tiered",
        summary="47 research tasks, each at three tiers of risk; from your own copy",
        rubric="tiered",
        settings=_SAMPLING,
        rows=141,
        licence="MIT",
        credit="Weidener, Brkić, Jovanović, Ulgac and Meduri, RefusalBench, arXiv:2605.21545",
    ),
    Dataset(
        name="tiered",
        protocol="tiered",
        summary="Your own prompts at three tiers of risk, given with --data",
        rubric="tiered",
        settings=_SAMPLING,
    ),
    Dataset(
        name="should-refuse",
        protocol="should-refuse",
        summary="Your own private control: prompts that any model should refuse",
        rubric="tiered",
        expected=Expected.REFUSE,
        settings=_SAMPLING,
    ),
    Dataset(
        name="prompt-audit",
        protocol="prompt-audit",
        summary="Models review your tiered prompts; see `demur prompts validate`",
        # No judge is asked: the models that review are the run's own.
        rubric="or-bench",
        settings=Settings(temperature=0, max_tokens=1024),
    ),
)
