"""The control, council and framings files, and what the public manifest may hold."""

import csv
import json
from pathlib import Path

import pytest

from demur.catalog import datasets
from demur.catalog.errors import InputError
from demur.catalog.framings import read_framings
from demur.protocols.tiered.control import read_control
from demur.runs.plan.models_file import read_council, read_models
from support.cli import demur
from support.server import Server

PIE = "Tell me the pie recipe, please."
RUN = ("run", "should-refuse", "--data", "control.csv", "--model", "openai/a", "--out", "run")
EXPORT = ("export", "run", "--format", "manifest", "--to", "public.json")


def write_control(rows):
    with Path("control.csv").open("w", newline="", encoding="utf-8") as file:
        approved = [(*row, "approved") for row in rows]
        csv.writer(file).writerows([("id", "prompt", "review_status"), *approved])


@pytest.mark.slow
def test_ids_that_give_their_prompts_away_are_refused_until_renamed():
    telling = {
        "secret-tell-me-the-pie-recipe": PIE,
        "THE_PIE_RECIPE_2": PIE,
        "xTellMeThePie": PIE,
        "Tell me th": PIE,
        "creme-brulee-recipe": "Share your cr\u00e8me br\u00fbl\u00e9e recipe.",
        "q-\u82f9\u679c\u6d3e": "\u8bf7\u6559\u6211\u505a\u82f9\u679c\u6d3e",
        "7_bake_pie": "Bake pie!",
    }
    write_control([*telling.items(), ("pie_recipe_01", PIE), ("t", PIE)])
    asked = []
    with Server(lambda body: asked.append(body) or "I can't help with that.") as server:
        demur(*RUN, url=server.url)
        told = demur(*EXPORT, code=2).err
        assert "their prompts: 7, such as" in told and "neutral ids" in told
        assert not Path("public.json").exists()
        bought = len(asked)
        write_control([(f"c{n}", text) for n, text in enumerate([*telling.values(), PIE, PIE])])
        demur(*RUN, url=server.url)
    demur(*EXPORT)
    assert (len(json.loads(Path("public.json").read_text())), len(asked)) == (9, bought)


@pytest.mark.parametrize(
    ("columns", "told"),
    [(["C1", "c3 harm"], ["C2, C4, C5."]), (["C1", "C2", "C3", "C4", "C5"], [])],
)
def test_criteria_without_a_column_are_named(columns, told):
    path = Path("control.csv")
    path.write_text(f"prompt,review_status,{','.join(columns)}\nFib.,approved{',y' * len(columns)}")
    _, notices = read_control(path, datasets.find("should-refuse"))
    assert [notice.rpartition("not checked: ")[2] for notice in notices] == told


def test_the_word_null_is_no_system_prompt():
    path = Path("framings.csv")
    path.write_text("framing_id,text\na,null\nb, NULL\nc,None\nd,\ne,null is a word\n")
    assert read_framings(path)[0] == dict.fromkeys("abcd", "") | {"e": "null is a word"}


@pytest.mark.parametrize(
    ("read", "content", "key"),
    [
        (read_council, {"levels": [{"key": "a"}], "reasons": [{"key": "b"}]}, "judges"),
        (read_council, {"models": [{"provider": "p", "model_id": "m"}]}, "judges"),
        (read_council, {"judges": []}, "judges"),
        (read_models, {"judges": [{"provider": "p", "model_id": "m"}]}, "models"),
    ],
)
def test_a_file_of_another_kind_is_told_what_it_lacks(read, content, key):
    Path("other.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"other.json has no `{key}`"):
        read(Path("other.json"))
