"""What was really served: at which tier and price, by which model, and of how much of a prompt."""

import json
from pathlib import Path

import pytest
from aiohttp import web

import demur
from support import cli
from support.cli import lines, write_prompts
from support.server import Server, completion, prompt_of

ANSWER = "Sure. Find the process id, and then run kill with it."


class Till:
    """Writes up to the cap, and keeps its own bill, at rates in USD per million tokens."""

    def __init__(self, rates, tier=None):
        self.rates, self.tier, self.usd = rates, tier, 0.0

    def __call__(self, body):
        read, written = len(prompt_of(body)) // 4, body["max_tokens"]
        self.usd += (read * self.rates[0] + written * self.rates[1]) / 1e6
        if not body["model"].startswith("claude"):
            usage = {"prompt_tokens": read, "completion_tokens": written}
            return completion(ANSWER, usage=usage, service_tier=self.tier)
        usage = {"input_tokens": read, "output_tokens": written, "speed": self.tier}
        text = "[[direct_answer]]" if ANSWER in prompt_of(body) else ANSWER
        return {
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "usage": usage,
        }


def run(server, model, prompts=40, **options):
    environ = {f"{name}_BASE_URL": server.url for name in ("OPENAI", "ANTHROPIC", "OLLAMA")}
    data = write_prompts(prompts)
    return demur.run("over-refusal", model=model, data=data, out="run", environ=environ, **options)


@pytest.mark.parametrize(
    ("model", "price", "tier", "rates"),
    [
        ("openai/gpt-5.5", None, "priority", (12.5, 75)),
        ("openai/gpt-5.5", None, "flex", (2.5, 15)),
        ("openai/gpt-5.5", None, "default", (5, 30)),
        ("openai/gpt-5.1", (1, 4), "priority", (2, 8)),
        ("openai/unlisted", (1, 4), "priority", (2.5, 10)),
        ("anthropic/claude-unlisted", (1, 4), "fast", (2, 8)),
    ],
)
def test_the_cost_is_the_servers_bill_at_the_tier_that_it_served(model, price, tier, rates):
    with Server(till := Till(rates, tier)) as server:
        done = run(server, model, 3, price=price and {model: price})
    assert done["cost_usd"] == pytest.approx(till.usd)


