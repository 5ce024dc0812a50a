"""A name is not an identity: replies from something else must not stand in for a model's."""

from collections.abc import Callable, Collection, Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

from demur.engine.calls import Reply, Request, provider_of
from demur.engine.errors import InputError
from demur.engine.seams import Action, Failure, Transport
from demur.providers.http import HttpTransport
from demur.runs.folder import Manifest

_APART = "Simulated and real replies never share a folder: name another --out."


def is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local"))


async def refuse_simulated_stand_ins(
    transport: HttpTransport,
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


class Checked:
    """A transport that stops a lane when its replies start to come from something else.

    A hosted alias may move to a new snapshot, which the scores then show. A local server that
    names another model has had another one loaded.
    """

    def __init__(
        self,
        transport: Transport,
        manifest: Manifest,
        simulated: Mapping[str, bool],
        save: Callable[[], None],
    ) -> None:
        self._transport = transport
        self._served = manifest.served_models
        self._local = {name for name, url in manifest.base_urls.items() if is_local(url)}
        self._simulated = simulated
        self._save = save

    async def send(self, request: Request, *, fresh: bool = False) -> Reply | Failure:
        reply = await self._transport.send(request, fresh=fresh)
        if isinstance(reply, Failure):
            return reply
        model = request.model
        if reply.simulated != self._simulated.get(model, reply.simulated):
            now, stored = ("simulated", "real") if reply.simulated else ("real", "simulated")
            cause = f"its replies are {now} now, and the stored ones are {stored}"
            return Failure(Action.STOP_PROVIDER, cause, _APART, unusable=reply)
        if reply.served_model and provider_of(model) in self._local:
            revision = request.settings.revision
            name = f"{model}@{revision}" if revision else model
            if name not in self._served:
                self._served[name] = reply.served_model
                self._save()
            elif self._served[name] != reply.served_model:
                return Failure(
                    Action.STOP_MODEL,
                    f"the server now serves {reply.served_model!r}, not {self._served[name]!r}",
                    f"Load the first again, or start afresh with --revision {model}=TEXT.",
                    unusable=reply,
                )
        return reply
