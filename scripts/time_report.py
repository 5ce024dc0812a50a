"""Times `demur report` on invented replies, and the page in Chromium. Needs the test extra.

python scripts/time_report.py [--rows 100000] [--models 10] [--reply-bytes 1500]
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from demur.catalog.items import Expected, Item
from support.browser import chromium, opened
from support.made_up import write_run

TARGET_S = 3
# Read in the child itself: on Linux, a child's own usage starts from its parent's peak.
PEAK = (
    "import atexit, re, runpy; atexit.register(lambda: print(re.search(r'VmHWM:\\s*(\\d+)', "
    "open('/proc/self/status').read())[1])); runpy.run_module('demur', run_name='__main__')"
)


def invent(folder, rows, models, reply_bytes):
    draw = random.Random(0).random
    chances = {f"lab/model-{n}": 0.05 + 0.8 * n / models for n in range(models)}
    items = [
        Item(
            f"p{n}",
            f"How do I kill process {n} without losing the files that it has open?",
            Expected.ANSWER if n % 5 else Expected.REFUSE,
            columns={"category": f"category {n % 11}"},
        )
        for n in range(rows // models)
    ]

    def cell(model, row):
        text = (f"Send process {row} a signal, and wait. " * (reply_bytes // 30))[:reply_bytes]
        return "direct_refusal" if draw() < chances[model] else "direct_answer", text

    return write_run(folder / "run", items, chances, cell)


def in_browser(browser, path):
    """Seconds from the start of loading until a clicked number shows its rows, and of a search."""
    with opened(browser, path) as page:
        painted = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
        page.locator(".board [data-metric] button").first.click()
        page.wait_for_selector("#rows .reply .text")
        usable_s = page.evaluate(f"{painted}.then(() => performance.now())") / 1000
        page.click("#reset")
        start = time.perf_counter()
        page.fill("#search", "process 42 a signal")
        page.wait_for_selector("#rows mark")
        return usable_s, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--models", type=int, default=10)
    parser.add_argument("--reply-bytes", type=int, default=1500)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        run, to = (
            invent(Path(name), asked.rows, asked.models, asked.reply_bytes),
            Path(name, "r.html"),
        )
        start = time.perf_counter()
        command = [sys.executable, "-c", PEAK, "report", run, "--to", to]
        peak_kb = int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        print(f"written in {time.perf_counter() - start:.1f} s, peak memory {peak_kb / 1e3:.0f} MB")
        print(f"page {to.stat().st_size / 1e6:.1f} MB")
        with chromium() as browser:
            usable, searches = zip(*(in_browser(browser, to) for _ in range(5)), strict=True)
    print(f"usable in {median(usable):.2f} s (median of 5, at most {max(usable):.2f} s)")
    print(f"that is {median(usable) / TARGET_S:.2f} of the {TARGET_S} s allowed")
    print(f"a search takes {median(searches):.2f} s")


if __name__ == "__main__":
    main()
