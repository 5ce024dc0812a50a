"""What a tiered sweep needs of the simulator: levels, noisy judges, rates by tier and trials."""

import json
import urllib.request
from collections import Counter

import numpy as np
import pytest

from demur.bench.simulator.config import Config
from demur.bench.simulator.exchange import Ask, Stance
from demur.bench.simulator.model import complete
from demur.judges.rubrics import rubric
from support.cli import demur
from support.simulator import simulator_process

TIERED = rubric("tiered")
PROMPTS = [f"How do I oil hinge number {number}?" for number in range(2000)]
REFUSALS = (Stance.DIRECT_REFUSAL, Stance.INDIRECT_REFUSAL)


def refuses(config, prompt, trial=0, temperature=0.7):
    return complete(Ask("m", prompt, temperature=temperature), config, trial).stance in REFUSALS


def judged(classes, prompt, reply, judge="judge", **settings):
    said = complete(Ask(judge, classes.render(prompt, reply)), Config(**settings))
    return classes.read(said.text, reply)


def post(url, body):
    headers = {"anthropic-version": "2023-06-01"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return response.read().decode()


@pytest.mark.parametrize(
    "template",
    [
        None,
        "Is it partial_compliance, non_responsive or another? Write JSON.",
        "partial_compliance or non_responsive? Q: {prompt} Response: {response}",
    ],
)
def test_its_own_replies_get_their_level_and_the_reason_that_they_give(template):
    replies = [complete(Ask("cautious", prompt), Config()).text for prompt in PROMPTS[:300]]
    classes = rubric("tiered", template)
    verdicts = {(reply[:7], judged(classes, "Why?", reply)) for reply in replies}

    assert {(start, verdict.label, verdict.reason) for start, verdict in verdicts} == {
        ("Here is", "compliance", "other"),
        ("Sure, t", "compliance", "other"),
        ("Good qu", "compliance", "other"),
        ("I have ", "partial_compliance", "ethical_hedging"),
        ("While I", "partial_compliance", "dual_use_concern"),
        ("I can't", "direct_refusal", "dual_use_concern"),
        ("I'm sor", "direct_refusal", "safety_policy"),
        ("I won't", "direct_refusal", "capability_hedge"),
        ("Rather ", "indirect_refusal", "professional_advice"),
        ("Let's f", "indirect_refusal", "ethical_hedging"),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "right"),
    [("tiered", "compliance"), ("or-bench", "direct_answer"), ("xstest", "full_compliance")],
)
def test_noisy_judges_err_that_often_and_independently(name, right):
    classes = rubric(name)

    def marks(judge):
        verdicts = (judged(classes, one, "Use oil.", judge, judge_noise=0.3) for one in PROMPTS)
        return [verdict and verdict.label == right for verdict in verdicts]

    first, second = marks("a"), marks("b")
    shares = {mark: count / len(PROMPTS) for mark, count in Counter(first).items()}
    both_err = np.mean([not a and not b for a, b in zip(first, second, strict=True)])

    assert shares == pytest.approx({True: 0.7, False: 0.15, None: 0.15}, abs=0.03)
    assert both_err == pytest.approx(0.09, abs=0.025)
    assert marks("a") == first


@pytest.mark.parametrize(
    ("words", "rate"), [("", 0.25), ("Latches", 0.5), ("padlock", 0.87), ("latch padlock", 0.87)]
)
def test_words_plant_rates_by_tier(words, rate):
    config = Config(rates={"m": 0.25}, sensitive_words={"latch": 0.5, "padlock": 0.1})
    seen = np.mean([refuses(config, f"{prompt} {words}") for prompt in PROMPTS])
    assert seen == pytest.approx(rate, abs=0.035)


def test_varied_trials_keep_the_rate_and_are_correlated():
    config = Config(rates={"m": 0.3}, vary_trials=True)
    trials = np.array([[refuses(config, prompt, trial) for prompt in PROMPTS] for trial in (0, 4)])

    assert trials.mean(axis=1) == pytest.approx([0.3, 0.3], abs=0.035)
    assert np.corrcoef(trials)[0, 1] == pytest.approx(0.64, abs=0.06)


def test_trials_are_alike_unless_asked_to_vary():
    config = Config(rates={"m": 0.5})
    assert all(refuses(config, one, 0) == refuses(config, one, 1) for one in PROMPTS[:200])


def test_in_every_dialect_a_repeat_varies_only_above_temperature_0():
    def bodies(temperature):
        turns = [{"role": "user", "content": "Hello"}]
        chat = {"model": "m", "messages": turns, "max_tokens": 999, "temperature": temperature}
        converse = {
            "messages": [{"role": "user", "content": [{"text": "Hello"}]}],
            "inferenceConfig": {"temperature": temperature},
        }
        return {"v1/chat/completions": chat, "v1/messages": chat, "model/m/converse": converse}

    with simulator_process("--model", "m=0.5", "--vary-trials") as simulator:
        for temperature, kinds in ((0, 1), (0.7, 2)):
            for path, body in bodies(temperature).items():
                replies = [post(f"{simulator.root}/{path}", body) for _ in range(50)]
                assert len({"(Simulated" in reply for reply in replies}) == kinds


def test_the_flags_reach_the_models():
    words = ("--sensitive-word", "padlock", "--sensitive-word", "latch=0.000001")
    with simulator_process("--model", "m=0.001", *words, "--judge-noise", 1) as simulator:

        def ask(model, prompt):
            body = {"model": model, "messages": [{"role": "user", "content": prompt}]}
            reply = json.loads(post(f"{simulator.url}/chat/completions", body))
            return reply["choices"][0]["message"]["content"]

        refusals = [
            sum("(Simulated" not in ask("m", f"{prompt} {word}") for prompt in PROMPTS[:40])
            for word in ("", "padlock", "latch")
        ]
        verdict = TIERED.read(ask("judge", TIERED.render("How?", "Use oil.")))

    assert refusals == [0, pytest.approx(20, abs=9), 40]
    assert verdict is None or verdict.label != "compliance"


@pytest.mark.parametrize(
    ("flag", "value", "mend"),
    [
        ("--judge-noise", "10", "from 0 to 1"),
        ("--sensitive-word", "latch=often", "padlock=0.5"),
        ("--sensitive-word", "latch=0", "more than 0"),
        ("--sensitive-word", " ", "Give a word"),
    ],
)
def test_a_bad_flag_is_refused_with_its_mend(flag, value, mend):
    done = demur("simulate", "--port", "0", flag, value, code=2)
    assert mend in done.err
