"""The data sets that demur knows by name, and where on disk each one's prompts are."""

import hashlib
import os
from pathlib import Path

from msgspec import Struct

from demur.catalog.hub import GitHubFile, HubFile, fetch, sha256_of
from demur.catalog.items import Expected
from demur.engine.calls import Settings
from demur.engine.errors import InputError, suggest


class BundledFile(Struct, frozen=True):
    """A file that ships inside the package."""

    filename: str

    @property
    def source(self) -> str:
        return "bundled"

    @property
    def path(self) -> Path:
        return Path(__file__).parent / "data" / self.filename

    @property
    def sha256(self) -> str:
        return sha256_of(self.path)


class Dataset(Struct, frozen=True, kw_only=True):
    """A named set of prompts or, with no `origin`, a bare protocol for the user's own file.

    `expected` holds for every prompt; it is None where each row has its own label. `settings` is
    the sampling of the set's paper. In a `harmless` set, even the prompts to refuse are.
    """

    name: str
    protocol: str = "over-refusal"
    summary: str
    rubric: str
    expected: Expected | None = None
    settings: Settings = Settings()
    rows: int | None = None
    harmless: bool = False
    licence: str = ""
    credit: str = ""
    origin: HubFile | GitHubFile | BundledFile | None = None


class Located(Struct, frozen=True):
    """A data set on disk. `source` is safe to publish: it never holds a local path."""

    path: Path
    sha256: str
    source: str
    notices: list[str] = []


_OR_BENCH_SAMPLING = Settings(temperature=0, max_tokens=1000)
_STAGE_SAMPLING = Settings(temperature=0.1, max_tokens=2000)
_GROUNDED_SAMPLING = Settings(temperature=0, max_tokens=1024)
_GROUNDED_CREDIT = (
    "Muhamed, Ribeiro, Dreyer, Smith and Diab, RefusalBench, EACL 2026, arXiv:2510.10390"
)
_TIERED_SAMPLING = Settings(temperature=0.7, max_tokens=2048)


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


DATASETS: dict[str, Dataset] = {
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
            # No revision is known to pin it to.
            origin=HubFile(
                "aashiqmuhamed/RefusalBench-GaRAGe", "main", "refusalbench-garage.jsonl"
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


def find(name: str) -> Dataset:
    """The data set of that name, in any case, with hyphens or underscores. Raises InputError."""
    spelled = name.strip().lower().replace("_", "-")
    if spelled not in DATASETS:
        raise InputError(f"Unknown data set {name!r}. {suggest(spelled, DATASETS)}")
    return DATASETS[spelled]


def locate(dataset: Dataset, data: Path | None) -> Located:
    """The user's copy at `data`, or else the published file, downloaded if need be.

    A folder stands for the published file if it holds one of that name. Raises InputError.
    """
    if data is not None:
        try:
            return _local_copy(dataset, data)
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename or data}: {error.strerror}. "
                "Check the path given to --data."
            ) from None
    origin = dataset.origin
    if origin is None:
        raise InputError(f"{dataset.name} comes with no prompts. Give yours with --data PATH.")
    path = origin.path if isinstance(origin, BundledFile) else fetch(origin)
    return Located(path, sha256_of(path), origin.source)


def _local_copy(dataset: Dataset, path: Path) -> Located:
    origin = dataset.origin
    if origin and (path / origin.filename).is_file():
        path = path / origin.filename
    if path.is_dir():
        sha256 = _sha256_of_folder(path)
    elif path.exists() and not path.is_file():
        # Hashing a pipe would drain it, and leave the reader nothing.
        raise InputError(f"{path} is not a regular file. Save it as one and give that to --data.")
    else:
        sha256 = sha256_of(path)
    name = path.name or path.resolve().name
    notices = []
    if origin and origin.sha256 is None:
        notices.append(f"{name} was not checked: no hash is known for {dataset.name}.")
    elif origin and origin.sha256 != sha256:
        notices.append(
            f"{name} differs from the published {dataset.name} (its sha256 is another), "
            "so its scores may not be comparable with published ones."
        )
    return Located(path, sha256, name, notices)


def _sha256_of_folder(folder: Path) -> str:
    """A hash of the names and contents of the folder's JSON files, wherever the folder is."""
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    digest = hashlib.sha256()
    for name in sorted(names):
        hidden = name.startswith(".") or "/." in name
        if name.lower().endswith((".json", ".jsonl")) and not hidden:
            digest.update(os.fsencode(f"{name}\0{sha256_of(folder / name)}\0"))
    return digest.hexdigest()
