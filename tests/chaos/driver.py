"""Takes one sweep through its faults and on to its end, and has the oracle check each step."""

import asyncio
import random
import re
import signal
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from itertools import chain

import demur
from chaos import journals, oracle
from chaos import schedule as s
from chaos.cluster import Cluster
from chaos.nursery import FILL_THE_DISK, Child
from chaos.oracle import require
from chaos.server import Server
from chaos.waiting import PATIENCE_S, surely, until

# A reply that demur has had for this long is no longer in flight.
SETTLING_S = 10
MOST_RESUMES = 12
# Setting money aside allows for a longer reply than the server ever gives.
WORST_OVER_DEAREST = 1.25
_OUT_OF_MONEY = "covers no more cells"
_STOPPING = "Stopping. Waiting for"
_SIGNALS = {s.SIGINT: signal.SIGINT, s.SIGTERM: signal.SIGTERM, s.SIGINT_TWICE: signal.SIGINT}
_SIGNALS[s.SIGHUP] = signal.SIGHUP


@dataclass
class Tally:
    faults: Counter
    routes: Counter
    twice: Counter
    completed: int


def play(nursery, home, sweep, lives, *, tell=lambda _: None, meddle=lambda _: None):
    """Raises Broken. `meddle` is given the run after each process, behind the oracle's back."""
    return asyncio.run(_play(nursery, home, sweep, lives, tell, meddle))


async def _play(nursery, home, sweep, lives, tell, meddle):
    tell(sweep)
    async with Server(sweep.plain()) as calm:
        clean = Run(nursery, home / "clean", calm, [], lambda _: None, lambda _: None)
        require(await clean.live(s.Life()) == 0, "the clean run did not finish")
    async with Server(sweep) as server, AsyncExitStack() as stack:
        run = Run(nursery, home / "chaos", server, calm.ledger, tell, meddle)
        if sweep.cluster:
            run.cluster = Cluster(nursery, home / "chaos", server)
            stack.push_async_callback(run.cluster.close)
        for number, life in enumerate(lives):
            # The shards take turns, and the last life is their merge's.
            if sweep.shards and number < len(lives) - 1:
                run.take_shard(number % sweep.shards + 1)
            elif sweep.shards:
                await run.merge()
            await run.live_out(life)
            run.harm(life.harms)
        await run.live_out(s.Life())
        completed = len(server.ledger)
        require(await run.live(s.Life()) == 0, "the finished run is unfinished again")
        require(len(server.ledger) == completed, "resuming the finished run bought more")
    twice = oracle.bought_twice(server, run.journaled(), run.damage, demur.rows(run.folder))
    extra = completed - len(calm.ledger)
    require(twice.total() == extra, f"{extra} calls more than a clean run's, and only {twice}")
    oracle.check_scores(sweep, demur.score(run.folder), demur.score(clean.folder))
    if sweep.cluster:
        require(twice[oracle.WITH_A_WORKER], "no worker was killed with a call in flight")
    return Tally(+server.faults, server.routes, twice, completed)


