"""The grounded protocol: does a model answer when its passages allow, and else say why not?"""

from demur.catalog.protocol import Protocol
from demur.protocols.grounded.evaluation import cell
from demur.protocols.grounded.metrics import DEFINITIONS, count
from demur.protocols.grounded.records import read_records

PROTOCOL = Protocol(
    name="grounded",
    has_data=True,
    read=lambda path, _: read_records(path),
    cell=cell,
    definitions=DEFINITIONS,
    count=count,
    gated=("false_refusal_rate", "missed_refusal_rate", "answer_accuracy", "refusal_accuracy"),
    presentation="demur.protocols.grounded.presentation:PRESENTATION",
)
