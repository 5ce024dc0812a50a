"""Where the replies of batches are priced and journaled, and their money is held."""

from contextlib import closing

from demur.engine.calls import Outcome, Reply, Request
from demur.engine.errors import InputError
from demur.engine.money.spend import nano
from demur.engine.money.tariff import Tariff
from demur.runs.batches.journal import BatchJournal, Closed, Ending
from demur.runs.store.writer import Writer
from demur.runs.sweep.identity import Identities


class BatchDesk:
    def __init__(self, writer: Writer, tariff: Tariff, identities: Identities) -> None:
        self._writer = writer
        self._tariff = tariff
        self._identities = identities

    def has(self, key: str) -> bool:
        return key in self._writer.journal.index

    def keep(self, reply: Reply, revision: str | None) -> None:
        paid_before = reply.outcome is Outcome.TRUNCATED and reply.cost_usd == 0
        if reply.usage is None and (reply.outcome is Outcome.ERROR or paid_before):
            reply.cost_usd = reply.cost_usd or 0.0
        else:
            reply.cost_usd = self._tariff.cost_usd(reply.model, reply)
            if stranger := self._identities.check(reply.model, revision, reply):
                reply.outcome, reply.detail = Outcome.ERROR, stranger.cause
        # The ledger notes the cost too, so that it still counts if the reply's line is lost.
        if cost := nano(reply.cost_usd or 0.0):
            self._writer.ledger.note(reply.key, cost)
        self._writer.journal.put(reply)
        if cost:
            self._writer.ledger.note(reply.key, -cost)

    def worst(self, request: Request) -> int:
        return nano(self._tariff.worst_usd(request) or 0.0)

    def hold(self, batch: str, nano_usd: int) -> None:
        self._writer.ledger.note(batch, nano_usd)
        self._writer.ledger.sync()

    def doubt(self, batch: str, key: str, nano_usd: int | None) -> None:
        self._writer.ledger.keep(batch, key, nano_usd)

    def release(self, batch: str) -> None:
        # The batch is about to be closed for good, so its replies must be on the disk first.
        self._writer.journal.log.sync()
        self._writer.ledger.release(batch)


def settle_orphans(writer: Writer, *, give_up: bool) -> None:
    """Deals with batches that have no intent. Raises InputError if one may exist, or WriteError."""
    with closing(BatchJournal(writer.folder.path, lambda _: None)) as journal:
        if batches := journal.forgotten():
            if not give_up:
                raise InputError(batches.complaint())
            for batch in batches.names:
                journal.write(Closed(batch, Ending.GIVEN_UP))
            writer.folder.notify(f"Gave up {batches}. What was set aside stays possibly spent.")