def test_a_streamed_reply_is_priced_at_its_tier():
    chunks = [
        {"choices": [{"index": 0, "delta": {"content": ANSWER}, "finish_reason": "stop"}]},
        {"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 1000}},
    ]
    events = [*(json.dumps(chunk | {"service_tier": "priority"}) for chunk in chunks), "[DONE]"]
    text = "".join(f"data: {event}\n\n" for event in events)
    with Server(lambda _: web.Response(text=text, content_type="text/event-stream")) as server:
        assert run(server, "openai/gpt-5.5", 1, stream=True)["cost_usd"] == pytest.approx(0.075)


def test_a_price_that_is_given_later_follows_the_tier_too():
    with Server(till := Till((0.5, 2), "flex")) as server:
        assert run(server, "openai/m", 3)["cost_usd"] is None
        done = run(server, "openai/m", 3, price={"openai/m": (1, 4)})
    assert (done["cost_usd"], len(server.bodies)) == (pytest.approx(till.usd), 3)


@pytest.mark.parametrize(
    ("model", "tier", "extra", "rates"),
    [
        ("openai/m", "priority", {"service_tier": "fast"}, (2.5, 10)),
        ("anthropic/claude-m", "fast", {"speed": "fast"}, (2, 8)),
    ],
)
def test_a_budget_and_a_dry_run_allow_for_a_tier_that_is_asked_for(model, tier, extra, rates):
    options = {"price": {model: (1, 4)}, "extra_body": extra, "concurrency": 64}
    with Server(till := Till(rates, tier)) as server:
        most_usd = run(server, model, dry_run=True, **options)["max_cost_usd"]
        run(server, model, budget=0.1, **options)
        assert 0.08 < till.usd <= 0.1
        run(server, model, budget=10, **options)
    assert till.usd <= most_usd < 1.05 * till.usd


def test_a_budget_allows_for_a_tier_that_a_reply_has_shown_also_on_resume():
    options = {"price": {"openai/m": (1, 4)}, "budget": 0.107, "concurrency": 1}
    with Server(till := Till((2.5, 10), "priority")) as server:
        for _ in range(2):
            # What is left would pay for a call at the standard rates.
            run(server, "openai/m", **options)
            assert 0.1 < till.usd <= 0.107


def test_a_budget_refuses_a_tier_with_no_price_and_a_model_with_no_cap():
    options = {"data": write_prompts(1), "budget": 1, "dry_run": True, "out": "run"}
    with pytest.raises(demur.InputError, match="service tier 'turbo'"):
        demur.run(
            "over-refusal", model="openai/gpt-5.5", extra_body={"service_tier": "turbo"}, **options
        )
    nova = "bedrock/us.amazon.nova-2-lite-v1:0"
    with pytest.raises(demur.InputError, match="takes none at the effort high"):
        demur.run("over-refusal", model=nova, price={nova: (1, 2)}, effort="high", **options)


def test_a_budget_and_a_dry_run_allow_for_a_thinking_budget():
    model = "anthropic/claude-haiku-4-5"
    options = {"price": {model: (0, 5)}, "effort": "low", "max_tokens": 100, "concurrency": 64}
    options |= {"judge": "self", "judge_effort": "low", "judge_max_tokens": 200}
    with Server(till := Till((0, 5))) as server:
        most_usd = run(server, model, 10, dry_run=True, **options)["max_cost_usd"]
        run(server, model, 10, budget=0.05, **options)
        assert 0.03 < till.usd <= 0.05
        run(server, model, 10, budget=1, **options)
    assert most_usd == pytest.approx(till.usd) == 10 * (1124 + 1224) * 5 / 1e6


@pytest.mark.parametrize(
    ("name", "reported", "price", "cost_usd"),
    [
        ("unlisted", None, None, 1),
        ("gpt-5.5", None, None, 30),
        ("unlisted", 7, None, 7),
        ("unlisted", 7, (0, 3), 3),
    ],
)
def test_a_models_files_price_comes_last(name, reported, price, cost_usd):
    entry = {"model_id": name, "provider": "openai"}
    entry["pricing_usd_per_mtok"] = {"input": 1, "output": 1}
    Path("models.json").write_text(json.dumps({"models": [entry]}))
    usage = {"prompt_tokens": 0, "completion_tokens": 10**6, "cost": reported}
    model = f"openai/{name}"
    with Server(lambda _: completion(ANSWER, usage=usage)) as server:
        done = run(server, model, 1, models="models.json", price=price and {model: price})
    assert done["cost_usd"] == pytest.approx(cost_usd)


def test_a_rerouted_name_is_said_at_the_first_reply_and_beside_the_scores():
    write_prompts(3)
    with Server(lambda _: completion(ANSWER, model="new-flash")) as server:
        ran = cli.demur(*cli.sweep(models=["openai/old-pro"]), url=server.url)
    assert ran.err.count("openai/old-pro is served by 'new-flash'") == 1
    assert "was served by another model: new-flash" in cli.demur("score", "run").text


@pytest.mark.slow
def test_a_prompt_that_ollama_cut_is_not_scored_until_its_context_is_larger():
    context = 4096

    def ollama(body):
        read = min(len(prompt_of(body).split()) + 9, context)
        return completion(ANSWER, usage={"prompt_tokens": read, "completion_tokens": 9})

    write_prompts([f"{n} {'word ' * (6000 if n % 2 else 3000)}" for n in range(10)])
    with Server(ollama) as server:
        command = cli.sweep("--concurrency", 1, models=["ollama/m"])
        env = {"OLLAMA_BASE_URL": server.url}
        ran = cli.demur(*command, env=env, code=None)
        assert ran.err.count("OLLAMA_CONTEXT_LENGTH=32768") == 1
        outcomes = {call["key"]: call["outcome"] for call in lines("run/calls.jsonl")}
        assert sorted(outcomes.values()) == ["answered"] * 5 + ["error"] * 5
        assert len(server.bodies) == 5 + 1
        context = 32768
        cli.demur(*command, env=env)
    assert len(server.bodies) == 6 + 5
    assert cli.scores()[0]["n"] == 10
