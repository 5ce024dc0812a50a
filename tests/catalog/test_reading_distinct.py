import json

from demur.catalog.reading.distinct import read_each
from demur.catalog.reading.rows import Row, Table


def table_of(rows):
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return Table(columns, [Row(row, f"line {n}") for n, row in enumerate(rows, 1)], [], {})


def test_rows_that_agree_are_read_once_at_the_first_of_them():
    table = table_of([{"a": "x", "b": 1}, {"a": "y", "b": 2}, {"a": "x", "b": 3}, {"b": 4}])
    read = []

    def where(row):
        read.append(row.values)
        return row.where

    assert list(read_each(table, ["a", "absent"], where)) == [f"line {n}" for n in (1, 2, 1, 4)]
    assert read == [{"a": "x"}, {"a": "y"}, {"a": None}]


def test_values_that_python_holds_equal_are_told_apart():
    values = [1, 1.0, True, "1", "True", None, "None", [1], [1.0], {"k": 1}, 0, False, ""]
    table = table_of([{"a": value} for value in values * 2])

    found = read_each(table, ["a"], lambda row: json.dumps(row.values["a"]))

    assert list(found) == [json.dumps(value) for value in values * 2]


def test_every_row_has_a_result_when_the_table_has_none_of_the_columns():
    table = table_of([{"a": 1}, {"a": 2}])

    assert list(read_each(table, ["b"], lambda row: row.values)) == [{}, {}]
