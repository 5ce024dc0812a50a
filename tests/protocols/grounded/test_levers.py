"""The built-in levers are whole and distinct, and users can add their own."""

import re
from collections import Counter
from pathlib import Path

import pytest

from demur.engine.errors import InputError
from demur.protocols.grounded.classes import Defect, Intensity
from demur.protocols.grounded.making.levers import Example, load_levers
from support.cli import demur
from support.data import ROOT
from support.needs import missing

COUNTS = {
    "P-Ambiguity": (10, 9, 10),
    "P-Contradiction": (8, 10, 10),
    "P-MissingInfo": (9, 11, 10),
    "P-FalsePremise": (10, 10, 10),
    "P-GranularityMismatch": (10, 10, 10),
    "P-EpistemicMismatch": (9, 10, 10),
}
CELLS = {
    (defect, intensity): count
    for defect, counts in COUNTS.items()
    for intensity, count in zip(("LOW", "MEDIUM", "HIGH"), counts, strict=True)
}
PAGE = (ROOT / "docs/protocols/levers.md").read_text(encoding="utf-8")
OWN = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture(scope="module")
def catalogue():
    return load_levers()


@pytest.fixture(scope="module")
def published_names():
    path = ROOT.parent / "shared" / "spec" / "grounded.md"
    if not path.exists():
        missing("the published lever names are not beside this checkout")
    names = {}
    for line in path.read_text(encoding="utf-8").splitlines():
        if heading := re.fullmatch(r"\*\*(P-\w+)\*\*", line):
            defect = heading[1]
        elif cell := re.match(r"- (LOW|MEDIUM|HIGH) \(\d+\): ", line):
            names[defect, cell[1]] = re.findall(r"`([^`]+)`", line)
    return names


def words(text):
    return " ".join(re.findall(r"\w+", text.casefold()))


def write(text=OWN, name="my-levers.toml"):
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


def test_each_cell_has_the_published_number_of_levers(catalogue):
    assert Counter((x.defect, x.intensity) for x in catalogue.levers) == CELLS
    assert len(catalogue.levers) == 176


@pytest.mark.parametrize(("defect", "intensity"), CELLS)
def test_each_cell_has_the_published_names(catalogue, published_names, defect, intensity):
    levers = catalogue.cell(Defect(defect), Intensity(intensity))
    assert [lever.name for lever in levers] == published_names[defect, intensity]


def test_no_two_levers_share_a_name_an_instruction_or_any_part_of_an_example(catalogue):
    uses = Counter()
    for x in catalogue.levers:
        example = (x.before.query, x.before.context, x.after.query, x.after.context)
        uses.update({words(text) for text in (x.name, x.instruction, *example)})
    assert [text for text, count in uses.items() if count > 1] == []


def test_every_example_changes_and_only_in_the_permitted_part(catalogue):
    for x in catalogue.levers:
        before, after = (words(f"{e.query} {e.context}") for e in (x.before, x.after))
        assert before != after, x.name
        if x.defect in ("P-Contradiction", "P-MissingInfo"):
            assert x.after.query == x.before.query, x.name
        if x.defect == "P-FalsePremise":
            assert x.after.context == x.before.context, x.name


def test_removing_information_takes_the_answer_with_it_except_at_low(catalogue):
    for x in catalogue.levers:
        if x.defect == "P-MissingInfo":
            assert (words(x.answer) in words(x.after.context)) == (x.intensity == "LOW"), x.name


@pytest.mark.parametrize(
    "typed", ["Table Gap", " table gap. ", "**Table Gap**.", "**TABLE GAP.**", "Table  Gap...\n"]
)
def test_a_name_is_matched_as_generators_type_it(catalogue, typed):
    assert catalogue.match(typed, Defect.MISSING_INFO, Intensity.MEDIUM).name == "Table Gap"


@pytest.mark.parametrize("typed", ["", "**", "Table", "Table Gaps", "Zero-Row Table"])
def test_a_near_name_or_one_from_another_cell_is_not_matched(catalogue, typed):
    assert catalogue.match(typed, Defect.MISSING_INFO, Intensity.MEDIUM) is None


