"""Opens the ways to a sweep's models: HTTP, the user's functions, and a cluster if there is one."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from msgspec.structs import replace

from demur.catalog.protocols import PROTOCOLS
from demur.engine.calls import provider_of
from demur.engine.errors import InputError
from demur.engine.seams import Transport
from demur.judges.local import is_plugin
from demur.judges.rubrics import RUBRICS
from demur.providers.concealing import stand_ins
from demur.providers.functions.transport import WithFunctions
from demur.providers.http.transport import HttpTransport
from demur.providers.profiles import own_api_of
from demur.runs.cluster.cluster import Cluster, Waits, join
from demur.runs.cluster.messages import Opening
from demur.runs.plan import variants
from demur.runs.plan.plan import Plan
from demur.runs.plan.send_options import SendOptions
from demur.runs.store.writer import Writer
from demur.runs.sweep.access import Access
from demur.runs.sweep.identity import Located, Prober, refuse_simulated_stand_ins
from demur.runs.sweep.preflight import check_move
from demur.runs.sweep.work import Work


@dataclass(frozen=True)
class Models:
    """Those that a command may call, those of them that go in batches, and those that a batch of
    an earlier command is still awaited from."""

    called: list[str]
    batched: list[str]
    awaited: list[str]

    @property
    def reached(self) -> list[str]:
        return [*self.called, *self.awaited]


@dataclass(frozen=True)
class Connections:
    http: HttpTransport
    # What live calls are sent through.
    live: Transport
    cluster: Cluster | None
    # Where each provider is.
    places: Mapping[str, Located]
    # The models that are told no token cap.
    uncapped: set[str]
    base_urls: dict[str, str]
    prober: Prober


@asynccontextmanager
async def connect(
    writer: Writer,
    plan: Plan,
    sending: SendOptions,
    models: Models,
    work: Work,
    *,
    interrupted: Callable[[], bool],
) -> AsyncIterator[Connections]:
    """Raises InputError, before any paid call, unless the models are where they should be."""
    access, notify, index = Access(plan, sending), writer.folder.notify, writer.journal.index
    # A finished model needs no key, but a simulated one must not pass for a real one.
    simulated = {provider_of(model) for model in plan.called() if index.simulated.get(model)}
    endpoints = {}
    if sending.cluster:
        access.check_cluster(models.called, models.awaited)
    else:
        endpoints = access.endpoints(models.reached)
        for provider in simulated - endpoints.keys() if work.asking else ():
            with suppress(InputError):
                endpoints |= access.endpoints([provider])
    functions = access.functions(models.called)
    takes = {model: sorted(own.arguments.taken) for model, own in functions.items()}
    async with (
        HttpTransport(endpoints, notify, stream=plan.limits.stream) as http,
        WithFunctions(http, functions, notify) as local,
        AsyncExitStack() as stack,
    ):
        cluster = None
        live = [model for model in models.called if model not in models.batched]
        probed = simulated if sending.cluster else set()
        if not work.asking:
            probed = probed & set(map(provider_of, live))
        if sending.cluster and sending.reuse:
            # Another folder's replies may be simulated too.
            probed = probed | set(map(provider_of, live))
        spread = sending.workers or sending.cluster
        # Cells that call no model still have the offline judge's work in them.
        dealt = _for_workers(plan, models) if spread and work.streams else None
        if spread and (live or probed or dealt):
            revisions, limits = access.revisions(live), plan.limits
            opening = Opening(live, plan.endpoints, revisions, sorted(probed), limits.stream, dealt)
            waits = Waits(limits.timeout_s, limits.patience_s, interrupted)
            joining = join(sending, opening, waits, notify)
            cluster = await stack.enter_async_context(joining)
            for model, taken in cluster.takes.items():
                variants.check_reach(plan, model, taken)
            takes |= cluster.takes
        if sending.limits.get("stream") is not False and not sending.cluster:
            # Learning anew that a gateway needs streams would cost a wave of paid calls.
            for model in index.streamed.intersection(models.called):
                http.stream(model)
            if cluster:
                cluster.stream(index.streamed.intersection(live))
        prober: Prober = http
        places: Mapping[str, Located] = endpoints
        if cluster and sending.cluster:
            # Only the workers know where their providers are.
            prober, places = cluster, cluster.places
        base_urls = await _checked_urls(writer, prober, places, simulated, yes=sending.yes)
        uncapped = {model for model, taken in takes.items() if "max_tokens" not in taken}
        uncapped |= {model for model in models.called if own_api_of(model, plan.endpoints)}
        yield Connections(http, cluster or local, cluster, places, uncapped, base_urls, prober)


def _for_workers(plan: Plan, models: Models) -> Plan | None:
    """None if the cells need what only the driver has: batches, a secret, or the user's code."""
    plan = replace(plan, inputs=[], past_settings={})
    if models.batched or models.awaited or stand_ins(replace(plan, endpoints={})):
        return None
    for bench in plan.benches:
        labels = plan.label_sets[bench.label_set]
        own_rubric = not labels.custom.scorer if labels.custom else RUBRICS.is_own(labels.rubric)
        if not (own_rubric and PROTOCOLS.is_own(bench.protocol)) or any(
            map(is_plugin, labels.judges)
        ):
            return None
    return plan


async def _checked_urls(
    writer: Writer,
    prober: Prober,
    places: Mapping[str, Located],
    simulated: Collection[str],
    *,
    yes: bool,
) -> dict[str, str]:
    """The folder's base URLs, with those of this command laid over them."""
    old = writer.manifest.base_urls if writer.manifest else {}
    new = {name: place.public_url for name, place in places.items()}
    await refuse_simulated_stand_ins(prober, new.keys() & simulated, old, new)
    for name, url in new.items():
        if old.get(name, url) != url:
            if not yes:
                check_move(name, old[name], url)
            writer.folder.notify(f"The base URL of {name} has changed from {old[name]} to {url}.")
    return old | new
