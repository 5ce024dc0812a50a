"""A name is not an identity: replies from something else must not stand in for a model's."""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from demur.engine.calls import Reply, Request, provider_of
from demur.engine.errors import InputError
from demur.engine.seams import Action, Failure, Transport
from demur.runs.folder import Manifest

_APART = "Simulated and real replies never share a folder: name another --out."


class Prober(Protocol):
    async def is_simulator(self, provider: str) -> bool | None: ...


class Located(Protocol):
    """Where a provider is, as this process or a cluster's workers find it."""

    @property
    def public_url(self) -> str: ...

    @property
    def local(self) -> bool: ...


async def refuse_simulated_stand_ins(
    transport: Prober,
    simulated: Collection[str],
    old: Mapping[str, str],
    new: Mapping[str, str],
) -> None:
    """Raises InputError if a provider whose stored replies are simulated is no simulator now."""
    for provider in simulated:
        still = await transport.is_simulator(provider)
        if still is False or (still is None and old.get(provider) != new[provider]):
            raise InputError(
                f"This folder holds simulated replies for {provider}, and no simulator answers "
                f"at {new[provider]}. {_APART}"
            )


class Identities:
    """Notices when a model's replies start to come from something else.

    A hosted alias may move to a new snapshot, which the scores then show. A local server that
    names another model has had another one loaded.
    """

    def __init__(
        self,
        manifest: Manifest,
        endpoints: Mapping[str, Located],
        simulated: Mapping[str, bool],
        save: Callable[[], None],
    ) -> None:
        self._served = manifest.served_models
        self._local = {name for name, endpoint in endpoints.items() if endpoint.local}
        self._simulated = simulated
        self._save = save

    def check(self, model: str, revision: str | None, reply: Reply) -> Failure | None:
        if reply.simulated != self._simulated.get(model, reply.simulated):
            now, stored = ("simulated", "real") if reply.simulated else ("real", "simulated")
            cause = f"its replies are {now} now, and the stored ones are {stored}"
            return Failure(Action.STOP_PROVIDER, cause, _APART, unusable=reply)
        if reply.served_model and provider_of(model) in self._local:
            name = f"{model}@{revision}" if revision else model
            if name not in self._served:
                self._served[name] = reply.served_model
                self._save()
            elif self._served[name] != reply.served_model:
                return Failure(
                    Action.STOP_MODEL,
                    f"the server now serves {reply.served_model!r}, not {self._served[name]!r}",
                    f"Load the first again, or start afresh with --revision {model}=TEXT. "
                    "For a gateway, set local = false for its endpoint in a sweep file.",
                    unusable=reply,
                )
        return None


class Checked:
    """A transport whose replies have passed the check on who sent them."""

    def __init__(self, transport: Transport, identities: Identities) -> None:
        self.quotas = transport.quotas
        self._transport = transport
        self._identities = identities

    async def send(self, request: Request, *, fresh: bool = False) -> Reply | Failure:
        reply = await self._transport.send(request, fresh=fresh)
        if isinstance(reply, Failure):
            return reply
        return self._identities.check(request.model, request.settings.revision, reply) or reply
