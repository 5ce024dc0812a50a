"""What the driver and a worker say to each other. None of it holds a key."""

from msgspec import Struct

from demur.engine.calls import Reply, Request
from demur.engine.metering import Quota
from demur.engine.seams import Failure
from demur.providers.profiles import CustomEndpoint

# The name of our handler among a Dask worker's own.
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
    """`revisions` are those of the user's functions; `simulated` are providers to look at."""

    models: list[str]
    named: dict[str, CustomEndpoint]
    revisions: dict[str, list[str]]
    simulated: list[str]
    stream: bool = False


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


class Lease(Struct, array_like=True, gc=False):
    """`stream` says that some worker has found that the model's calls must be streamed."""

    id: int
    request: Request
    fresh: bool
    stream: bool = False


class Orders(Struct):
    leases: list[Lease]
    cancelled: list[int]


class Ended(Struct, array_like=True, gc=False):
    id: int
    reply: Reply | None
    failure: Failure | None


class News(Struct):
    ended: list[Ended] = []
    quotas: dict[str, Quota] = {}
    notices: list[str] = []
    streamed: list[str] = []
