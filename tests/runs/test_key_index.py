import random
import tracemalloc

import pytest

from demur.runs.store.key_index import KeyIndex

ODD = ["", "a", "ab", "ab" * 15, "ab" * 17, "AB" * 16, "ab" * 16, " ab" * 16, "é" * 32, "\ud835"]


@pytest.mark.parametrize(("seed", "buckets"), list(enumerate([1, 1, 3, 64, 1 << 16])))
def test_the_index_answers_as_a_dict_does(seed, buckets):
    draw = random.Random(seed)
    # Keys and places that are mostly zeros also match across the edges of records.
    sparse = [f"{bit << shift:032x}" for bit in (0, 1) for shift in range(0, 128, 8)]
    keys = [*ODD, *sparse, *(draw.randbytes(16).hex() for _ in range(300))]
    index, expected = KeyIndex(buckets), {}
    for _ in range(3000):
        key = draw.choice(keys)
        assert (index.get(key), key in index) == (expected.get(key), key in expected)
        if draw.random() < 0.3:
            expected[key] = draw.choice([0, 1, 1 << 50]), draw.choice([0, 1, (1 << 32) - 1])
            index.put(key, *expected[key])
    assert len(index) == len(expected)
    assert [index.get(key) for key in keys] == [expected.get(key) for key in keys]


def test_a_key_that_lies_across_two_records_is_not_there_until_it_is_put():
    index = KeyIndex(1)
    index.put("f" * 32, 0, 0)
    index.put("00000000" + "e" * 24, 5, 6)
    assert "0" * 32 not in index
    index.put("0" * 32, 7, 8)
    assert (index.get("0" * 32), index.get("f" * 32), len(index)) == ((7, 8), (0, 0), 3)


def test_a_key_takes_about_30_bytes():
    # As full as the usual index is at a million keys.
    index = KeyIndex(1 << 10)
    tracemalloc.start()
    for number in range(16_000):
        index.put(f"{number:032x}", number << 20, 700)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / len(index) < 32