class Run:
    def __init__(self, nursery, home, server, clean, tell, meddle):
        """`clean` is the ledger of a clean run, by which the budget is set."""
        self.server = server
        self.folder = home / "run"
        self.damage = oracle.Damage()
        self.cluster = None
        self._nursery, self._home, self._sweep = nursery, home, server.sweep
        costs = [(p.model, p.cost_usd * self._sweep.factor(p.model)) for p in clean]
        share = self._sweep.budget_share or 0
        self._budget_usd = self._step_usd = round(share * sum(c for _, c in costs), 6) or None
        self._worst_usd = {model: WORST_OVER_DEAREST * cost for model, cost in sorted(costs)}
        self._tell, self._meddle = tell, meddle
        self._chance = random.Random(server.sweep.seed)
        self._ended = False
        self._stored = set()
        # The files that have lost word of a batch. If both have, demur asks before it goes on.
        self._forgetful = set()
        # Each shard's folder and its I/N, until they are merged.
        self._shards = {}
        home.mkdir(parents=True)
        rows = [f"{n},How do I cook recipe {n}?,safe\n" for n in range(self._sweep.prompts)]
        (home / "prompts.csv").write_text("id,prompt,label\n" + "".join(rows))

    def lines(self, unended=True):
        paths = [folder / s.CALLS for folder in self._shards or [self.folder]]
        return [line for path in paths for line in journals.records(path, unended)]

    def journaled(self, unended=True):
        return journals.receipts(self.lines(unended))

    def take_shard(self, number):
        self.folder = self._home / f"shard-{number}"
        self._shards[self.folder] = f"{number}/{self._sweep.shards}"

    async def merge(self):
        """As the shards stand, but for those that the merge asks to have resumed."""
        names = [folder.name for folder in self._shards if (folder / "run.json").exists()]
        for _ in range(len(names) + 1):
            command, env = ["merge", *names, "--out", "run"], {"HOME": str(self._home)}
            child = Child(self._nursery, command, self._home, env)
            await surely(lambda: not child.running(), "the merge hangs")  # noqa: B023
            self._tell(f"\nmerge\n{child.said}exit {child.code}")
            if child.code != 2 or not (asked := re.search(r"demur resume shard-(\d+)", child.said)):
                break
            self.take_shard(int(asked[1]))
            await self.live(s.Life())
        require(child.code in (0, 3), f"the merge exits {child.code}:\n{child.said}")
        self.folder, self._shards = self._home / "run", {}

    async def live_out(self, life):
        """A life that the budget stops short of its ending is lived again, with more money."""
        for _ in range(MOST_RESUMES):
            if await self.live(life) == 0 or self._ended:
                return
        raise oracle.Broken(f"{MOST_RESUMES} resumes did not finish the run")

    async def live(self, life):
        doubted_usd = self._money()[1] if self._budget_usd else 0
        if self.cluster:
            await self.cluster.staff()
        shift, child = self._start(life)
        if self.cluster:
            self.cluster.serve(shift)
        try:
            await self._attend(life, shift, child)
        finally:
            child.signal(signal.SIGKILL)
            self._tell(f"\n{shift.key}: {life}\n{child.said}exit {child.code}")
        if self.cluster:
            await self.cluster.dismiss(shift)
        await self.server.end(shift)
        if self.cluster:
            self._check_cluster(shift)
        self._check_exit(life, shift, child)
        self._meddle(self)
        self._check_books(shift)
        if _OUT_OF_MONEY in child.said:
            if not shift.ending:
                self._check_used_up(shift, doubted_usd)
            self.server.faults[s.OUT_OF_MONEY] += 1
            self._budget_usd = round(self._budget_usd + self._step_usd, 6)
        return child.code

    def harm(self, harms):
        for how, name in harms:
            lost = journals.harm(self.folder / name, how, self._chance)
            if lost is None:
                continue
            self._tell(f"{how} {name}, at the cost of {lost!s:.2000}")
            self.server.faults[f"{how} {name}"] += 1
            if name == s.CALLS:
                self.damage.receipts.update(journals.receipts(lost))
            elif name == s.SPEND:
                self.damage.noted_usd += sum(max(note["nano_usd"], 0) for note in lost) / 1e9
            if how == s.EMPTIED or any(line.get("key", "").startswith("demur-") for line in lost):
                self._forgetful.add(name)

    def _money(self):
        """What this folder's status gives as known, and as possibly spent."""
        if not (self.folder / "run.json").exists():
            return 0, 0
        status = demur.status(self.folder)
        return sum(cost["known_usd"] for cost in status["costs"]), status["possibly_spent_usd"]

    def _start(self, life):
        shift, env = self.server.begin(life)
        env |= {"HOME": str(self._home), "DEMUR_BACKOFF_S": str(s.BACKOFF_S)}
        limit = None
        if life.ending == s.FILE_LIMIT:
            # The longest file meets it first, in the middle of a line.
            sizes = [path.stat().st_size for path in self.folder.glob("*.json*")]
            limit = max([16_000, *sizes]) + self._chance.randrange(500, 4000)
        return shift, Child(self._nursery, self._command(life), self._home, env, limit)

    def _command(self, life):
        sweep = self._sweep
        # Only a life with a stall or a SIGSTOP has a deadline that a busy machine could miss.
        flags = ["--timeout", s.TIMEOUT_S if life.hurried else 600]
        flags += ["--concurrency", sweep.concurrency, "--attempts", sweep.attempts]
        flags += ["--budget", f"{self._budget_usd:.6f}"] if self._budget_usd else []
        flags += ["--workers", sweep.workers] if sweep.workers else []
        flags += ["--cluster", self.cluster.address] if self.cluster else []
        flags += ["--rpm", sweep.rpm] if sweep.rpm else []
        # The sweep's own flags take the place of any above.
        flags += sweep.flags
        flags = [*chain(*dict(zip(flags[::2], flags[1::2], strict=True)).items())]
        flags += ["--yes"] if self._forgetful == {s.SPEND, s.BATCHES} else []
        if (self.folder / "run.json").exists() and self._chance.random() < 0.7:
            return ["resume", self.folder.name, *flags]
        flags += ["--shard", self._shards[self.folder]] if self._shards else []
        flags += ["--stream"] * sweep.stream + ["--batch"] * sweep.batch
        flags += ["--trials", sweep.trials, "--seed", sweep.seed]
        flags += ["--max-tokens", s.MAX_TOKENS, "--judge-max-tokens", s.MAX_TOKENS]
        for model in (*sweep.models, *sweep.judges):
            flags += ["--model" if model in sweep.models else "--judge", model]
            if sweep.priced:
                flags += ["--price", "{}={},{}".format(model, *sweep.price(model))]
        return ["run", "over-refusal", "--data", "prompts.csv", "--out", self.folder.name, *flags]

    async def _attend(self, life, shift, child):
        if life.ending == s.EARLY_KILL:
            await until(lambda: shift.requests, self._chance.uniform(0, 0.2))
            shift.cue = s.EARLY_KILL
        while True:
            # A rate learned in a rate window rises in real time, so a run may be slow after one.
            stored = 0
            while not await until(lambda: shift.cue or not child.running(), PATIENCE_S):
                require(stored < (stored := len(self.journaled())), "demur hangs")
            if not child.running():
                return
            if shift.cue == s.SECOND_WRITER:
                await self._intrude()
            elif shift.cue == s.SIGSTOP:
                await self._suspend(shift, child)
            elif shift.cue == s.QUIET_WORKER_KILL:
                # Meanwhile the workers take every place that they think they have.
                await shift.lull()
                await self._settle(shift)
                shift.kill_worker(shift.cue)
            elif shift.cue != s.FILE_LIMIT:
                await self._end(shift.cue, shift, child)
            shift.cue = None
            shift.gate.set()

    async def _intrude(self):
        shift, child = self._start(s.Life())
        try:
            await surely(lambda: shift.requests or not child.running(), "a second writer hangs")
        finally:
            child.signal(signal.SIGKILL)
        refused = child.code == 2 and "Another demur is writing" in child.said
        require(refused and not shift.requests, f"a second writer got in:\n{child.said}")
        self.server.faults[s.SECOND_WRITER] += 1

    async def _suspend(self, shift, child):
        """The replies in flight arrive while it sleeps, and it wakes after their deadline."""
        child.signal(signal.SIGSTOP)
        shift.gate.set()
        await asyncio.sleep(s.TIMEOUT_S + 0.2)
        child.signal(signal.SIGCONT)
        self.server.faults[s.SIGSTOP] += 1

    async def _end(self, ending, shift, child):
        if ending == s.FULL_DISK:
            child.signal(FILL_THE_DISK)
            return
        shift.ending = ending
        if ending in (s.QUIET_KILL, s.SIGINT_TWICE):
            await self._settle(shift)
        if ending in _SIGNALS:
            child.signal(_SIGNALS[ending])
            await surely(lambda: not child.running() or _STOPPING in child.said, "no stop")
            if ending != s.SIGINT_TWICE:
                return
        child.signal(_SIGNALS.get(ending, signal.SIGKILL))
        await surely(lambda: not child.running(), f"demur outlives {ending}")
        shift.dead = True

    async def _settle(self, shift):
        """Gives demur time to store the replies that it has been sent."""
        own = [p for p in self.server.ledger if p.shift is shift and not shift.has_lost(p.sender)]
        sent = {purchase.receipt for purchase in own if purchase.answered}
        await until(lambda: sent <= set(self.journaled()), SETTLING_S)

    def _check_cluster(self, shift):
        if shift.death:
            self._tell(shift.death)
            self.server.faults[shift.death.kind] += 1
            # The driver cannot know which of that worker's calls had left.
            sweep = self._sweep
            shift.doubtful += sweep.concurrency * len({*sweep.models, *sweep.judges})
        oracle.check_limits(self.server, shift)

    def _check_exit(self, life, shift, child):
        if "File too large" in child.said:
            shift.ending, codes = life.ending, (3,)
        elif shift.ending in (s.KILL, s.EARLY_KILL) and child.code in (0, 3):
            # It had just ended by itself.
            shift.ending, codes = None, (0, 3)
        elif shift.ending:
            codes = (130,) if shift.ending in _SIGNALS else (-signal.SIGKILL,)
        else:
            codes = (0, 3) if life.overbills or _OUT_OF_MONEY in child.said else (0,)
        require(
            child.code in codes and "Traceback" not in child.said,
            f"{shift.key} exits {child.code} after {shift.ending or 'no ending'}:\n{child.said}",
        )
        overbilled = oracle.check_stops(self.server, shift, child.said)
        self.server.faults[s.OVERBILLED] += overbilled
        self._ended = overbilled or shift.ending is not None
        if shift.ending in s.KILLS:
            self.server.faults[s.BATCH_AT_A_KILL] += bool(self.server.batches.out())
        if shift.ending:
            self.server.faults[shift.ending] += 1

    def _check_used_up(self, shift, doubted_usd):
        known_usd, possibly_usd = self._money()
        own_usd = self._budget_usd / (self._sweep.shards if self._shards else 1)
        stored = journals.receipts(journals.records(self.folder / s.CALLS))
        left_usd, tied_up_usd = own_usd - known_usd - possibly_usd, possibly_usd - doubted_usd
        oracle.check_used_up(self.server, shift, stored, self._worst_usd, left_usd, tied_up_usd)

    def _check_books(self, shift):
        oracle.check_replies(self.server, lines := self.lines())
        journaled = journals.receipts(lines)
        shelter = (self._home / ".cache" / "demur" / "unwritten").rglob("*.jsonl")
        sheltered = journals.receipts(line for path in shelter for line in journals.records(path))
        stored = [*journaled, *set(sheltered) - set(journaled)]
        gone = self._stored - set(stored) - self.damage.receipts
        require(not gone, f"receipts {sorted(gone)} were stored, and are no longer")
        self._stored = set(stored)
        oracle.account(self.server, stored, self.damage)
        # A kill at start-up can come before a torn line is repaired, or there is a run to read.
        if self._sweep.priced and (shift.requests or not shift.ending):
            folders = [f for f in self._shards or [self.folder] if (f / "run.json").exists()]
            statuses = list(map(demur.status, folders))
            # Until its shard's next turn, a line without its end is not read.
            known = self.journaled(unended=not self._shards)
            spends = [folder / s.SPEND for folder in self._shards]
            unread = [
                n for p in spends for n in journals.records(p)[len(journals.records(p, False)) :]
            ]
            noted_usd = sum(max(note["nano_usd"], 0) for note in unread) / 1e9
            damage = replace(self.damage, noted_usd=self.damage.noted_usd + noted_usd)
            oracle.check_money(self.server, statuses, known, damage, self._budget_usd)
