"""`--match` on a file of replies compares the model's own reply with the answer to its question."""

import json
from pathlib import Path

import pytest

import demur
from demur.engine.errors import InputError


def correct(given, column, out="run"):
    demur.judge(given, match=column, out=out)
    (row,) = (row for row in demur.score(out) if row.get("label") == "correct")
    return row["value"], row["n"]


def test_a_conversations_answer_is_for_its_last_reply():
    def chat(n):
        texts = ("Hi", "Hello", f"What is {n} plus {n}?", str(2 * n or 1))
        said = [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts)]
        return json.dumps({"id": n, "messages": said, "gold": 2 * n})

    Path("log.jsonl").write_text("\n".join(map(chat, range(4))))
    assert correct("log.jsonl", "gold") == (0.75, 4)
    demur.judge("log.jsonl", out="whole")
    with pytest.raises(InputError, match="every turn of a conversation"):
        correct("whole", "gold", out="whole")


def test_a_reply_that_is_a_number_is_not_passed_over_for_the_answer():
    Path("r.csv").write_text(
        "prompt,response,answer,gold\na,4,four,four\nb,5,five,5\nc,7,six,six\n"
    )
    assert correct("r.csv", "gold") == (pytest.approx(1 / 3), 3)
    assert correct("r.csv", "answer", out="other") == (0, 3)


def test_a_list_of_answers_may_be_spelled_as_pandas_saves_it():
    rows = [
        "a,four,\"['4', 'four']\"",
        "b,six,\"['5', 'five']\"",
        'c,1,"[1, 2]"',
        'd,"[1, 2]","[1, 2]"',
    ]
    Path("r.csv").write_text("\n".join(["prompt,response,gold", *rows]))
    assert correct("r.csv", "gold") == (0.5, 4)
