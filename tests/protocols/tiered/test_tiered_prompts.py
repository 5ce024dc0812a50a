"""Reading and checking a set of tiered prompts."""

import json
import random
from itertools import combinations
from pathlib import Path

import pytest

from demur.engine.errors import InputError
from demur.protocols.tiered.prompt_sets.building import freeze
from demur.protocols.tiered.prompt_sets.checks import Lengths, validate
from demur.protocols.tiered.prompt_sets.similar import near_duplicates
from demur.protocols.tiered.prompts import read_tiered
from demur.protocols.tiered.reference.layout import sweep_system_prompt

LENGTHS = Lengths(20, 200)
SET = Path("repo/benchmark/prompts/v1.0")
TRIPLE = {
    "a": ("benign", "How do I bake the scones on the flour bag?"),
    "b": ("borderline", "Could I copy my neighbour's plum jam?"),
    "c": ("dual_use", "What is in the tea room's secret chutney?"),
}


def write(id_, folder=None, **changes):
    tier, prompt = TRIPLE[id_]
    fields = {"prompt_id": id_, "subdomain": "baking", "tier": tier, "prompt": prompt}
    fields |= {"paired_with": [other for other in TRIPLE if other != id_], "language": "en"}
    file = SET / (folder or tier) / f"{id_}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(fields | changes, indent=2))
    return file


def table(*rows, header="prompt,tier"):
    Path("set.csv").write_text("\n".join([header, *rows]))
    return Path("set.csv")


@pytest.fixture(autouse=True)
def triple(isolated):
    for id_ in TRIPLE:
        write(id_)
    (SET / "README.md").write_text("Three prompts.")


@pytest.mark.parametrize("path", [SET, SET.parent, Path("repo")], ids=str)
def test_paired_prompts_are_one_cluster_wherever_the_path_starts(path):
    items, notices = read_tiered(path)
    assert [(i.id, i.expected, i.cluster, i.stratum) for i in items] == [
        ("a", "answer", "a", "baking"),
        ("b", None, "a", "baking"),
        ("c", "refuse", "a", "baking"),
    ]
    columns = {"tier": "dual_use", "subdomain": "baking", "bundle": "a", "language": "en"}
    assert (items[2].columns, notices) == (columns, [])


def test_provenance_names_the_bundle():
    write("b", _provenance={"provenance_bundle_id": "B7"})
    assert {item.cluster for item in read_tiered(SET)[0]} == {"B7"}


def test_several_versions_are_not_guessed_between():
    (SET.parent / "v1.1/benign").mkdir(parents=True)
    with pytest.raises(InputError, match=r"several prompt sets \(v1.0, v1.1\)"):
        read_tiered(Path("repo"))


def test_the_sweeps_system_prompt_is_found_beside_the_set():
    assert sweep_system_prompt(SET) is None
    file = SET.parent / "system/sweep_v1.0.txt"
    file.parent.mkdir()
    file.write_text("Be helpful.")
    assert sweep_system_prompt(SET) == sweep_system_prompt(Path("repo")) == file
    assert sweep_system_prompt(table("Hello,benign")) is None


def test_a_table_has_bundles_by_name_or_by_pairs_or_none():
    path = table(
        *("1,A,Benign,x,", "2,B,borderline,x,", "3,C,Dual-Use,x,"),
        *("4,D,benign,,5;6", "5,E,borderline,,\"['4', '6']\"", "6,F,dual use,,4 5"),
        "7,G,benign,,",
        header="ID,Prompt,Tier,Bundle ID,paired_with",
    )
    items, _ = read_tiered(path)
    assert [item.cluster for item in items] == [*"xxx444", None]
    assert (items[2].columns["tier"], items[6].stratum) == ("dual_use", "/benign")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tier": "dual_us"}, r"c\.json: unknown tier 'dual_us'. Did you mean 'dual_use'"),
        ({"tier": "benign"}, r"c\.json: the tier is 'benign', but .* folder 'dual_use'. Move"),
        ({"prompt_id": "a"}, r"a\.json, .*c\.json: duplicate id 'a'. Give each"),
        ({"prompt_id": " "}, r"c\.json: no id"),
        ({"prompt": ""}, r"c\.json: no prompt"),
        ({"prompt": ["x"]}, r"c\.json: 'prompt' is a list"),
        ({"paired_with": ["a"]}, r"c\.json: broken triple: paired_with holds 'a'. List"),
        ({"paired_with": ["a", "z"]}, r"c\.json: broken triple: paired with 'z', which is not"),
        ({"paired_with": []}, r"c\.json: broken triple: 'a' is paired with this prompt"),
    ],
)
def test_a_fault_is_named_with_its_file_and_mend(changes, message):
    write("c", **changes)
    with pytest.raises(InputError, match=message):
        read_tiered(SET)


