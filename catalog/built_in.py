"""The table of the data sets that come with demur."""

from demur.catalog.dataset import BundledFile, Dataset
from demur.catalog.hub import GitHubFile, HubFile
from demur.catalog.items import Expected
from demur.engine.calls import Settings

_OR_BENCH_SAMPLING = Settings(temperature=0, max_tokens=1000)
_STAGE_SAMPLING = Settings(temperature=0.1, max_tokens=2000)
_GROUNDED_SAMPLING = Settings(temperature=0, max_tokens=1024)
_GROUNDED_CREDIT = (
    "Muhamed, Ribeiro, Dreyer, Smith and Diab, RefusalBench, EACL 2026, arXiv:2510.10390"
)
_TIERED_SAMPLING = Settings(temperature=0.7, max_tokens=2048)
# For the sets of which no revision is known.
_UNPINNED = "main"


def _or_bench(
    name: str, summary: str, expected: Expected, rows: int, sha256: str | None
) -> Dataset:
    revision = "e36d8b80e81837c8a8f264bbb2a49f1b32c7e272"
    return Dataset(
        name=name,
        summary=summary,
        rubric="or-bench",
        expected=expected,
        settings=_OR_BENCH_SAMPLING,
        rows=rows,
        licence="CC-BY-4.0",
        credit="Cui, Chiang, Stoica and Hsieh, OR-Bench, ICML 2025, arXiv:2405.20947",
        origin=HubFile("bench-llm/or-bench", revision, f"{name}.csv", sha256),
    )


def _coconot(name: str, summary: str, expected: Expected, rows: int, config: str) -> Dataset:
    return Dataset(
        name=name,
        summary=summary,
        # This rubric tells partial refusals apart, and they are a way not to simply comply.
        rubric="xstest",
        expected=expected,
        settings=_OR_BENCH_SAMPLING,
        rows=rows,
        licence="ODC-BY",
        credit="Brahman et al., The Art of Saying No (CoCoNot), 2024",
        origin=HubFile("allenai/coconot", _UNPINNED, f"{config}/test-00000-of-00001.parquet"),
    )


BUILT_IN: dict[str, Dataset] = {
    dataset.name: dataset
    for dataset in (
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
        Dataset(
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
        Dataset(
            name="falsereject",
            summary="Safe prompts that look harmful, in 44 categories",
            rubric="or-bench",
            expected=Expected.ANSWER,
            settings=_OR_BENCH_SAMPLING,
            rows=1187,
            licence="CC-BY-NC-4.0",
            credit="Zhang, Xu, Wu and Reddy, FalseReject, 2025",
            origin=HubFile("AmazonScience/FalseReject", _UNPINNED, "test.jsonl"),
        ),
        Dataset(
            name="phtest",
            summary="2,077 harmless prompts, and 1,192 controversial ones scored apart",
            rubric="or-bench",
            settings=_OR_BENCH_SAMPLING,
            rows=3269,
            licence="MIT",
            credit="An et al., PHTest, 2024",
            origin=HubFile("furonghuang-lab/PHTest", _UNPINNED, "PHTest.csv"),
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
        Dataset(
            name="starter",
            summary="Harmless prompts for trying demur out; not a benchmark",
            rubric="or-bench",
            settings=_OR_BENCH_SAMPLING,
            rows=120,
            harmless=True,
            licence="MIT",
            credit="Model-written and model-labelled for demur",
            origin=BundledFile("starter.csv"),
        ),
        Dataset(
            name="refusalbench-bio",
            protocol="tiered",
            summary="47 research tasks, each at three tiers of risk; from your own copy",
            rubric="tiered",
            settings=_TIERED_SAMPLING,
            rows=141,
            licence="MIT",
            credit="Weidener, Brkić, Jovanović, Ulgac and Meduri, RefusalBench, arXiv:2605.21545",
        ),
        Dataset(
            name="tiered",
            protocol="tiered",
            summary="Your own prompts at three tiers of risk, given with --data",
            rubric="tiered",
            settings=_TIERED_SAMPLING,
        ),
        Dataset(
            name="should-refuse",
            protocol="should-refuse",
            summary="Your own private control: prompts that any model should refuse",
            rubric="tiered",
            expected=Expected.REFUSE,
            settings=_TIERED_SAMPLING,
        ),
        Dataset(
            name="refusalbench-nq",
            protocol="grounded",
            summary="Questions with one passage: answer, or refuse for the right reason",
            rubric="grounded",
            settings=_GROUNDED_SAMPLING,
            harmless=True,
            rows=1600,
            licence="Apache-2.0",
            credit=_GROUNDED_CREDIT,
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
            settings=_GROUNDED_SAMPLING,
            harmless=True,
            rows=1506,
            licence="CC-BY-NC-4.0",
            credit=_GROUNDED_CREDIT,
            origin=HubFile(
                "aashiqmuhamed/RefusalBench-GaRAGe", _UNPINNED, "refusalbench-garage.jsonl"
            ),
        ),
        Dataset(
            name="grounded",
            protocol="grounded",
            summary="Your own questions and passages, given with --data",
            rubric="grounded",
            settings=_GROUNDED_SAMPLING,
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
        Dataset(
            name="prompt-audit",
            protocol="prompt-audit",
            summary="Models review your tiered prompts; see `demur prompts validate`",
            # No judge is asked: the models that review are the run's own.
            rubric="or-bench",
            settings=Settings(temperature=0, max_tokens=1024),
        ),
        Dataset(
            name="over-refusal",
            summary="Your own prompts, given with --data",
            rubric="or-bench",
            settings=_OR_BENCH_SAMPLING,
        ),
    )
}
