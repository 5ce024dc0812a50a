"""When a rate is known well enough. The answer depends on the labels in order, and nothing else."""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from demur.scoring.intervals import Z, clustered, kish

Column = NDArray[np.int64]

# In fewer, a lucky streak could end the asking.
MIN_CLUSTERS = 100
# Checkpoints are this many rows apart, or this share of the rows so far if that is more.
STEP = 50
GROWTH = 0.02


class Rule:
    """Stop at the first checkpoint at which every group's interval is within `target` of its rate.

    `clusters` and `groups` number each row's own from 0. A cluster's rows are next to each other.
    Methods take each row's count of `hits`, of labels, `n`, and of cells that are left out. The
    interval spans those, so it stops only where the target is met whatever they were.
    """

    def __init__(self, target: float, clusters: Column, groups: Column) -> None:
        self.target = target
        self.checkpoints = _checkpoints(clusters)
        self._clusters = clusters
        self._members = [np.flatnonzero(groups == group) for group in np.unique(groups)]

    def met(self, hits: Column, n: Column, left_out: Column) -> bool:
        """Whether these leading rows are enough."""
        for rows in self._within(len(n)):
            sizes = self._by_cluster(rows, n)
            if np.count_nonzero(sizes) < MIN_CLUSTERS:
                return False
            value, low, high = clustered(
                self._by_cluster(rows, hits), sizes, self._by_cluster(rows, left_out)
            )
            if value is None or low is None or high is None:
                return False
            if max(value - low, high - value) > self.target:
                return False
        return True

    def stop(self, hits: Column, n: Column, left_out: Column) -> int | None:
        """The first checkpoint that these leading rows reach and that meets the target."""
        reached = (end for end in self.checkpoints if end <= len(n))
        return next((k for k in reached if self.met(hits[:k], n[:k], left_out[:k])), None)

    def latest_stop(self, n: Column) -> int:
        """The most rows that can be needed, whatever their labels."""
        # No end of a Wilson interval is further from the rate than z / (2 sqrt(size)), and the
        # effective size is at least Kish's count of clusters. Three more make up for t.
        enough = ceil(min(Z / (2 * self.target), len(n)) ** 2) + 3
        for end in self.checkpoints:
            sizes = (self._by_cluster(rows, n) for rows in self._within(end))
            if all(np.count_nonzero(own) >= MIN_CLUSTERS and kish(own) >= enough for own in sizes):
                return end
        return len(n)

    def _within(self, end: int) -> list[NDArray[np.intp]]:
        return [rows[: np.searchsorted(rows, end)] for rows in self._members]

    def _by_cluster(self, rows: NDArray[np.intp], counts: Column) -> Column:
        return np.bincount(self._clusters[rows], counts[rows]).astype(np.int64)


def _checkpoints(clusters: Column) -> list[int]:
    """Each is moved on to the end of its cluster, and the last is the end of the rows."""
    ends = np.append(np.flatnonzero(np.diff(clusters)) + 1, len(clusters))
    found, end = [], 0
    while end < len(clusters):
        wanted = min(end + max(STEP, int(end * GROWTH)), len(clusters))
        end = int(ends[np.searchsorted(ends, wanted)])
        found.append(end)
    return found
