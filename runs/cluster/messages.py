"""What the driver and a worker say to each other. None of it holds a key.

Orders and news travel as MessagePack. It refuses half of a surrogate pair, so every text that a
user or a model wrote is JSON within it.
"""

from msgspec import Struct

from demur.engine.calls import Reply, Request
from demur.engine.leasing import Claim
from demur.engine.metering import Quota
from demur.engine.seams import Failure
from demur.providers.profiles import CustomEndpoint
from demur.runs.plan.plan import Plan

# The name of our handler and our plugin among a Dask worker's own.
OP = "demur"
# A worker with nothing to report answers after this long, to show that it lives.
POLL_S = 2.0
# Holds `Inherited` for the workers of a local cluster.
INHERITED = "DEMUR_WORKER_SECRETS"


class Inherited(Struct):
    """What a command was given in place of variables. It travels in the environment only."""

    environ: dict[str, str] | None = None
    named: dict[str, CustomEndpoint] = {}


class Opening(Struct):
    """`revisions` are those of the user's functions; `simulated` are providers to look at.

    With no `plan`, the cells stay on the driver and the worker only makes their attempts.
    """

    models: list[str]
    named: dict[str, CustomEndpoint]
    revisions: dict[str, list[str]]
    simulated: list[str]
    stream: bool = False
    plan: Plan | None = None


class Place(Struct):
    """Where a worker finds a provider."""

    public_url: str
    local: bool
    simulator: bool | None = None


class Welcome(Struct):
    """With a `fault`, the worker cannot serve this run. `takes` is what each function is given."""

    fault: str = ""
    places: dict[str, Place] = {}
    open_files: int = 0
    takes: dict[str, list[str]] = {}


class Dealt(Struct, array_like=True, gc=False):
    """A cell to run. `arm` is a place in the plan's arms."""

    id: int
    arm: int
    item: bytes
    trial: int
    asking: bool


class Lease(Struct, array_like=True, gc=False):
    """An attempt that the driver's own caller makes."""

    id: int
    request: Request
    fresh: bool


class Orders(Struct, omit_defaults=True, gc=False):
    """Claims are answered by `go`, `kept` and `answers`, as `Holder` in the engine describes.

    A block that is `full` gets no more cells, and one that is `done` has none left running.
    `streamed` are the models that some worker has had to stream.
    """

    cells: list[Dealt] = []
    go: list[tuple[int, int]] = []
    kept: list[int] = []
    answers: list[tuple[int, bytes | None]] = []
    leases: dict[int, bytes] = {}
    cancelled: list[int] = []
    full: list[str] = []
    done: dict[str, int] = {}
    streamed: list[str] = []


class Ended(Struct, array_like=True, gc=False):
    """An attempt. With neither a reply nor a failure, it met its deadline."""

    id: int
    reply: Reply | None
    failure: Failure | None


class Events(Struct, omit_defaults=True):
    """All that is not the usual. `strays` are the attempts of claims that brought no answer."""

    leases: list[Ended] = []
    strays: list[Ended] = []
    quotas: dict[str, Quota] = {}
    notices: list[str] = []
    streamed: list[str] = []
    leaving: bool = False
    bug: str = ""


class News(Struct, omit_defaults=True, gc=False):
    """`replies` and `results` are lines for the folder, by claim and by cell.

    A cell with no line was postponed. `blocks` are the tasks that have begun, and await cells.
    """

    claims: list[Claim] = []
    replies: list[tuple[int, bytes]] = []
    results: list[tuple[int, bytes | None]] = []
    blocks: list[str] = []
    events: bytes = b""
