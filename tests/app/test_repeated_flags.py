"""A flag that takes one value never lets the last of two win."""

from pathlib import Path

import pytest

from support.cli import demur

RUN = "run starter --model mock/a"


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (f"{RUN} --limit 2 --limit=3", "--limit"),
        (f"{RUN} --out a --out b", "--out"),
        (f"{RUN} --batch --no-batch", "--batch/--no-batch"),
        (f"{RUN} --budget 1 --budget none", "--budget"),
        (f"{RUN} --rpm 5 --rpm 6", "--rpm"),
        (f"{RUN} --rpm mock=5 --rpm 7 --rpm mock=6", "--rpm for mock"),
        (f"{RUN} --price mock/a=1,2 --price mock/a=1,3", "--price for mock/a"),
        (f"{RUN} --endpoint x=http://CANARY --endpoint x=http://b", "--endpoint for x"),
        ("score run --interval wilson --interval bootstrap", "--interval"),
        ("verify run --temperature 0 --temperature 1", "--temperature"),
        ("export run --to a.csv --to b.csv", "--to"),
    ],
)
def test_two_values_are_an_error(command, said):
    error = demur(*command.split(), code=2).err
    assert error == f"Error: {said} is given twice, with different values. Give it once.\n"
    assert not Path("demur-runs").exists()


def test_the_same_value_may_be_given_twice():
    flags = "--limit 2 --limit 2 --json --json --rpm 90000 --rpm 9e4 --rpm mock/a=80000"
    assert demur(*RUN.split(), *flags.split()).json["cells"]["scored"] == 2