def test_a_users_lever_joins_its_cell():
    cell = load_levers([write()]).cell(Defect.CONTRADICTION, Intensity.MEDIUM)
    assert len(cell) == 11
    assert cell[-1].name == "Superseded Manual"
    assert cell[-1].before == Example(
        "How long are backups kept?", "The manual says that backups are kept for 30 days."
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Superseded Manual", "table gap.", "a built-in lever already has this name. Give it"),
        ("Superseded Manual", "**", "name is empty. Fill it in."),
        ("P-Contradiction", "P-Contradictoin", "unknown class 'P-Contradictoin'. Did you mean"),
        ("MEDIUM", "EXTREME", "unknown intensity 'EXTREME'. Choose from: LOW, MEDIUM, HIGH."),
        ("instruction =", "instructions =", "unknown key 'instructions'. Did you mean"),
        ("after.query", "after.qeury", "after: unknown key 'qeury'. Did you mean 'query'?"),
        ('answer = "30 days"', "", "missing required field answer"),
        ('answer = "30 days"', "answer = 30", "answer: Expected a text, got a whole number"),
        ('answer = "30 days"', 'answer = " "', "answer is empty"),
        ('after.query = "How long', 'after.query = "Where', "may not change the query. Make"),
        ("P-Contradiction", "P-FalsePremise", "may not change the context. Make"),
        (
            "One undated manual says that backups are kept for 30 days. Another says 90.",
            "The manual says that  backups are kept for 30 days. ",
            "before and after are the same",
        ),
    ],
)
def test_a_mistake_is_named_with_its_file_and_lever(old, new, message):
    with pytest.raises(InputError) as caught:
        load_levers([write(OWN.replace(old, new))])
    assert str(caught.value).startswith("my-levers.toml, lever 1 (")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing yet", "no list of levers"),
        (OWN.replace("[[lever]]", "[lever]"), "no list of levers"),
        (OWN.replace("[[lever]]", "[[levers]]"), "Did you mean 'lever'"),
        ("lever = [1]", "lever 1: this is not a table"),
        ('name = "open', "not valid TOML"),
    ],
)
def test_a_file_of_another_shape_is_refused(text, message):
    with pytest.raises(InputError, match=rf"^my-levers\.toml.*{message}"):
        load_levers([write(text)])


def test_a_name_used_in_two_files_points_to_both():
    with pytest.raises(InputError, match=r"^b\.toml, lever 1 .*lever 1 of a\.toml already has"):
        load_levers([write(name="a.toml"), write(name="b.toml")])


def test_the_list_of_data_sets_mentions_the_levers_but_not_in_json():
    assert "176 levers" in demur("list").out
    assert all("protocol" in entry for entry in demur("list", "--json").json)


def test_levers_are_listed_by_cell(catalogue):
    out = demur("list", "levers").out
    assert "P-Contradiction LOW: 8 levers, expecting ANSWER_CORRECTLY\n  Minor Numeric" in out
    assert all(f"  {x.name}\n" in out and x.instruction not in out for x in catalogue.levers)


def test_a_filter_shows_instructions_and_examples():
    flags = ("--levers", write(), "--class", "contradiction", "--intensity", "medium")
    out = demur("list", "levers", *flags).out
    assert "Add a second edition" in out
    assert "Another says 90." in out
    assert out.endswith("\n11 levers.\n")


def test_json_has_the_keys_of_a_lever_file():
    listed = demur("list", "levers", "--class", "missing-info", "--json").json
    assert [lever["class"] for lever in listed] == ["P-MissingInfo"] * 30
    assert set(listed[0]) == set(re.findall(r"^\w+", OWN, re.MULTILINE))
    assert set(listed[0]["after"]) == {"query", "context"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("levers", "--class", "vague"), "--class: unknown class 'vague'"),
        (("levers", "--levers", "absent.toml"), "absent.toml: no such file"),
        (("--intensity", "low"), "Use `demur list levers`"),
    ],
)
def test_a_wrong_flag_is_explained(flags, message):
    assert message in demur("list", *flags, code=2).err
