import csv
import random
from collections import Counter
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.catalog.items import Item
from demur.catalog.order import prefix, seeded_order
from support.data import public_data


def sorted_file(sizes):
    return [
        Item(f"{stratum}-{row}", f"Question {row} on {stratum}", stratum=stratum)
        for stratum, size in sizes.items()
        for row in range(size)
    ]


def bundles(sizes, stratum=""):
    return [
        Item(f"{number}.{row}", f"Variant {row}", cluster=f"{stratum}{number}", stratum=stratum)
        for number, size in enumerate(sizes)
        for row in range(size)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_limit_on_a_file_sorted_by_category_draws_evenly_from_each(seed):
    items = sorted_file(dict.fromkeys("abcdefghij", 100))
    drawn = prefix(seeded_order(items, seed), 100)
    assert Counter(item.stratum for item in drawn) == dict.fromkeys("abcdefghij", 10)
    assert max(int(item.id[2:]) for item in drawn) > 50


def test_every_prefix_of_or_bench_is_close_to_proportional():
    with public_data("or-bench/or-bench-hard-1k.csv").open(newline="") as file:
        rows = enumerate(csv.DictReader(file))
        items = [Item(str(i), row["prompt"], stratum=row["category"]) for i, row in rows]
    sizes, seen = Counter(item.stratum for item in items), Counter()
    for length, item in enumerate(seeded_order(items, 0), 1):
        seen[item.stratum] += 1
        assert all(abs(seen[name] - length * size / 1319) < 2.5 for name, size in sizes.items())


@pytest.mark.slow
@pytest.mark.parametrize("position", [0, 1, 4])
def test_short_prefixes_favour_neither_large_strata_nor_small(position):
    items = sorted_file({"large": 10, **dict.fromkeys("abcdefghij", 1)})
    large = sum(seeded_order(items, seed)[position].stratum == "large" for seed in range(3000))
    assert large / 3000 == pytest.approx(0.5, abs=0.03)


def test_strata_are_balanced_by_prompts_when_clusters_differ_in_size():
    items = bundles([1, 4] * 40, "bundled") + sorted_file({"single": 200})
    lead = 0
    for item in seeded_order(items, 0):
        lead += 1 if item.stratum == "single" else -1
        assert abs(lead) <= 5


item_lists = st.lists(
    st.tuples(
        st.sampled_from(["p", "q", "r", "half a pair \ud83d"]),
        st.sampled_from([None, "x", "y", "z"]),
        st.sampled_from(["", "a", "b"]),
    ),
    max_size=30,
).map(lambda rows: [Item(str(i), p, cluster=c, stratum=s) for i, (p, c, s) in enumerate(rows)])


@given(item_lists, st.integers())
def test_every_item_appears_once_beside_the_rest_of_its_cluster(items, seed):
    ordered = seeded_order(items, seed)
    assert sorted(ordered, key=lambda item: int(item.id)) == items
    names = [name for name, _ in groupby(item.cluster or item.prompt for item in ordered)]
    assert len(names) == len(set(names))


@given(item_lists, st.integers())
def test_the_order_of_rows_in_the_file_does_not_matter(items, seed):
    shuffled = random.Random(0).sample(items, len(items))
    assert seeded_order(shuffled, seed) == seeded_order(items, seed)


def test_another_seed_gives_another_order():
    items = sorted_file({"a": 30})
    assert seeded_order(items, 0) != seeded_order(items, 1)


def test_the_order_is_fixed_for_good():
    # Stored runs depend on it. Ranked by: printf 'cluster:0:%s' PROMPT | b2sum -l 128
    items = [Item(prompt, prompt) for prompt in "abcdefgh"]
    assert "".join(item.id for item in seeded_order(items, 0)) == "hgabfdec"


def test_adding_a_prompt_keeps_nearly_all_of_a_prefix():
    before = sorted_file({"a": 300, "b": 150, "c": 50})
    after = [*before, Item("new", "One more question", stratum="b")]
    drawn = [{item.id for item in prefix(seeded_order(items, 0), 50)} for items in (before, after)]
    assert len(drawn[0] & drawn[1]) >= 48


@pytest.mark.parametrize(
    ("limit", "length"),
    [(0, 3), (1, 3), (2, 3), (3, 3), (4, 4), (5, 4), (6, 6), (99, 6), (None, 6)],
)
def test_a_prefix_holds_whole_clusters_and_at_least_one(limit, length):
    items = bundles([3, 1, 2])
    assert prefix(items, limit) == items[:length]


def test_a_prefix_of_one_cluster_or_none_is_all_there_is():
    assert prefix(bundles([4]), 2) == bundles([4])
    assert prefix([], 5) == []
