from demur.catalog.prompts import read_prompts


def test_items_share_the_same_columns_but_not_ones_that_are_only_equal(tmp_path):
    values = ["1", "true", "1.0", '"1"', "[1]", "1"]
    rows = (f'{{"prompt": "Count to {n}.", "own": {value}}}\n' for n, value in enumerate(values))
    (path := tmp_path / "prompts.jsonl").write_text("".join(rows))
    items, _ = read_prompts(path)
    assert [type(item.columns["own"]) for item in items] == [int, bool, float, str, list, int]
    assert items[0].columns is items[-1].columns
