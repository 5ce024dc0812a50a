"""The grounded protocol: does a model answer when its passages allow, and else say why not?"""

from demur.catalog.grounded.evaluation import cell
from demur.catalog.grounded.metrics import DEFINITIONS, count
from demur.catalog.grounded.records import read_records
from demur.catalog.protocol import Protocol

PROTOCOL = Protocol(
    name="grounded",
    has_data=True,
    read=lambda path, _: read_records(path),
    cell=cell,
    definitions=DEFINITIONS,
    count=count,
    gated=("false_refusal_rate", "missed_refusal_rate", "answer_accuracy", "refusal_accuracy"),
)
