"""Keys in a file's own fields do not reach the items."""

import csv
import json
from pathlib import Path

import pytest

from demur.catalog.prompts import read_prompts

KEY = "made-up-key-0123456789"


@pytest.mark.parametrize("spell", [json.dumps, repr], ids=["JSON", "pandas"])
def test_a_key_in_an_object_that_a_cell_spells_is_redacted(spell):
    plain = "{'plan':  'basic'}"
    with Path("log.csv").open("w", newline="") as file:
        meta = spell({"headers": {"Authorization": f"Bearer {KEY}"}, "week": "w1"})
        csv.writer(file).writerows([("prompt", "meta", "account"), ("Where is it?", meta, plain)])
    [item], _ = read_prompts(Path("log.csv"))
    assert KEY not in repr(item)
    assert json.loads(item.columns["meta"])["week"] == "w1"
    assert item.columns["account"] == plain
