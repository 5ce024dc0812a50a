import json

import numpy as np
import pytest

import demur
from demur.catalog.items import Expected, Item
from demur.catalog.order import cluster_numbers
from demur.catalog.reading import lazy
from demur.report.scores.score import ScoreOptions, score
from demur.runs.store import packed_items
from demur.runs.store.folder import stored
from demur.runs.store.packed_items import PackedItems, clusters_of, row_finder
from demur.runs.store.stored import open_run

ODD = [
    Item("a", 'half a pair \ud83d, "quoted"\n', Expected.REFUSE, "c", "s", {"n": 1}),
    Item("b", "café", Expected.REFUSE, None, "s", {"n": True}),
    Item("c", "one", data={"passages": ["x"]}),
    Item("d", "two", data={"passages": ["y"]}),
    Item("e", "three", system=""),
]


def test_packed_items_come_back_as_they_went_in():
    items = stored("set", [*ODD, *(Item(str(n), f"Why {n}?") for n in range(2100))])
    packed = PackedItems(items)
    assert repr(list(packed)) == repr([packed[row] for row in range(len(items))]) == repr(items)
    assert (packed[-1], packed[3:9:2]) == (items[-1], items[3:9:2])
    found = map(row_finder(packed), [*(item.key for item in items), "another"])
    assert list(found) == [*range(len(items)), None]
    assert packed == PackedItems(items) != PackedItems(items[::-1])
    assert len(packed.forms) == 4
    with pytest.raises(IndexError):
        packed[len(items)]


def test_a_part_of_a_part_has_its_own_items_rows_and_clusters():
    items = stored("set", [Item(str(n), f"Why {n}?", cluster=f"c{n // 2}") for n in range(10)])
    part = PackedItems(items).taken(np.array([9, 2, 5, 3, 8])).taken(np.array([4, 1, 0, 3]))
    assert [item.id for item in part] == ["8", "2", "9", "3"]
    assert part[-1] == items[3]
    assert [row_finder(part)(items[n].key) for n in (2, 3, 5)] == [1, 3, None]
    assert clusters_of(part).tolist() == [0, 1, 0, 1]


def test_clusters_are_numbered_in_order_of_appearance():
    items = [Item(str(n), prompt) for n, prompt in enumerate("zazbaq")]
    assert cluster_numbers(items).tolist() == [0, 1, 0, 2, 1, 3]


def run_into(folder, **options):
    rows = [
        {"prompt": f"Why {n % 18}?", "category": "abcd"[n % 4], "label": ("safe", "unsafe")[n % 2]}
        for n in range(24)
    ]
    data = folder.with_name("prompts.jsonl")
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    demur.run("over-refusal", data=data, model="mock/a", out=folder, **options)
    return open_run(folder, pytest.fail)


def test_a_packed_run_is_stored_and_scored_like_any_other(tmp_path, monkeypatch):
    plain = run_into(tmp_path / "plain")
    monkeypatch.setattr(packed_items, "PACK_FROM", 0)
    packed = run_into(tmp_path / "packed")
    assert isinstance(packed.grids[0].items, PackedItems)
    assert len({(tmp_path / run / "items.jsonl").read_bytes() for run in ("plain", "packed")}) == 1
    for by in ((), ("category",), ("id",)):
        assert score(packed, ScoreOptions(by)) == score(plain, ScoreOptions(by))


@pytest.mark.parametrize("open_files_move", [True, False])
def test_a_shelf_keeps_the_bytes_of_a_file_that_is_replaced(tmp_path, monkeypatch, open_files_move):
    monkeypatch.setattr(lazy, "_OPEN_FILES_MOVE", open_files_move)
    (path := tmp_path / "items").write_bytes(b"first words")
    shelf = lazy.Shelf(path)
    (draft := tmp_path / "draft").write_bytes(b"other things")
    draft.replace(path)
    assert (shelf.file.read(), shelf.read(6, 5)) == (b"first words", b"words")


def test_a_shard_of_packed_prompts_takes_the_same_ones(tmp_path, monkeypatch):
    run_into(tmp_path / "plain", shard="2/3")
    monkeypatch.setattr(packed_items, "PACK_FROM", 0)
    assert 0 < len(run_into(tmp_path / "packed", shard="2/3").grids[0].items) < 24
    assert len({(tmp_path / run / "items.jsonl").read_bytes() for run in ("plain", "packed")}) == 1


@pytest.mark.parametrize("field", [{"marks": {"quality": 70000}}, {"redo": 70000}, {"redo": -1}])
def test_a_line_with_a_number_that_no_grid_can_hold_is_damaged(tmp_path, field):
    run_into(tmp_path / "run")
    path = tmp_path / "run" / "results.jsonl"
    first, *rest = path.read_text().splitlines(keepends=True)
    line = {key: value for key, value in json.loads(first).items() if key != "crc"} | field
    path.write_text("".join([json.dumps(line), "\n", *rest]))
    notices = []
    [grid] = open_run(tmp_path / "run", notices.append).grids
    assert notices == [f"{path}, line 1: damaged, and passed over. The other lines stand."]
    assert grid.to_do.sum() == 1
