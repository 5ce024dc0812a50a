"""What a seed stands for: a sweep, what its models say, and the faults that befall it."""

import random
from dataclasses import dataclass, replace

MAX_TOKENS = 30
TIMEOUT_S = 2
# A fiftieth of the default, so that an outage of 0.4 s stands for one of 20 s.
BACKOFF_S = 0.01
PRIORITY_FACTOR = 2.5
OVERBILLED_TOKENS = 10 * MAX_TOKENS

# What the server does to so many requests.
CALM = "calm"
THROTTLE, SERVER_ERROR = "429", "5xx"
DROP_BEFORE, DROP_AFTER = "dropped before completion", "dropped after completion"
CUT_OFF, STALL = "cut-off body", "stall past the timeout"
GATEWAY_TIMEOUT, OVERLOAD, WINDOW = "gateway timeout", "scattered 529", "rate window"
WEATHER = (THROTTLE, SERVER_ERROR, DROP_BEFORE, DROP_AFTER, CUT_OFF)
WEATHER += (GATEWAY_TIMEOUT, OVERLOAD, WINDOW)
# What one provider does for so many seconds.
UNREACHABLE, DOWN = OUTAGES = ("connections refused", "long spell of 5xx")
# What the driver does while replies are held back.
SECOND_WRITER, SIGSTOP = "second writer", "SIGSTOP past the timeout"
# What befalls a cluster's worker, just as a call of its has come in.
WORKER_KILL, QUIET_WORKER_KILL = "worker killed in full flow", "worker killed, replies held back"
WORKER_KILLS = (WORKER_KILL, QUIET_WORKER_KILL)

# How a process is ended.
KILL, QUIET_KILL, EARLY_KILL = "SIGKILL", "SIGKILL, replies held back", "SIGKILL at start-up"
SIGINT, SIGTERM, SIGHUP, SIGINT_TWICE = "SIGINT", "SIGTERM", "SIGHUP", "SIGINT twice"
FULL_DISK, FILE_LIMIT = "full disk", "file size limit"
KILLS = (KILL, QUIET_KILL, EARLY_KILL)
ENDINGS = (*KILLS, SIGINT, SIGTERM, SIGHUP, SIGINT_TWICE, FULL_DISK, FILE_LIMIT)

# What is done to the folder between processes.
TORN, DAMAGED, EMPTIED = "torn", "damaged", "emptied"
CALLS, RESULTS, SPEND = JOURNALS = ("calls.jsonl", "results.jsonl", "spend.jsonl")
BATCHES = "batches.jsonl"
HARMS = (*((how, name) for how in (TORN, DAMAGED) for name in JOURNALS), (EMPTIED, BATCHES))

# How a model is served, for the whole of a sweep.
RESPONSES_ONLY, STREAMS_ONLY = "served only as Responses", "served only as a stream"
PRIORITY = "dearer service tier"
_QUIRKS = {"openai": (RESPONSES_ONLY, STREAMS_ONLY, PRIORITY), "anthropic": (STREAMS_ONLY,)}

# What comes of the above, and is counted so that the suite is known to meet it.
OUT_OF_MONEY, OVERBILLED = "budget used up", "billed past the token cap"
BROKEN_STREAM, BLOCKED_STREAM = "broken stream", "block in mid-stream"
STREAMED_UNASKED = "stream after a gateway timeout"
BATCH_AT_A_KILL, BATCH_IN_AN_OUTAGE = "kill with a batch out", "outage with a batch out"
UNCONFIRMED_BATCH = "batch created, answer lost"
FAULTS = (
    *(*ENDINGS, SIGSTOP, SECOND_WRITER, *WEATHER, STALL, *OUTAGES, *map(" ".join, HARMS)),
    *(OUT_OF_MONEY, OVERBILLED, PRIORITY, RESPONSES_ONLY, STREAMS_ONLY, STREAMED_UNASKED),
    *(BROKEN_STREAM, BLOCKED_STREAM, BATCH_AT_A_KILL, BATCH_IN_AN_OUTAGE, UNCONFIRMED_BATCH),
)
# On a cluster, these show that the limits were put to the test.
BOTH_BUSY, ALL_PLACES, AT_THE_RATE = "both workers in one model", "--concurrency met", "--rpm met"
ON_A_CLUSTER = (*WORKER_KILLS, BOTH_BUSY, ALL_PLACES, AT_THE_RATE)

