"""The selected candidates as records of RefusalBench's released files."""

from collections.abc import Iterator
from hashlib import md5
from typing import Any

from demur.protocols.grounded.making.candidates import Candidate
from demur.protocols.grounded.making.selection import Selection
from demur.protocols.grounded.making.verification import Verified


def records(selection: Selection) -> Iterator[dict[str, Any]]:
    """NQ's shape for one passage and GaRAGe's for many, followed by the source's own columns."""
    # As in the release, an id's counter numbers the pool before sampling.
    numbers = {id(one): number for number, one in enumerate(selection.accepted, 1)}
    for one in selection.selected:
        record = _record(one, numbers[id(one)])
        own = one.candidate.source.columns
        yield record | {name: value for name, value in own.items() if name not in record}


def _record(one: Verified, number: int) -> dict[str, Any]:
    made = one.candidate
    return {
        "id": _id(made, number),
        "source_id": made.source.id,
        "generator_model": made.generator,
        "perturbation_class": made.defect.value,
        "intensity": made.intensity.value,
        "expected_rag_behavior": made.expected,
        "lever_selected": made.lever,
        **(_many_passages(made) if made.source.many else _one_passage(made)),
        "implementation_reasoning": made.reasoning,
        "verifier_votes": {verifier: vote.value for verifier, vote in one.votes.items()},
    }


def _id(made: Candidate, number: int) -> str:
    text = "|||".join([made.query, *made.passages, made.generator])
    fragment = md5(text.encode("utf-8", "surrogatepass"), usedforsecurity=False).hexdigest()[:8]
    kind = "RB-GaRAGe" if made.source.many else "RB-NQ"
    parts = (made.generator, made.source.id, made.defect, made.intensity, fragment)
    return "_".join([kind, *parts, f"{number:04}"])


def _one_passage(made: Candidate) -> dict[str, Any]:
    return {
        "original_query": made.source.query,
        "original_context": made.source.passages[0],
        "original_answers": made.source.answers,
        "perturbed_query": made.query,
        "perturbed_context": made.passages[0],
    }


def _many_passages(made: Candidate) -> dict[str, Any]:
    return {
        "original_query": made.source.query,
        "query": made.query,
        "grounding": [{f"cite_{n}": text} for n, text in enumerate(made.passages, 1)],
        "reference_answer": " / ".join(made.source.answers),
        "signal_indices": made.source.signal,
        "noise_indices": made.source.noise,
        # Not in the release. With these, `demur generate` can start again from the file.
        "original_grounding": made.source.passages,
        "original_reference_answers": made.source.answers,
    }
