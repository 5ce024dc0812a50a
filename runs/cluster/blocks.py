"""The run's work as Dask tasks, which the dashboard shows and an adaptive cluster follows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from math import ceil
from typing import Any

from demur.runs.cluster.link import Link

# The dashboard and the scheduler's estimates of time go by this.
NAME = "demur-cells"
# A run is cut into this many blocks, if their size allows.
_BLOCKS = 64
_FEWEST_CELLS, _MOST_CELLS = 4, 4096
_FEWEST_AHEAD, _MOST_AHEAD = 4, 256


@dataclass(eq=False, slots=True)
class Block:
    """A task that has begun. It takes `room` more cells, and lasts while any is `running`."""

    name: str
    link: Link
    room: int
    taken: int = 0
    running: int = 0


class Blocks:
    """Keeps as many tasks waiting as there is work for."""

    def __init__(self, client: Any, run: str) -> None:
        # The cells that still need a block, and the calls that may be in flight.
        self.left: Callable[[], int] = lambda: 1
        self.width: Callable[[], int] = lambda: 1
        # Each worker's block that has room, and all its blocks that have begun.
        self.open: dict[Link, Block] = {}
        self.begun: dict[Link, list[Block]] = {}
        # The checks at which tasks were found to have failed, since one last began.
        self.failures = 0
        self._client = client
        self._run = run
        self._size = _FEWEST_CELLS
        self._numbers = count()
        self._futures: dict[str, Any] = {}
        self._waiting: set[str] = set()
        # How many of those may be held up on workers that are not ready.
        self._stuck = 0
        self._only: list[str] | None = None

    def expect(self, left: Callable[[], int]) -> None:
        self.left = left
        self._size = min(max(ceil(left() / _BLOCKS), _FEWEST_CELLS), _MOST_CELLS)
        self.supply()

    def serving(self) -> list[Link]:
        return [link for link, own in self.begun.items() if own and not link.leaving]

    def keep_to(self, workers: list[str] | None) -> None:
        """While some workers cannot serve the run, the tasks must name those that can."""
        if workers != self._only:
            self._only = workers
            self._withdraw()

    def began(self, link: Link, name: str) -> None:
        self.failures = 0
        self._waiting.discard(name)
        self.shut(link)
        block = self.open[link] = Block(name, link, self._size)
        self.begun.setdefault(link, []).append(block)
        self.supply()

    def take(self, block: Block, cells: int) -> None:
        block.room -= cells
        block.taken += cells
        block.running += cells
        if block.room <= 0:
            self.shut(block.link)

    def shut(self, link: Link) -> None:
        if block := self.open.pop(link, None):
            block.room = 0
            link.orders.full.append(block.name)
            link.wake()
            self.end_if_idle(block)

    def end_if_idle(self, block: Block) -> None:
        if not block.running and not block.room and block in self.begun.get(block.link, ()):
            self.begun[block.link].remove(block)
            block.link.orders.done[block.name] = block.taken
            block.link.wake()

    def lose(self, link: Link) -> None:
        """Dask runs its tasks again, elsewhere."""
        self.open.pop(link, None)
        self._waiting.update(b.name for b in self.begun.pop(link, ()) if b.name in self._futures)

    def check(self, idle_threads: int) -> None:
        """Forgets the tasks that have ended. `idle_threads` are of workers that are not ready."""
        self._stuck = 2 * idle_threads
        ended = [name for name, future in self._futures.items() if future.done()]
        self.failures += any(self._futures[name].status == "error" for name in ended)
        for name in ended:
            del self._futures[name]
            self._waiting.discard(name)
        self.supply()

    def supply(self) -> None:
        if not (left := self.left()):
            # An adaptive cluster may now retire each worker whose last cells have ended.
            self._withdraw()
            for link in [*self.open]:
                self.shut(link)
            return
        # More workers than calls in flight would have nothing to do.
        ahead = min(max(self.width(), _FEWEST_AHEAD), _MOST_AHEAD)
        # A block with room is not counted on, since the work is to be spread over all workers.
        wanted, waiting = min(ceil(left / self._size), ahead), len(self._waiting) - self._stuck
        if 2 * waiting <= wanted and self._only != [] and self._client.status == "running":
            names = [f"{NAME}-{self._run}-{next(self._numbers)}" for _ in range(wanted - waiting)]
            task = _task(self._run)
            futures = self._client.map(task, names, key=names, workers=self._only)
            self._futures.update(zip(names, futures, strict=True))
            self._waiting.update(names)

    def _withdraw(self) -> None:
        # Dask cancels a task whose future is dropped.
        while self._waiting:
            del self._futures[self._waiting.pop()]


def _task(run: str) -> Callable[[str], int]:
    """A nested function is pickled whole, so the scheduler needs no demur to read it."""

    def cells(name: str) -> int:
        from demur.runs.cluster.worker import run_block

        return run_block(run, name)

    return cells
