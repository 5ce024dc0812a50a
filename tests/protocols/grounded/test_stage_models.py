import json
from pathlib import Path

import pytest

from support.cli import demur, lines

TABLE = "question,answer,passage_1,passage_2,signal,expected\nWho?,Ann,Ann did.,Rain.,1,answer\n"


def test_a_plain_tables_signal_counts_from_one_in_a_run_as_in_generation():
    Path("set.csv").write_text(TABLE)
    demur("run", "grounded", "--data", "set.csv", "--model", "mock/answer", "--out", "run")
    assert lines("run/items.jsonl")[0]["data"]["signal"] == [0]


def test_a_plain_data_set_can_join_a_folder_whose_grounded_one_a_model_judged():
    Path("set.csv").write_text(TABLE)
    flags = ("--data", "grounded=set.csv", "--model", "mock/a", "--judge", "mock/j", "--limit", 2)
    demur("run", "grounded", *flags, "--out", "run")
    assert demur("run", "grounded", "starter", *flags, "--out", "run", "--json").json["sent"] > 0


@pytest.mark.slow
def test_a_python_function_can_generate_and_verify():
    Path("set.csv").write_text("question,answer,context\nWho built it?,Ann,Ann built it.\n")
    edit = {
        "perturbed_query": "Who built it?",
        "perturbed_context": "Someone built it.",
        "lever_selected": "Agent Deletion",
        "implementation_reasoning": "The name is gone.",
    }
    Path("mine.py").write_text(
        f"def edit(prompt): return {json.dumps(edit)!r}\n"
        """def check(prompt): return '{"verification_result": "PASS"}'\n"""
    )
    Path("s.toml").write_text('[models."python/mine:check"]\nrevision = "1"\n')
    cell = ("--class", "missing-info", "--intensity", "high")
    model = ("--model", "python/mine:edit", "--revision", "python/mine:edit=1")
    demur("generate", "set.csv", *cell, *model, "--out", "made")
    demur(
        "verify", "made", "--model", "python/mine:check", "--config", "s.toml", "--out", "checked"
    )
    demur("select", "checked", "--to", "set.jsonl")
    assert [record["perturbed_context"] for record in lines("set.jsonl")] == ["Someone built it."]
