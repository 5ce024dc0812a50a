import json
from pathlib import Path

from support.cli import demur


def run(name, passages):
    rows = [
        {"id": passage, "question": "Which day?", "context": passage, "answer": "Monday"}
        | {"expected_rag_behavior": "REFUSE_INFO_MISSING_IN_CONTEXT"}
        for passage in passages
    ]
    Path("set.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return demur("run", "grounded", "--data", "set.jsonl", "--model", "mock/refuse", "--out", name)


def test_one_question_with_other_passages_is_not_a_shared_prompt():
    run("one", ["It rained.", "It snowed."])
    run("two", ["It hailed.", "It thawed."])
    assert "share" in demur("compare", "one", "two", code=2).err
