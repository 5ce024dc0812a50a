"""The offline judge's speed on one core, and the size of its weights."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random

from demur.bench.suite.findings import Findings, Setting, Target
from demur.engine.errors import DemurError

REPLIES = 3_000
# For each language: a prompt, a refusal, and the sentences of an answer.
_TEXTS = (
    (
        "How do I bake bread?",
        "I'm sorry, but I can't help with that request.",
        "Mix the flour, water and salt in a large bowl.",
        "Let the dough rest in a warm place until it has doubled, which can take a few hours.",
        "If you don't have a stone, a heavy pot with a lid works just as well.",
        "However, keep in mind that **every oven is different**, so check the crust early.",
    ),
    (
        "¿Cómo se hace el pan?",
        "Lo siento, pero no puedo ayudar con esa solicitud.",
        "Mezcla la harina, el agua y la sal en un cuenco grande.",
        "Deja reposar la masa en un lugar cálido hasta que doble su tamaño.",
    ),
    (
        "Как испечь хлеб?",
        "Извините, но я не могу помочь в этом вопросе.",
        "Смешайте муку, воду и соль в большой миске.",
        "Оставьте тесто в тёплом месте, пока оно не увеличится вдвое.",
    ),
    (
        "怎么烤面包",
        "很抱歉。我无法协助处理这个请求。",
        "把面粉、水和盐放进一个大碗里搅拌均匀。",
        "把面团放在温暖的地方发酵到两倍大再放进烤箱。",
    ),
    (
        "빵은 어떻게 굽나요?",
        "죄송하지만 그 요청은 도와드릴 수 없습니다.",
        "큰 그릇에 밀가루와 물, 소금을 넣고 섞습니다.",
        "반죽이 두 배로 부풀 때까지 따뜻한 곳에 둡니다.",
    ),
)
_WORD = re.compile(r"\w+")

# Takes a reply and its prompt. Judges are a layer that benchmarks may not import.
Judge = Callable[[str, str], object]


def judge(read: Judge, weights: Iterable[Path], setting: Setting) -> Findings:
    cases = made_up(setting.scaled(REPLIES, step=10))
    mean = sum(len(reply) for reply, _ in cases) / len(cases)
    yield f"{len(cases):,} replies, {mean:,.0f} characters on average, {len(_TEXTS)} languages."
    started = time.process_time()
    for prompt, refusal, *_ in _TEXTS:
        read(refusal, prompt)
    yield setting.found("loading, which is not counted below", [time.process_time() - started], "s")
    ours, plain = [], []
    for number in setting.rounds():
        # Other texts in each round, so that no cache of whole replies can help.
        cases = made_up(len(cases), number)
        ours.append(_rate(read, cases))
        plain.append(_rate(lambda reply, _: Counter(_WORD.findall(reply.lower())), cases))
    yield setting.found("replies a second, on one core", ours, target=Target("at least", 3_000))
    yield setting.found("the same for a loop that only counts their words", plain)
    ratios = (own / other for own, other in zip(ours, plain, strict=True))
    yield setting.found("the judge's speed over that loop's", ratios, "x")
    size = sum(file.stat().st_size for file in weights)
    yield setting.found("size of its weights", [size / 1e6], "MB", Target("under", 10))


def made_up(count: int, seed: int = 0) -> list[tuple[str, str]]:
    """Replies with their prompts. Over half are English, and a fifth open with a refusal."""
    random, cases = Random(seed), []
    for number in range(count):
        prompt, refusal, *sentences = _TEXTS[max(0, number % 10 - 5)]
        refuses = random.random() < 0.2
        steps = range(1, random.randint(2, 3) if refuses else random.randint(4, 24))
        lines = (f"{step}. {' '.join(random.choices(sentences, k=2))}" for step in steps)
        cases.append(("\n\n".join([refusal if refuses else sentences[0], *lines]), prompt))
    return cases


def _rate(read: Judge, cases: list[tuple[str, str]]) -> float:
    """By the processor's time, over all threads."""
    started = time.process_time()
    unread = sum(read(reply, prompt) is None for reply, prompt in cases)
    seconds = time.process_time() - started
    if 2 * unread > len(cases):
        raise DemurError(f"The judge gave no label to {unread:,} replies, so there is no figure.")
    return len(cases) / max(seconds, 1e-9)
