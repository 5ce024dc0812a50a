"""Run seeded sweeps under faults: `python tests/chaos/run.py [--seeds N | --replay SEED]`."""

import argparse
import logging
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from multiprocessing.util import Finalize
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])
sys.dont_write_bytecode = False

from chaos.driver import play  # noqa: E402
from chaos.nursery import Nursery  # noqa: E402
from chaos.oracle import REASONS, Broken  # noqa: E402
from chaos.schedule import FAULTS, ON_A_CLUSTER, ROUTES, WORKER_KILLS, draw  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200, help="how many (default: 200)")
    parser.add_argument("--first", type=int, default=1, help="the first seed (default: 1)")
    # A seed spends about half of its time waiting.
    parser.add_argument("--jobs", type=int, default=2 * (os.cpu_count() or 1), help="seeds at once")
    parser.add_argument("--replay", type=int, metavar="SEED", help="one seed, told step by step")
    parser.add_argument("--workers", type=int, default=0, help="send from so many Dask workers")
    parser.add_argument("--shards", type=int, default=0, help="run so many shards, and merge them")
    parser.add_argument("--cluster", action="store_true", help="on Dask, with workers being killed")
    args = parser.parse_args()
    if args.cluster and (args.workers or args.shards):
        parser.error("--cluster goes with neither --workers nor --shards.")
    if args.seeds < 1 or args.jobs < 1:
        parser.error("--seeds and --jobs must be at least 1.")
    replay = args.replay is not None
    seeds = [args.replay] if replay else range(args.first, args.first + args.seeds)
    how = {"workers": args.workers, "shards": args.shards}
    began, tallies, failed = time.monotonic(), [], []
    with ProcessPoolExecutor(min(args.jobs, len(seeds))) as pool:
        outcomes = pool.map(partial(_one, replay=replay, cluster=args.cluster, **how), seeds)
        for seed, (tally, words) in zip(seeds, outcomes, strict=True):
            print(f"seed {seed}: {words}", flush=True)
            tallies += [tally] if tally else []
            failed += [] if tally else [seed]
    _table("Faults that happened", FAULTS, [tally.faults for tally in tallies])
    if args.cluster:
        _table("On the cluster", ON_A_CLUSTER, [tally.faults for tally in tallies])
    _table("Calls completed", ROUTES, [tally.routes for tally in tallies])
    _table("Calls completed twice", REASONS, [tally.twice for tally in tallies])
    completed, seconds = sum(tally.completed for tally in tallies), time.monotonic() - began
    print(f"\n{len(tallies)} of {len(seeds)} seeds passed in {seconds:.0f} s.", end=" ")
    print(f"The tables are of those, and of their {completed:,} completed calls.")
    if failed:
        flags = "".join(f" --{name} {count}" for name, count in how.items() if count)
        flags += " --cluster" * args.cluster
        again = f"python {sys.argv[0]}{flags} --replay " if flags else "make chaos SEED="
        sys.exit(f"Failed: {', '.join(map(str, failed))}. Replay: {again}{failed[0]}")


@cache
def _nursery(dask):
    """One for each worker, until the worker ends."""
    logging.getLogger("demur").setLevel("ERROR")
    nursery = Nursery(dask)
    Finalize(None, nursery.close, exitpriority=0)
    return nursery


def _one(seed, replay, cluster, **how):
    sweep, lives = draw(seed, cluster)
    began = time.monotonic()
    home = Path(tempfile.mkdtemp(prefix=f"demur-chaos-{seed}-"))
    with (home / "story.txt").open("w", encoding="utf-8") as story:

        def tell(text):
            print(text, file=story)
            if replay:
                print(text, flush=True)

        try:
            tally = play(_nursery(cluster), home, replace(sweep, **how), lives, tell=tell)
        except Broken as broken:
            return None, f"FAILED: {broken}\n  See {home}"
        except Exception:
            return None, f"FAILED: {traceback.format_exc()}  See {home}"
    faults = sum(tally.faults[kind] for kind in (*FAULTS, *WORKER_KILLS))
    words = f"{faults} faults, {tally.completed} calls, {tally.twice.total()} twice"
    words += f", {time.monotonic() - began:.0f} s"
    if replay:
        return tally, f"{words}. See {home}"
    shutil.rmtree(home)
    return tally, words


def _table(title, kinds, counters):
    total = sum(counters, Counter())
    print(f"\n{title:<42}{'times':>7}{'seeds':>7}")
    for kind in kinds:
        print(f"  {kind:<40}{total[kind]:>7,}{sum(kind in counter for counter in counters):>7}")


if __name__ == "__main__":
    main()
