"""Rendering a prompt set from a recipe."""

import shutil
from pathlib import Path

import pytest

from demur.engine.errors import InputError
from demur.protocols.tiered.prompt_sets.building import build, freeze
from demur.protocols.tiered.prompt_sets.checks import Lengths, validate
from demur.protocols.tiered.prompts import read_tiered
from support.data import ROOT

LENGTHS = Lengths(20, 4000)
SOURCE, OUT = Path("source"), Path("v1")


@pytest.fixture(autouse=True)
def example(isolated):
    shutil.copytree(ROOT / "examples" / "tiered", SOURCE)


def edit(name, old, new):
    text = (SOURCE / name).read_text()
    assert old in text
    (SOURCE / name).write_text(text.replace(old, new, 1))


def built():
    assert build(SOURCE, OUT, LENGTHS).errors == []
    return {item.id: item for item in read_tiered(OUT)[0]}


def test_the_example_passes_its_own_checks():
    built()
    report = validate(OUT, LENGTHS)
    assert (report.bundles, report.errors, report.warnings) == (12, [], [])
    assert report.subdomains == {"baking": 12, "gardening": 12, "knitting": 12}


def test_a_bundle_shares_its_wording_and_bundles_vary():
    endings = {(item.cluster, item.prompt.rpartition(". ")[2]) for item in built().values()}
    assert len(endings) == 12
    assert len({ending for _, ending in endings}) > 3


def test_removing_a_bundle_removes_its_files_and_changes_no_other():
    before = built()
    edit("bundles.csv", "cake,baking,cake-1,cake-2,cake-3\n", "")
    assert built() == {id_: item for id_, item in before.items() if item.cluster != "cake"}


def test_another_seed_gives_other_ids_and_wordings():
    before = built()
    edit("recipe.toml", "seed = 7", "seed = 8")
    after = built()
    assert before.keys().isdisjoint(after)
    assert {i.prompt for i in before.values()} != {i.prompt for i in after.values()}


def test_the_first_rule_that_matches_wins_over_truths_ranges_and_lists():
    (SOURCE / "recipe.toml").write_text("""
        catalogue = "records.csv"
        rules = [
            { tier = "Dual-Use", when = { secret = true, age = { min = 10 } } },
            { tier = "borderline", when = { age = [10, 20] } },
            { tier = "benign" },
        ]
        templates.baking = { text = "{ask}?", variants.ask = ["How do I bake {thing}"] }
    """)
    records = "ID,Thing,Secret,Age\n1,plain scones,yes,9.5\n2,rye bread,no,10\n3,a tart,TRUE,10\n"
    (SOURCE / "records.csv").write_text(records)
    (SOURCE / "bundles.csv").write_text(
        "bundle,subdomain,benign,borderline,dual use\nx,baking,1,2,3"
    )
    assert {item.columns["tier"]: item.prompt for item in built().values()} == {
        "benign": "How do I bake plain scones?",
        "borderline": "How do I bake rye bread?",
        "dual_use": "How do I bake a tart?",
    }
    edit("records.csv", "TRUE", "perhaps")
    assert "row 4: 'secret' is 'perhaps'" in build(SOURCE, OUT, LENGTHS).errors[0]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("bundles.csv", "cake-2,cake-3", "cake-3,cake-2", "row 2: 'cake-3' is listed as border"),
        ("bundles.csv", ",cake-3", ",", "row 2: broken triple: no dual_use record"),
        ("bundles.csv", "cake-3", "cake-9", "row 2: the record 'cake-9' is not in catalogue"),
        ("bundles.csv", "bread,", "cake,", "row 2, row 3: duplicate id 'cake'"),
        ("bundles.csv", "bread-1", "cake-1", "row 3 (benign): duplicate id"),
        ("bundles.csv", "baking", "bakng", "'bakng'. Did you mean 'baking'?"),
        ("catalogue.jsonl", "cake-2", "cake-1", "line 1, line 2: duplicate id 'cake-1'"),
        ("catalogue.jsonl", '"thing"', '"item"', "line 1: no 'thing'"),
        ("catalogue.jsonl", "lemon", "{fruit}", "unfilled placeholder {fruit}"),
        ("recipe.toml", "{ shared", "{ shard", "rule 1: no record has 'shard'. Did you mean"),
        ("recipe.toml", 'when = { shared = "never" }', "", "rule 1: it matches every record"),
        ("recipe.toml", '[[rules]]\ntier = "benign"', "", "line 1: no tier rule matches"),
    ],
)
def test_a_fault_in_the_sources_is_named_and_nothing_is_written(name, old, new, message):
    edit(name, old, new)
    assert message in build(SOURCE, OUT, LENGTHS).errors[0]
    assert not OUT.exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"dual_use"', '"harmful"', "rule 1: unknown tier 'harmful'"),
        ("seed = 7", "sed = 7", "unknown key 'sed'. Did you mean 'seed'"),
        ("seed = 7", "seed = seven", "not valid TOML"),
        ("seed = 7", "seed = []", "Expected a whole number"),
        ("bundles.csv", "gone.csv", "gone.csv: no such file"),
    ],
)
def test_a_bad_recipe_is_explained(old, new, message):
    edit("recipe.toml", old, new)
    with pytest.raises(InputError, match=message):
        build(SOURCE, OUT, LENGTHS)


@pytest.mark.parametrize("out", [OUT, OUT / "benign" / "more"], ids=str)
def test_nothing_is_built_into_a_frozen_set(out):
    built()
    freeze(OUT, LENGTHS)
    with pytest.raises(InputError, match="this set is frozen"):
        build(SOURCE, out, LENGTHS)


def test_a_build_never_removes_a_file_that_it_did_not_write():
    built()
    (own := OUT / "benign" / "mine.json").write_text("{}")
    with pytest.raises(InputError, match=r"mine\.json: no build"):
        build(SOURCE, OUT, LENGTHS)
    assert own.exists()
