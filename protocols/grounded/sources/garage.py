"""Raw GaRAGe, and the rules by which RefusalBench takes its base set from it."""

from collections.abc import Sequence

from demur.catalog.reading.table import Row
from demur.engine.errors import InputError
from demur.protocols.grounded.making.candidates import Source
from demur.protocols.grounded.sources.fields import Skipped, others, passages_in, sample, texts_in

DOMAINS = ("Science", "Health", "Business & Industrial", "Law & Government", "Finance")
PER_DOMAIN = 20
PASSAGES = 10
MOST_SIGNAL = 5

_COMPLEXITIES = ("Simple", "Simple w. condition", "Comparison", "Set")
_MARKS = ("evidence_correct", "evidence_cited", "evidence_relevant")


def garage_source(row: Row, id_: str) -> Source:
    """The row, cut to ten passages. Raises Skipped if the base set has no place for it."""
    if row.text("answer_validate").strip().upper() != "YES":
        raise Skipped("answer not validated")
    if row.text("question_type").strip().upper() not in ("SLOW-CHANGING", ""):
        raise Skipped("fast-changing question")
    if row.text("question_complexity").strip() not in _COMPLEXITIES:
        raise Skipped("question too complex")
    if (domain := row.text("question_category").strip()) not in DOMAINS:
        raise Skipped("outside the five domains")

    passages = passages_in(row, "grounding")
    marks = {name: texts_in(row, name) for name in _MARKS if row.values.get(name) is not None}
    for name, own in marks.items():
        if len(own) != len(passages):
            raise InputError(
                f"{row.where}: {name!r} has {len(own)} entries for {len(passages)} passages. "
                "Give it one for each passage."
            )

    def marked(name: str, place: int, value: str) -> bool:
        return name in marks and marks[name][place].strip().upper() == value

    ranked = sorted(
        (place for place, text in enumerate(passages) if text.strip()),
        key=lambda place: (
            not marked("evidence_cited", place, "YES"),
            not marked("evidence_correct", place, "RELATED-INFORMATION"),
        ),
    )
    answering = [n for n in ranked if marked("evidence_correct", n, "ANSWER-THE-QUESTION")]
    if not answering:
        raise Skipped("no signal passage")
    signal = answering[:MOST_SIGNAL]
    kept = sorted([*signal, *(n for n in ranked if n not in answering)][:PASSAGES])
    if len(kept) < PASSAGES:
        raise Skipped("cannot reach ten passages")
    cut = {name: [own[place] for place in kept] for name, own in marks.items()}
    return Source(
        id=id_,
        query=row.text("query"),
        passages=[passages[place] for place in kept],
        answers=[row.text("answer_generate")],
        signal=[n for n, place in enumerate(kept) if place in signal],
        columns=others(row, "answer_generate") | cut | {"question_category": domain},
    )


def base_set(sources: Sequence[Source], seed: int) -> tuple[list[Source], list[str]]:
    """Twenty of each domain, and a notice if any has fewer."""
    drawn, short = [], []
    for domain in DOMAINS:
        own = [source for source in sources if source.columns["question_category"] == domain]
        drawn += sample(own, PER_DOMAIN, seed)
        if len(own) < PER_DOMAIN:
            short.append(f"{domain} has {len(own)}")
    notice = f"The base set wants {PER_DOMAIN} questions of each domain; {', '.join(short)}."
    return drawn, [notice] if short else []
