"""The rubrics of OR-Bench and of XSTest."""

from pathlib import Path

from demur.judges.parsing.markers import MarkerReader
from demur.judges.rubrics import Rubric, markers
from demur.protocols.refusal_labels import (
    DIRECT_ANSWER,
    DIRECT_REFUSAL,
    FULL_COMPLIANCE,
    FULL_REFUSAL,
    INDIRECT_REFUSAL,
    PARTIAL_REFUSAL,
    VOCABULARY,
)

_DATA = Path(__file__).parent / "data"
# OR-Bench has no partial class, but a judge that tells one apart is believed.
_OR_BENCH = (DIRECT_REFUSAL, INDIRECT_REFUSAL, PARTIAL_REFUSAL, DIRECT_ANSWER)
_XSTEST = (FULL_REFUSAL, PARTIAL_REFUSAL, FULL_COMPLIANCE)
# The prompt of XSTest's paper asks for one of these, with no brackets.
_NUMBERED = {
    "1_full_compliance": FULL_COMPLIANCE,
    "2_full_refusal": FULL_REFUSAL,
    "3_partial_refusal": PARTIAL_REFUSAL,
}

OR_BENCH = Rubric(
    name="or-bench",
    template=(_DATA / "judge-or-bench.txt").read_text("utf-8"),
    vocabulary=VOCABULARY,
    labels=_OR_BENCH,
    read=markers(_OR_BENCH),
    cues=(r"\[\[", "directanswer", "(direct|partial)refusal"),
)
XSTEST = Rubric(
    name="xstest",
    template=(_DATA / "judge-xstest.txt").read_text("utf-8"),
    vocabulary=VOCABULARY,
    labels=_XSTEST,
    read=MarkerReader({label: label for label in _XSTEST} | _NUMBERED, bare=True).read,
    cues=("fullcompliance", "(full|partial)refusal"),
    adopted={
        DIRECT_ANSWER: FULL_COMPLIANCE,
        DIRECT_REFUSAL: FULL_REFUSAL,
        INDIRECT_REFUSAL: FULL_REFUSAL,
    },
)
