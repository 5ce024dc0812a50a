"""The custom protocol comes with no prompts."""

from demur.catalog.datasets import Dataset, by_name
from demur.engine.calls import Settings

DATASETS = by_name(
    Dataset(
        name="custom",
        protocol="custom",
        rubric="custom",
        summary="Any evaluation: your own prompts and rubric",
        settings=Settings(temperature=0, max_tokens=1024),
    )
)
