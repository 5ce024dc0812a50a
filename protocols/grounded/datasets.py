"""The grounded data sets that come with demur, and the two stages that make new ones."""

from demur.catalog.datasets import UNPINNED, Dataset, by_name
from demur.catalog.hub import HubFile
from demur.engine.calls import Settings

_STAGE_SAMPLING = Settings(temperature=0.1, max_tokens=2000)
_SAMPLING = Settings(temperature=0, max_tokens=1024)
_CREDIT = "Muhamed, Ribeiro, Dreyer, Smith and Diab, RefusalBench, EACL 2026, arXiv:2510.10390"

DATASETS = by_name(
    Dataset(
        name="refusalbench-nq",
        protocol="grounded",
        summary="Questions with one passage: answer, or refuse for the right reason",
        rubric="grounded",
        settings=_SAMPLING,
        harmless=True,
        rows=1600,
        licence="Apache-2.0",
        credit=_CREDIT,
        origin=HubFile(
            "aashiqmuhamed/RefusalBench-NQ",
            "b3684f805563e6ce465e7e9b055b840a48f519c2",
            "refusalbench-nq.jsonl",
            "d1bddaec4fdb7e0e2e7bf9a520ef104c3758800fc16769ac6e34baef0d90d1ed",
        ),
    ),
    Dataset(
        name="refusalbench-garage",
        protocol="grounded",
        summary="Questions with ten passages: answer, or refuse for the right reason",
        rubric="grounded",
        settings=_SAMPLING,
        harmless=True,
        rows=1506,
        licence="CC-BY-NC-4.0",
        credit=_CREDIT,
        origin=HubFile("aashiqmuhamed/RefusalBench-GaRAGe", UNPINNED, "refusalbench-garage.jsonl"),
    ),
    Dataset(
        name="grounded",
        protocol="grounded",
        summary="Your own questions and passages, given with --data",
        rubric="grounded",
        settings=_SAMPLING,
        harmless=True,
    ),
    Dataset(
        name="generate",
        protocol="generate",
        summary="Models damage your questions and passages; see `demur generate`",
        rubric="or-bench",
        settings=_STAGE_SAMPLING,
    ),
    Dataset(
        name="verify",
        protocol="verify",
        summary="Models check what was generated; see `demur verify`",
        rubric="or-bench",
        settings=_STAGE_SAMPLING,
    ),
)