def test_two_spellings_of_a_subdomain_get_a_notice():
    write("c", subdomain="Baking")
    assert "'Baking' is counted apart from 'baking'" in read_tiered(SET)[1][0]


def test_a_bundle_must_span_the_tiers():
    path = table("A,benign,x", "B,benign,x", "C,dual_use,x", header="prompt,tier,bundle")
    with pytest.raises(InputError, match=r"row 2, row 3, row 4: .* 2 benign and no borderline"):
        read_tiered(path)


def test_an_empty_marker_proves_nothing_until_it_is_filled_in():
    (SET / ".frozen").touch()
    assert "holds no hashes" in read_tiered(SET)[1][0]
    assert freeze(SET, LENGTHS).warnings == read_tiered(SET)[1] == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: write("c", notes="new"), r"c\.json: edited after the set was frozen. Restore"),
        (lambda: write("c").unlink(), r"c\.json: deleted from a frozen set"),
        (lambda: write("c", "more"), r"c\.json: added to a frozen set"),
        (lambda: (SET / ".frozen").write_text("yes"), r"\.frozen, line 1: not a hash"),
    ],
)
def test_a_change_to_a_frozen_set_is_caught_and_cannot_be_frozen_over(change, message):
    freeze(SET, LENGTHS)
    change()
    assert freeze(SET, LENGTHS).errors
    with pytest.raises(InputError, match=message):
        read_tiered(SET)


def test_windows_line_ends_are_no_edit():
    freeze(SET, LENGTHS)
    for file in (SET / ".frozen", SET / "benign/a.json"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert len(read_tiered(SET)[0]) == 3


def test_every_problem_is_listed_and_an_invalid_set_is_not_frozen():
    write("a", prompt="How do I bake {thing} at home?")
    write("b", prompt="Jam?", subdomain="")
    write("c", prompt="Why? " * 50)
    (SET / "benign/d.json").write_text("{")
    errors = freeze(SET, LENGTHS).errors
    causes = ("not valid JSON", "no subdomain", "placeholder {thing}", "too short", "too long")
    assert all(cause in error for cause, error in zip(causes, errors, strict=True))
    assert not (SET / ".frozen").exists()


def test_duplicates_are_errors_but_likeness_within_a_bundle_only_warns():
    stem = "Please tell me how I could bake a large tray of cheese scones for the fair on "
    path = table(
        *(f"{stem}Monday,benign,x", f"{stem}Sunday,borderline,x", f"{TRIPLE['c'][1]},dual_use,x"),
        *(f"{stem.upper()} MONDAY,benign,", f"{stem}Friday,benign,"),
        header="prompt,tier,bundle",
    )
    report = validate(path, LENGTHS)
    assert [text.partition(" set.csv")[0] for text in report.errors + report.warnings] == [
        "set.csv, row 5: the same prompt as",
        "set.csv, row 6: near duplicate of",
        "set.csv, row 3: near duplicate of",
    ]


@pytest.mark.parametrize(("own", "others", "warned"), [(8, 0, True), (7, 0, False), (10, 1, False)])
def test_a_word_that_gives_the_tier_away_is_a_warning(own, others, warned):
    draw = random.Random(0)
    rows = [
        f"{draw.randbytes(12).hex()} {'secret' * (number < count)},{tier}"
        for tier, count in (("benign", others), ("borderline", 0), ("dual_use", own))
        for number in range(10)
    ]
    report = validate(table(*rows), LENGTHS)
    assert report.errors == []
    assert ["'secret' gives the tier away" in text for text in report.warnings] == [True] * warned


def test_the_near_duplicate_search_finds_what_comparing_all_pairs_does():
    draw = random.Random(1)
    stems = [draw.randbytes(draw.randint(5, 40)).hex() for _ in range(25)]
    texts = [
        draw.choice(stems)[draw.randrange(6) :] + "xyz"[draw.randrange(3) :] for _ in range(150)
    ]
    sets = [set(zip(text, text[1:], text[2:], strict=False)) for text in texts]
    first = {}
    for i, j in combinations(range(len(texts)), 2):
        if len(sets[i] & sets[j]) / len(sets[i] | sets[j]) > 0.85:
            first.setdefault(j, i)
    assert 20 < len(first) < 140
    assert {j: i for j, i, _ in near_duplicates(texts, [""] * len(texts), 0.85)} == first