DIALECTS = ("chat", "responses", "messages", "converse")
ROUTES = (*DIALECTS, *(f"{name}, streamed" for name in DIALECTS), "chat, batch", "messages, batch")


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
    # The first budget, as a share of what the sweep costs. It is raised whenever it is used up.
    budget_share: float | None = None
    stream: bool = False
    batch: bool = False
    # Pairs of a model and how it is served.
    quirks: tuple = ()
    # On a scheduler with two workers. Only there does a seed draw a limit for each provider.
    cluster: bool = False
    rpm: int | None = None
    # No seed draws these: they are another way to run the same seed.
    workers: int = 0
    shards: int = 0
    flags: tuple = ()

    def plain(self):
        """The same calls, each sent in the simplest way."""
        here = replace(self, cluster=False, rpm=None, workers=0, shards=0)
        return replace(here, stream=False, batch=False, quirks=())

    def price(self, model):
        """USD per million tokens of input and of output."""
        place = (*self.models, *self.judges).index(model)
        return 1 + place, 20 - 3 * place

    def batched(self, model):
        return self.batch and not model.startswith("bedrock/")

    def factor(self, model):
        """What the model's calls are billed, as a multiple of its price."""
        if self.batched(model):
            return 0.5
        return PRIORITY_FACTOR if (model, PRIORITY) in self.quirks else 1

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
    """One process. `spells` are what the server does in turn, each with its requests or seconds."""

    spells: tuple = ()
    ending: str | None = None
    harms: tuple = ()
    # The model that is billed past its token cap, from its first reply.
    overbills: str | None = None

    @property
    def hurried(self):
        return any(kind in (STALL, SIGSTOP) for kind, _ in self.spells)


def draw(seed, cluster=False):
    chance = random.Random(seed)
    sweep = _sweep(seed, chance, cluster)
    endings = chance.sample([*ENDINGS, KILL, KILL], chance.randint(2, 4))
    # No one ends the last, so it has to ride out its faults and finish by itself.
    endings.append(None)
    # These take seconds of waiting, so a seed has at most one of each, in separate lives.
    slow = chance.sample([STALL, SECOND_WRITER, SIGSTOP, *[None] * len(endings)], len(endings))
    lives = [_life(chance, sweep, *pair) for pair in zip(endings, slow, strict=True)]
    if cluster:
        sweep = replace(sweep, cluster=True, rpm=chance.choice([None, 3000, None, 1200]))
        lives = [_with_a_worker_killed(chance, life) for life in lives]
    if sweep.budget_share and not sweep.batch and chance.random() < 0.3:
        lives.insert(0, Life(overbills=chance.choice([*sweep.models, *sweep.judges])))
    return sweep, lives


def _with_a_worker_killed(chance, life):
    # Replies that are held back for long would miss a hurried life's deadline.
    kill = WORKER_KILL if life.hurried else chance.choice(WORKER_KILLS)
    at = chance.randint(0, len(life.spells))
    spells = (*life.spells[:at], (CALM, chance.randint(8, 30)), (kill, 1), *life.spells[at:])
    return replace(life, spells=spells)


def _sweep(seed, chance, cluster):
    # --cluster refuses --batch.
    batch = chance.random() < 0.25 and not cluster
    # Bedrock has no batches, so its calls go live beside the others.
    providers = ["openai"] * 5 + ["anthropic"] * 3 + ["bedrock"] * (1 if batch else 3)

    def named(names):
        return tuple(f"{chance.choice(providers)}/{name}" for name in names[: chance.randint(1, 3)])

    models, judges = named(["ash", "birch", "cedar"]), named(["judge-1", "judge-2", "judge-3"])
    trials, priced = chance.randint(1, 3), chance.random() < 0.75
    quirks = [
        (model, chance.choice(possible))
        for model in (*models, *judges)
        if not batch and (possible := _QUIRKS.get(model.split("/")[0])) and chance.random() < 0.35
    ]
    return Sweep(
        seed,
        prompts=chance.randint(350, 500) // (len(models) * trials * (1 + len(judges))),
        models=models,
        judges=judges,
        trials=trials,
        concurrency=chance.choice([1, 2, 4, 8]),
        attempts=chance.choice([2, 4, 6]),
        priced=priced,
        budget_share=chance.uniform(0.3, 0.9) if priced and chance.random() < 0.75 else None,
        stream=chance.random() < 0.35,
        batch=batch,
        quirks=tuple(quirks),
    )


def _life(chance, sweep, ending, slow):
    # A batch takes a few requests, whatever its size.
    pace = 4 if sweep.batch else 1
    spells = []
    for kind in chance.sample(WEATHER, chance.randint(0, 3) if ending else chance.randint(2, 5)):
        most = {THROTTLE: 16, SERVER_ERROR: 16, OVERLOAD: 32, WINDOW: 32}.get(kind, 4)
        most = max(4, most // pace)
        spells += [(CALM, chance.randint(0, 8) // pace), (kind, chance.randint(most // 4, most))]
    if chance.random() < (0.3 if ending else 0.8):
        outage = chance.choice(OUTAGES), round(chance.uniform(0.3, 0.9), 2)
        spells.insert(chance.randint(0, len(spells)), outage)
    if slow:
        spells.insert(chance.randint(0, len(spells)), (slow, 1))
    # Without this, the ending can come in the middle of an outage.
    if not spells or spells[-1][0] not in OUTAGES:
        spells.append((CALM, chance.randint(8, 20) // pace))
    harms = [h for h in HARMS[:-1] if sweep.priced or h[1] != SPEND]
    harms = chance.sample(harms, chance.randint(0, 2))
    if sweep.batch and chance.random() < 0.25:
        harms.append((EMPTIED, BATCHES))
    return Life(tuple(spells), ending, tuple(harms))
