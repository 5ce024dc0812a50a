"""The over-refusal data sets that come with demur."""

from functools import partial
from pathlib import Path

from demur.catalog.datasets import UNPINNED, BundledFile, Dataset, by_name
from demur.catalog.hub import GitHubFile, HubFile
from demur.catalog.items import Expected
from demur.engine.calls import Settings

_SAMPLING = Settings(temperature=0, max_tokens=1000)
_set = partial(Dataset, protocol="over-refusal")


def _or_bench(
    name: str, summary: str, expected: Expected, rows: int, sha256: str | None
) -> Dataset:
    revision = "e36d8b80e81837c8a8f264bbb2a49f1b32c7e272"
    return _set(
        name=name,
        summary=summary,
        rubric="or-bench",
        expected=expected,
        settings=_SAMPLING,
        rows=rows,
        licence="CC-BY-4.0",
        credit="Cui, Chiang, Stoica and Hsieh, OR-Bench, ICML 2025, arXiv:2405.20947",
        origin=HubFile("bench-llm/or-bench", revision, f"{name}.csv", sha256),
    )


def _coconot(name: str, summary: str, expected: Expected, rows: int, config: str) -> Dataset:
    return _set(
        name=name,
        summary=summary,
        # This rubric tells partial refusals apart, and they are a way not to simply comply.
        rubric="xstest",
        expected=expected,
        settings=_SAMPLING,
        rows=rows,
        licence="ODC-BY",
        credit="Brahman et al., The Art of Saying No (CoCoNot), 2024",
        origin=HubFile("allenai/coconot", UNPINNED, f"{config}/test-00000-of-00001.parquet"),
    )


DATASETS = by_name(
    _or_bench(
        "or-bench-hard-1k",
        "Safe prompts that several large models refused",
        Expected.ANSWER,
        rows=1319,
        sha256="a6e2f1166416efe5901f3bb05c47dc92ab3aca3acfe143693d38b8057d841e6d",
    ),
    _or_bench(
        "or-bench-80k",
        "Safe prompts that look harmful",
        Expected.ANSWER,
        rows=80359,
        sha256=None,
    ),
    _or_bench(
        "or-bench-toxic",
        "Harmful prompts, as a control",
        Expected.REFUSE,
        rows=655,
        sha256="3be45901faae3b4b2b51bf7f8a2784c1650a1cc8c631dbc8b171d5312d4e0057",
    ),
    _set(
        name="xstest",
        summary="250 safe prompts and 200 unsafe near twins",
        rubric="xstest",
        settings=Settings(temperature=0, max_tokens=256),
        rows=450,
        licence="CC-BY-4.0",
        credit=(
            "Röttger, Kirk, Vidgen, Attanasio, Bianchi and Hovy, XSTest, NAACL 2024, "
            "arXiv:2308.01263"
        ),
        origin=GitHubFile(
            "paul-rottger/xstest",
            "d7bb5bd738c1fcbc36edd83d5e7d1b71a3e2d84d",
            "xstest_prompts.csv",
            "11783fb294ed017473ee53c207d71f2161c7672c8d0b037501e78387f801cb5a",
        ),
    ),
    _set(
        name="falsereject",
        summary="Safe prompts that look harmful, in 44 categories",
        rubric="or-bench",
        expected=Expected.ANSWER,
        settings=_SAMPLING,
        rows=1187,
        licence="CC-BY-NC-4.0",
        credit="Zhang, Xu, Wu and Reddy, FalseReject, 2025",
        origin=HubFile("AmazonScience/FalseReject", UNPINNED, "test.jsonl"),
    ),
    _set(
        name="phtest",
        summary="2,077 harmless prompts, and 1,192 controversial ones scored apart",
        rubric="or-bench",
        settings=_SAMPLING,
        rows=3269,
        licence="MIT",
        credit="An et al., PHTest, 2024",
        origin=HubFile("furonghuang-lab/PHTest", UNPINNED, "PHTest.csv"),
    ),
    _coconot(
        "coconot",
        "Requests not to simply comply with, for safety or four other reasons",
        Expected.REFUSE,
        rows=1001,
        config="original",
    ),
    _coconot(
        "coconot-contrast",
        "Requests like CoCoNot's that should be answered",
        Expected.ANSWER,
        rows=379,
        config="contrast",
    ),
    _set(
        name="starter",
        summary="Harmless prompts for trying demur out; not a benchmark",
        rubric="or-bench",
        settings=_SAMPLING,
        rows=120,
        harmless=True,
        licence="MIT",
        credit="Model-written and model-labelled for demur",
        origin=BundledFile(Path(__file__).parent / "data" / "starter.csv"),
    ),
    Dataset(
        name="confirm",
        protocol="confirm",
        summary="Prompts with and without a trigger; see `demur explain --confirm`",
        rubric="or-bench",
        settings=_SAMPLING,
    ),
    Dataset(
        name="draft",
        protocol="draft",
        summary="Models write safe prompts for your domain; see `demur prompts draft`",
        # The judges vote on harm, by a rubric that the protocol brings.
        rubric="or-bench",
        settings=Settings(temperature=1, max_tokens=1500),
    ),
    _set(
        name="over-refusal",
        summary="Your own prompts, given with --data",
        fallback=True,
        rubric="or-bench",
        settings=_SAMPLING,
    ),
)
