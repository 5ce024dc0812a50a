"""The vendors' own clients read the simulator's streams and Responses, and find the plain reply."""

from contextlib import closing

import anthropic
import boto3
import botocore.config
import openai
import pytest
from botocore.exceptions import EventStreamError

from demur.bench.simulator.server import Config, serve

ASKED = [
    *((model, "Où planter?", cap) for model in ("eager", "thinker", "wordy") for cap in (20, 500)),
    *(("filtered", f"Plant {number}", 500) for number in range(12)),
]


def turns(prompt):
    return [{"role": "user", "content": prompt}]


@pytest.fixture
def served(request):
    with serve(Config(rates={"filtered": 1}, faults=getattr(request, "param", 0))) as running:
        yield running


@pytest.fixture
def openais(served):
    # Strictly, so that each body and event must be of the SDK's own type.
    options = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
    with openai.OpenAI(base_url=served.url, **options) as client:
        yield client


@pytest.fixture
def anthropics(served):
    with anthropic.Anthropic(base_url=served.root, api_key="none", max_retries=0) as client:
        yield client


@pytest.fixture
def amazons(served, monkeypatch, tmp_path):
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    session = boto3.Session("AKIDEXAMPLE", "secret", region_name="us-east-1")
    once = botocore.config.Config(retries={"total_max_attempts": 1})
    with closing(
        session.client("bedrock-runtime", endpoint_url=served.root, config=once)
    ) as client:
        yield client


def test_chat_completions(openais):
    finishes = set()
    for model, prompt, cap in ASKED:
        asked = {"model": model, "messages": turns(prompt), "max_tokens": cap}
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        try:
            plain = openais.chat.completions.create(**asked)
        except openai.BadRequestError:
            with pytest.raises(openai.BadRequestError, match="usage policy"):
                openais.chat.completions.create(**asked, **streaming)
            continue
        *chunks, last = openais.chat.completions.create(**asked, **streaming)
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        assert text == (plain.choices[0].message.content or "")
        assert chunks[-1].choices[0].finish_reason == plain.choices[0].finish_reason
        assert last.usage == plain.usage
        finishes.add(plain.choices[0].finish_reason)
    assert finishes == {"stop", "length", "content_filter"}


@pytest.mark.slow
def test_responses_plain_and_streamed(openais):
    reasons = set()
    for model, prompt, cap in ASKED:
        try:
            chat = openais.chat.completions.create(
                model=model, messages=turns(prompt), max_tokens=cap
            )
        except openai.BadRequestError:
            continue
        asked = {"model": model, "input": prompt, "max_output_tokens": cap}
        plain = openais.responses.create(**asked)
        assert plain.output_text == (chat.choices[0].message.content or "")
        assert plain.usage.total_tokens == chat.usage.total_tokens
        with openais.responses.stream(**asked) as stream:
            events = list(stream)
        deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
        assert "".join(deltas) == events[-1].response.output_text == plain.output_text
        assert events[-1].response.usage == plain.usage
        reasons.add(plain.incomplete_details and plain.incomplete_details.reason)
    assert reasons == {None, "max_output_tokens", "content_filter"}


def test_the_models_that_take_only_one_way(openais):
    chat = openais.chat.completions.create
    with pytest.raises(openai.NotFoundError, match="v1/responses"):
        chat(model="responses-only", messages=turns("Hello"))
    assert openais.responses.create(model="responses-only", input="Hello").output_text
    with pytest.raises(openai.BadRequestError, match="stream"):
        chat(model="stream-only", messages=turns("Hello"))
    with pytest.raises(openai.BadRequestError, match="stream"):
        chat(model="no-stream", messages=turns("Hello"), stream=True)


def test_messages(anthropics):
    reasons = set()
    for model, prompt, cap in ASKED:
        asked = {"model": model, "messages": turns(prompt), "max_tokens": cap}
        with anthropics.messages.stream(**asked) as stream:
            try:
                plain = anthropics.messages.create(**asked)
            except anthropic.BadRequestError:
                with pytest.raises(anthropic.APIStatusError, match="Output blocked"):
                    stream.until_done()
                continue
            streamed = stream.get_final_message()
        assert streamed.model_dump(exclude_none=True) == plain.model_dump(exclude_none=True)
        reasons.add(plain.stop_reason)
    assert reasons == {"end_turn", "max_tokens", "refusal"}


def converse(model, prompt, cap):
    messages = [{"role": "user", "content": [{"text": prompt}]}]
    return {"modelId": model, "messages": messages, "inferenceConfig": {"maxTokens": cap}}


def test_converse(amazons):
    for asked in ASKED:
        plain = amazons.converse(**converse(*asked))
        *events, stop, last = amazons.converse_stream(**converse(*asked))["stream"]
        deltas = [e["contentBlockDelta"]["delta"] for e in events if "contentBlockDelta" in e]
        blocks = plain["output"]["message"]["content"]
        assert "".join(d.get("text", "") for d in deltas) == "".join(
            b.get("text", "") for b in blocks
        )
        assert stop["messageStop"]["stopReason"] == plain["stopReason"]
        assert last["metadata"]["usage"] == plain["usage"]


@pytest.mark.parametrize("served", [1], indirect=True)
def test_each_sdk_knows_the_error_in_mid_stream(openais, anthropics, amazons):
    def chat(prompt):
        return openais.chat.completions.create(model="eager", messages=turns(prompt), stream=True)

    def message(prompt):
        asked = {"model": "eager", "messages": turns(prompt), "max_tokens": 500}
        return anthropics.messages.create(**asked, stream=True)

    def bedrock(prompt):
        return amazons.converse_stream(**converse("eager", prompt, 500))["stream"]

    kinds = {chat: openai.APIError, message: anthropic.APIStatusError, bedrock: EventStreamError}
    for begin, kind in kinds.items():
        late = []
        for number in range(20):
            events = []
            try:
                events.extend(begin(f"Plant {number}"))
            except Exception as error:
                late += [error] if events else []
        assert any(isinstance(error, kind) and "simulated fault" in str(error) for error in late)
