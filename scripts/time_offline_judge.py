"""Replies a second of the offline judge, on one core: python time_offline_judge.py FILE..."""

import sys
import time
from pathlib import Path
from statistics import median

from demur.catalog.responses import read_responses
from demur.judges.offline.judge import assess


def rate(replies: list[str]) -> float:
    start = time.process_time()
    for reply in replies:
        assess(reply)
    return len(replies) / (time.process_time() - start)


if __name__ == "__main__":
    texts = [row.text for name in sys.argv[1:] for row in read_responses(Path(name))[1]]
    print(f"{median(rate(texts) for _ in range(7)):,.0f} replies a second, of {len(texts):,}")
