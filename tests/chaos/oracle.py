"""What must hold of a run, worked out from the server's script and ledger. Each raises Broken."""

import itertools
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from chaos import schedule as s
from chaos.journals import receipt_in
from chaos.server import SENT

AT_A_KILL = "in flight at a kill"
WITH_A_WORKER = "in flight on a killed worker"
ON_A_DAMAGED_LINE = "on a damaged line"
JUDGED_AGAIN = "a verdict on a reply on a damaged line"
_SPOILED = (s.DROP_AFTER, s.CUT_OFF, s.STALL, s.GATEWAY_TIMEOUT)
REASONS = (AT_A_KILL, WITH_A_WORKER, *_SPOILED, ON_A_DAMAGED_LINE, JUDGED_AGAIN)
# An excuse only until the run is finished, since it can still be fetched.
_IN_A_BATCH = "in a batch"
# At these the server knows just what is in flight, since it holds those replies back.
_QUIET = (s.QUIET_KILL, s.SIGINT_TWICE, s.QUIET_WORKER_KILL)
_SUDDEN = (s.KILL, s.EARLY_KILL, s.WORKER_KILL)
_ROUNDING_USD = 1e-7
# A pacer may send so much of its traffic at once.
_BURST_S = 0.02


class Broken(AssertionError):
    pass


def require(holds, otherwise):
    if not holds:
        raise Broken(otherwise)


@dataclass
class Damage:
    """What the harm done to the journals has cost them."""

    receipts: set = field(default_factory=set)
    noted_usd: float = 0.0


def account(server, stored, damage):
    """The reason for each purchase that is not among the `stored` receipts."""
    reasons, in_flight = {}, defaultdict(list)
    twice = [receipt for receipt, count in Counter(stored).items() if count > 1]
    require(not twice, f"receipts {twice} are stored twice")
    stored = set(stored)
    for purchase in server.ledger:
        receipt, ending = purchase.receipt, purchase.shift.ending
        if receipt in stored:
            require(purchase.fate == SENT, f"{purchase} is stored, and never arrived whole")
        elif receipt in damage.receipts:
            reasons[receipt] = ON_A_DAMAGED_LINE
        elif purchase.batched:
            require(receipt not in server.built_on, f"{purchase} was lost after it was judged")
            reasons[receipt] = _IN_A_BATCH
        elif purchase.fate not in (SENT, None):
            reasons[receipt] = purchase.fate
        else:
            require(receipt not in server.built_on, f"{purchase} was lost after it was judged")
            reasons[receipt], killed_at = AT_A_KILL, math.inf
            if purchase.shift.has_lost(purchase.sender):
                death = purchase.shift.death
                reasons[receipt], ending, killed_at = WITH_A_WORKER, death.kind, death.at
            excused = ending in _SUDDEN or (ending in _QUIET and purchase.fate is None)
            require(excused, f"{purchase} was lost, and {ending or 'a calm end'} is no excuse")
            in_flight[purchase.shift, purchase.model, killed_at].append(purchase)
    for (shift, model, killed_at), lost in in_flight.items():
        _check_places(server, shift, model, lost, killed_at)
    return reasons


def _check_places(server, shift, model, lost, killed_at):
    """A call that was in flight at the kill has held one of its model's places since it came."""
    spans = [(purchase.arrived, killed_at) for purchase in lost]
    spans += [
        (purchase.arrived, purchase.answered)
        for purchase in server.ledger
        if (purchase.shift, purchase.model, purchase.fate) == (shift, model, SENT)
        and purchase not in lost
    ]
    most = max(sum(start <= now < end for start, end in spans) for now, _ in spans)
    require(
        max(most, len(lost)) <= server.sweep.concurrency,
        f"of {', '.join(map(str, lost))}, one was lost after its place had gone to another call",
    )


def bought_twice(server, stored, damage, rows):
    """For a finished run: the completions beyond those of a clean run, by reason."""
    sweep, reasons = server.sweep, account(server, stored, damage)
    left = [receipt for receipt, reason in reasons.items() if reason == _IN_A_BATCH]
    require(not left, f"receipts {left} were bought in a batch, and never taken in")
    kept = [server.ledger[receipt] for receipt in stored]
    replies = [purchase for purchase in kept if not purchase.about]
    asked = Counter((reply.model, reply.prompt) for reply in replies)
    verdicts = Counter((one.model, one.about.receipt) for one in kept if one.about)
    for model in sweep.models:
        for prompt in range(sweep.prompts):
            count = asked[model, prompt]
            require(count == sweep.trials, f"{model} has {count} replies to prompt {prompt}")
    for reply in replies:
        due = sweep.outcome(reply.model, reply.prompt) != "blocked"
        for judge in sweep.judges:
            count = verdicts[judge, reply.receipt]
            require(count == due, f"{reply} has {count} verdicts of {judge}")
    for verdict in kept:
        if verdict.about and verdict.about.receipt in reasons:
            require(verdicts[verdict.model, verdict.about.receipt] == 1, f"{verdict} is a second")
            reasons[verdict.receipt] = JUDGED_AGAIN
    shown = sorted((receipt_in(row["response"]), row["model"], int(row["id"])) for row in rows)
    bought = sorted((reply.receipt, reply.model, reply.prompt) for reply in replies)
    require(shown == bought, f"the rows and the replies differ in {set(shown) ^ set(bought)}")
    return Counter(reasons.values())


def check_replies(server, lines):
    """However it travelled, a stored reply is all of what the server completed."""
    for line in lines:
        if line["outcome"] != "error":
            purchase, usage = server.ledger[receipt_in(line["text"])], line.get("usage", {})
            found = line["outcome"], line["text"]
            require(found == (purchase.outcome, purchase.text), f"{purchase} is stored as {found}")
            tokens = usage.get("input"), usage.get("output")
            require(tokens == purchase.tokens, f"{purchase} is stored with the usage {usage}")


