"""A name is not an identity: replies from something else must not stand in for a model's."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Protocol

from demur.engine.calls import Reply, Request, provider_of
from demur.engine.errors import InputError
from demur.engine.seams import Action, Failure, Transport
from demur.providers.http.context import Context
from demur.providers.profiles import BUILT_IN, CustomEndpoint
from demur.runs.store.folder import Manifest

_APART = "Simulated and real replies never share a folder: name another --out."
# What a snapshot's name adds to an alias: a date, a revision, a route.
_SNAPSHOT = re.compile(
    r"[:@].*|-(?:\d{4}-\d\d-\d\d|\d\d-\d{2,4}|\d{3,}|latest|preview|exp|0)(?![^-:@])"
)
_OLLAMA_PORT = ":11434"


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


def is_rerouted(model: str, served: str) -> bool:
    """Whether a reply names another model than the one asked for, and not just a snapshot of it."""
    profile = BUILT_IN.get(provider_of(model))
    # A deployment, a file of weights and a function have whatever name their owner gave them.
    if profile and not (profile.hosted and profile.platform == "plain"):
        return False
    return _words(model) != _words(served)


def _words(name: str) -> list[str]:
    bare = _SNAPSHOT.sub("", name.rpartition("/")[2].lower())
    return sorted(re.findall(r"[a-z]+|\d+", bare))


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
        notify: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._served = manifest.served_models
        self._local = {name for name, endpoint in endpoints.items() if endpoint.local}
        self._simulated = simulated
        self._save = save
        self._notify = notify
        self._seen: set[tuple[str, str]] = set()

    def check_reply(self, request: Request, reply: Reply) -> Failure | None:
        return self.check(request.model, request.settings.revision, reply)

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
        if (served := reply.served_model) and (model, served) not in self._seen:
            self._seen.add((model, served))
            if is_rerouted(model, served):
                self._notify(f"{model} is served by {served!r}, so its replies are that model's.")
        return None


def contexts(
    places: Mapping[str, Located],
    named: Mapping[str, CustomEndpoint],
    notify: Callable[[str], None],
) -> Callable[[str], Context | None]:
    """Gives None for a hosted model, which rejects a prompt that is too long."""

    @cache
    def context_of(model: str) -> Context | None:
        if (place := places.get(name := provider_of(model))) is None:
            return None
        is_like = "ollama" in (name, name in named and named[name].like)
        ollama = is_like or _OLLAMA_PORT in place.public_url
        return Context(notify, ollama=ollama) if ollama or place.local else None

    return context_of


class Checked:
    """A transport whose replies have passed the checks on what was read, and on who sent them.

    On a cluster, a worker makes the first check and the driver the second.
    """

    def __init__(
        self,
        transport: Transport,
        context_of: Callable[[str], Context | None],
        identities: Identities | None = None,
    ) -> None:
        self.quotas = transport.quotas
        self._transport = transport
        self._identities = identities
        self._context_of = context_of

    async def send(self, request: Request, *, fresh: bool = False) -> Reply | Failure:
        context = self._context_of(request.model)
        if context and (refusal := context.refusal(request)):
            return refusal
        reply = await self._transport.send(request, fresh=fresh)
        if isinstance(reply, Failure):
            return reply
        who = self._identities
        stranger = who and who.check(request.model, request.settings.revision, reply)
        return stranger or (context and context.check(request, reply)) or reply
