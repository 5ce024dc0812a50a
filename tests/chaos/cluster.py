"""A real Dask scheduler and two real workers for one seed, each a process of its own."""

import itertools
import re
import signal

from chaos.nursery import SCHEDULER, WORKER, Child
from chaos.waiting import surely, until

WORKERS = 2
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    """Each worker has a key of its own, by which the server knows it. The logs stay in `home`."""

    def __init__(self, nursery, home, server):
        self._nursery, self._home, self._server = nursery, home, server
        self._names = (f"worker-{number}" for number in itertools.count(1))
        self._processes = {}
        self._living = []
        self.address = None

    async def staff(self):
        """Starts what is missing, and waits until both workers have joined."""
        if not self.address:
            self._start("scheduler", SCHEDULER, "--port", 0)
            self.address = (await self._says("scheduler", r"Scheduler at: +(\S+)\n"))[1]
        while len(self._living) < WORKERS:
            self._living.append(name := next(self._names))
            flags = ("--no-nanny", "--nthreads", 1, "--local-directory", "scratch")
            self._start(name, WORKER, self.address, *flags)
        for name in self._living:
            await self._says(name, "Registered to")

    def serve(self, shift):
        """From now on, what the workers send is this shift's."""
        shift.kill = self._kill
        for name in self._living:
            self._server.assign(name, shift)

    async def dismiss(self, shift):
        """Once the driver has gone. The workers get their replies, and time to buy what they may.

        Those that might still work for it are then replaced. Otherwise the server could not tell
        their calls from the next driver's.
        """
        shift.gate.set()
        if shift.dead or not await until(self._server.idle, 1):
            await shift.lull()
            for name in [*self._living]:
                self._kill(name)

    async def close(self):
        for process in self._processes.values():
            process.signal(signal.SIGKILL)
        await surely(lambda: not any(p.running() for p in self._processes.values()), "Dask stays")

    def _kill(self, name):
        self._living.remove(name)
        self._processes[name].signal(signal.SIGKILL)

    def _start(self, name, program, *flags):
        env = self._server.environment(name) | {"HOME": str(self._home)}
        (log := self._home / f"{name}.log").touch()
        self._processes[name] = Child(
            self._nursery, [*flags, *_LOOPBACK], self._home, env, program=program, log=str(log)
        )

    async def _says(self, name, words):
        log, process = self._home / f"{name}.log", self._processes[name]

        def said():
            return re.search(words, log.read_text())

        await surely(lambda: said() or not process.running(), f"{name} does not start")
        assert process.running(), f"{name} has ended by itself:\n{log.read_text()}"
        return said()