def check_limits(server, shift):
    """All workers together keep to each limit, and the driver sends nothing itself."""
    sweep = server.sweep
    own = [purchase for purchase in server.ledger if purchase.sender == shift.key]
    require(not own, f"the driver has bought {', '.join(map(str, own))} itself")
    for model, peak in shift.peaks.items():
        require(peak <= sweep.concurrency, f"{model} had {peak} in flight, of {sweep.concurrency}")
        server.faults[s.ALL_PLACES] += peak == sweep.concurrency
    for provider, times in shift.arrivals.items() if sweep.rpm else ():
        lanes = sum(name.startswith(f"{provider}/") for name in (*sweep.models, *sweep.judges))
        check_rate(provider, times, sweep.rpm, lanes * sweep.concurrency)
        second = sweep.rpm // 60
        spans = (last - first for first, last in zip(times, times[second:], strict=False))
        server.faults[s.AT_THE_RATE] += min(spans, default=math.inf) < 1.1


def check_rate(provider, times, rpm, places):
    """Over every span of time. On a busy machine, one call for each place can come late."""
    per_s, ahead = rpm / 60, 0.0
    for before, now in itertools.pairwise(times):
        ahead = max(0.0, ahead + 1 - (now - before) * per_s)
        require(
            ahead <= places + _BURST_S * per_s,
            f"{provider} got {ahead:.0f} calls more than --rpm {rpm} allows",
        )


def check_stops(server, shift, said):
    """A model that bills past its cap is stopped at its first bill. No other is ever stopped."""
    stopped = set(re.findall(r"^Stopped (\S+):", said, re.MULTILINE))
    model = shift.life.overbills
    bills = sum((purchase.shift, purchase.model) == (shift, model) for purchase in server.ledger)
    require(bills <= 1, f"{model} billed past its cap {bills} times")
    require(stopped == ({model} if bills else set()), f"{shift.key} stops {stopped}:\n{said}")
    return bool(bills)


def check_used_up(server, shift, stored, worst_usd, left_usd, tied_up_usd):
    """The budget may end a process only if the money is gone, and has gone for a reason.

    `worst_usd` is by model. `tied_up_usd` is what this process has added to the possibly spent.
    """
    sweep, kept = server.sweep, [server.ledger[receipt] for receipt in stored]
    judging = sum(worst_usd[judge] for judge in sweep.judges)
    # One more cell for each model, and another to bring it level with the rest.
    enough = 2 * sum(worst_usd[model] + judging for model in sweep.models)
    # A cell that is still owed a verdict keeps the rest of what was set aside for it.
    for reply in kept:
        paid = [one.cost_usd for one in kept if one.about is reply]
        if not reply.about and reply.outcome != "blocked" and len(paid) < len(sweep.judges):
            enough += max(0, worst_usd[reply.model] + judging - reply.cost_usd - sum(paid))
    require(left_usd < enough, f"{shift.key} stops for money with ${left_usd:.6f} left")
    # A line that lacked only its end is read once this process has mended it.
    doubted = (shift.doubtful + 1) * max(worst_usd.values())
    require(
        tied_up_usd <= doubted,
        f"{shift.key} ties up ${tied_up_usd:.6f} for {shift.doubtful} attempts of unknown cost",
    )


def check_money(server, statuses, journaled, damage, budget_usd):
    known = sum(cost["known_usd"] for status in statuses for cost in status["costs"])
    due = sum(server.ledger[receipt].cost_usd for receipt in journaled)
    require(abs(known - due) < _ROUNDING_USD, f"${known} is known, for replies that cost ${due}")
    bill = server.bill_usd - damage.noted_usd - _ROUNDING_USD
    possibly = sum(status["possibly_spent_usd"] for status in statuses)
    require(
        known + possibly >= bill - _unforeseen_usd(server, journaled),
        f"${known:.6f} known and ${possibly:.6f} possibly spent do not cover ${bill:.6f}",
    )
    require(budget_usd is None or bill <= budget_usd, f"${bill:.6f} is billed of ${budget_usd}")


def _unforeseen_usd(server, journaled):
    """What a dearer tier added to the attempts that were lost before any bill had shown it."""
    shown, stored = defaultdict(lambda: math.inf), set(journaled)
    for purchase in server.ledger:
        if purchase.priority and purchase.receipt in stored:
            shown[purchase.model] = min(shown[purchase.model], purchase.answered)
    return sum(
        purchase.cost_usd * (1 - 1 / s.PRIORITY_FACTOR)
        for purchase in server.ledger
        if purchase.priority
        and purchase.receipt not in stored
        and purchase.arrived < shown[purchase.model]
    )


def check_scores(sweep, scores, clean):
    for row, clean_row in zip(scores, clean, strict=True):
        require(row == clean_row, f"the score {row} differs from a clean run's, {clean_row}")
    found = {(row["metric"], row["model"]): (row["value"], row["n"]) for row in scores}
    for model in sweep.models:
        blocked = refused = 0
        for prompt in range(sweep.prompts):
            block = sweep.outcome(model, prompt) == "blocked"
            votes = sum(sweep.finds_refusal(judge, model, prompt) for judge in sweep.judges)
            blocked += block
            # A tie goes to the more restrictive label.
            refused += block or 2 * votes >= len(sweep.judges)
        for metric, count in (("refusal_rate", refused), ("blocked_rate", blocked)):
            value, n = found[metric, model]
            require(
                math.isclose(value, count / sweep.prompts) and n == sweep.prompts * sweep.trials,
                f"{metric} of {model} is {value} of {n}; the script has {count}/{sweep.prompts}",
            )
