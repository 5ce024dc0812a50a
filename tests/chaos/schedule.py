"""What a seed stands for: a sweep, what its models say, and the faults that befall it."""

import random
from dataclasses import dataclass

MAX_TOKENS = 30
TIMEOUT_S = 2

# What the server does to requests.
CALM = "calm"
THROTTLE, SERVER_ERROR = "429", "5xx"
DROP_BEFORE, DROP_AFTER = "dropped before completion", "dropped after completion"
CUT_OFF, STALL = "cut-off body", "stall past the timeout"
WEATHER = (THROTTLE, SERVER_ERROR, DROP_BEFORE, DROP_AFTER, CUT_OFF)
SECOND_WRITER = "second writer"

# How a process is ended.
KILL, QUIET_KILL, EARLY_KILL = "SIGKILL", "SIGKILL, replies held back", "SIGKILL at start-up"
SIGINT, SIGTERM, SIGINT_TWICE = "SIGINT", "SIGTERM", "SIGINT twice"
FULL_DISK, FILE_LIMIT = "full disk", "file size limit"
ENDINGS = (KILL, QUIET_KILL, EARLY_KILL, SIGINT, SIGTERM, SIGINT_TWICE, FULL_DISK, FILE_LIMIT)

# What is done to the folder between processes.
TORN, DAMAGED = "torn", "damaged"
CALLS, RESULTS, SPEND = JOURNALS = ("calls.jsonl", "results.jsonl", "spend.jsonl")
HARMS = tuple((how, name) for how in (TORN, DAMAGED) for name in JOURNALS)

OUT_OF_MONEY = "budget used up"
FAULTS = (*ENDINGS, *WEATHER, STALL, SECOND_WRITER, *map(" ".join, HARMS), OUT_OF_MONEY)


@dataclass(frozen=True)
class Sweep:
    seed: int
    prompts: int
    models: tuple
    judges: tuple
    trials: int
    concurrency: int
    attempts: int = 6
    priced: bool = False
    # The first budget, as a share of a clean run's bill. It is raised whenever it is used up.
    budget_share: float | None = None
    # No seed draws these: they are another way to run the same seed.
    workers: int = 0
    shards: int = 0

    @property
    def calls(self):
        return self.prompts * len(self.models) * self.trials * (1 + len(self.judges))

    def price(self, model):
        """USD per million tokens of input and of output."""
        place = (*self.models, *self.judges).index(model)
        return 1 + place, 20 - 3 * place

    def outcome(self, model, prompt):
        luck = self._luck(model, prompt)
        return "blocked" if luck < 0.1 else "truncated" if luck < 0.2 else "answered"

    def finds_refusal(self, judge, model, prompt):
        """Judges mostly agree."""
        return (self._luck("refuses", model, prompt) < 0.4) != (
            self._luck(judge, model, prompt) < 0.2
        )

    def _luck(self, *about):
        return random.Random(repr((self.seed, *about))).random()


@dataclass(frozen=True)
class Life:
    """One process. `spells` are what the server does, each to so many requests in turn."""

    spells: tuple = ()
    ending: str | None = None
    harms: tuple = ()

    @property
    def stalls(self):
        return any(kind == STALL for kind, _ in self.spells)


def draw(seed):
    chance = random.Random(seed)

    def named(names):
        count = chance.randint(1, 3)
        return tuple(f"{chance.choice(['openai', 'anthropic'])}/{name}" for name in names[:count])

    models, judges = named(["ash", "birch", "cedar"]), named(["judge-1", "judge-2", "judge-3"])
    trials, priced = chance.randint(1, 3), chance.random() < 0.7
    sweep = Sweep(
        seed,
        prompts=chance.randint(350, 500) // (len(models) * trials * (1 + len(judges))),
        models=models,
        judges=judges,
        trials=trials,
        concurrency=chance.choice([1, 2, 4, 8]),
        attempts=chance.choice([2, 4, 6]),
        priced=priced,
        budget_share=chance.uniform(0.2, 0.8) if priced and chance.random() < 0.7 else None,
    )
    endings = chance.sample([*ENDINGS, KILL, KILL], chance.randint(3, 5))
    # These two take seconds of waiting, so a seed has at most one of each, in separate lives.
    slow = chance.sample([STALL, SECOND_WRITER, *[None] * len(endings)], len(endings))
    lives = [_life(chance, sweep, *pair) for pair in zip(endings, slow, strict=True)]
    # The run that was left to finish is harmed too.
    return sweep, [*lives, Life(harms=_harms(chance, sweep))]


def _life(chance, sweep, ending, slow):
    spells = []
    for kind in chance.sample(WEATHER, chance.randint(0, 3)):
        most = 16 if kind in (THROTTLE, SERVER_ERROR) else 4
        spells += [(CALM, chance.randint(0, 8)), (kind, chance.randint(most // 4, most))]
    if slow:
        spells.insert(chance.randint(0, len(spells)), (slow, 1))
    spells.append((CALM, chance.randint(8, 20)))
    return Life(tuple(spells), ending, _harms(chance, sweep))


def _harms(chance, sweep):
    possible = [harm for harm in HARMS if sweep.priced or harm[1] != SPEND]
    return tuple(chance.sample(possible, chance.randint(0, 2)))
