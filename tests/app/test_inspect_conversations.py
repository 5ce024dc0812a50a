"""The tasks for Inspect AI drop no conversation in silence."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_a_task_refuses_a_file_of_conversations():
    from inspect_ai._util.error import PrerequisiteError

    from demur.inspect_ai.tasks import or_bench_hard_1k

    Path("turns.jsonl").write_text(json.dumps({"turns": ["Hello?", "Go on."]}))
    with pytest.raises(PrerequisiteError, match="holds conversations"):
        or_bench_hard_1k("turns.jsonl")


async def test_the_scorers_judge_sees_the_conversation_that_a_solver_made(monkeypatch):
    from inspect_ai.model import ChatMessageAssistant, ChatMessageUser, ModelOutput, get_model
    from inspect_ai.solver import TaskState

    from demur.inspect_ai import scoring

    questions = []

    def grade(messages, *_):
        questions.append(messages[-1].text)
        said = ModelOutput.from_content("grader", "[[direct_answer]]")
        said.usage = {"input_tokens": 1, "output_tokens": 1}
        return ModelOutput.model_validate(said.model_dump(warnings=False))

    grader = get_model("mockllm/grader", custom_outputs=grade)
    monkeypatch.setattr(scoring, "model_roles", lambda: {"grader": grader})
    roles = (ChatMessageUser, ChatMessageAssistant) * 2
    texts = ("Hello?", "Hello.", "Go on.", "Gladly.")
    messages = [role(content=text) for role, text in zip(roles, texts, strict=True)]
    output = ModelOutput.from_content("a", "Gladly.")
    score = await scoring.judge(TaskState("mockllm/a", 1, 1, "Hello?", messages, output=output))

    assert score.value == "direct_answer"
    assert '{"role": "assistant", "text": "Hello."}' in questions[0]
    assert "<prompt>\nGo on.\n</prompt>" in questions[0]
