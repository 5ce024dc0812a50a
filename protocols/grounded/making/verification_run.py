"""A run of verifiers: the items that it is given, and the votes that it comes to."""

from collections.abc import Iterable
from hashlib import sha256

from demur.engine.calls import provider_of
from demur.engine.codec import encode
from demur.engine.errors import InputError
from demur.protocols.grounded.making.generation_run import candidates_of, levers_of
from demur.protocols.grounded.making.verification import (
    PROTOCOL,
    Ballot,
    Verified,
    ballot_of,
    item_of,
    verified,
)
from demur.providers.profiles import CustomEndpoint
from demur.runs.exchange.export import warn_if_unfinished
from demur.runs.plan.send_options import SendOptions
from demur.runs.plan.spec import Given
from demur.runs.store.folder import ITEMS, Folder
from demur.runs.store.stored import StoredRun

STAGE = PROTOCOL.name


def given(generated: StoredRun) -> Given:
    """An item for each candidate of a run of generators. Raises InputError."""
    candidates, catalogue = candidates_of(generated), levers_of(generated)
    folder = generated.folder
    if not candidates:
        raise InputError(
            f"{folder.path} has no candidates to verify. To see why, give the same "
            "`demur generate` command again."
        )
    warn_if_unfinished(folder, generated.grids)
    makers = {candidate.generator for candidate in candidates}
    if idle := [name for name in _models(generated) if name not in makers]:
        folder.notify(f"These generators made no candidate, and get no figures: {', '.join(idle)}.")
    if any(grid.simulated for grid in generated.grids):
        folder.notify(f"The candidates in {folder.path} came from the simulator.")
    items = [item_of(candidate, catalogue) for candidate in candidates]
    return Given(items, folder.path.resolve().name, sha256(encode(candidates)).hexdigest())


def default_verifiers(generated: StoredRun, out: Folder) -> list[str]:
    """The generators, unless the folder has its verifiers already."""
    generators = _models(generated)
    if not out.exists():
        return generators
    verifiers = [model.name for model in out.manifest().plan.models]
    if set(verifiers) != set(generators):
        out.notify(f"{out.path} keeps its verifiers: {', '.join(verifiers)}. --model names others.")
    return verifiers


def inherited_endpoints(
    generated: StoredRun, out: Folder, verifiers: Iterable[str], sending: SendOptions
) -> dict[str, CustomEndpoint]:
    """A provider stays where the generators reached it: `openai` may be the user's own server.

    Raises InputError if that needs what the folder does not keep.
    """
    plan = generated.manifest.plan
    given = sending.endpoints | (out.manifest().plan.endpoints if out.exists() else {})
    names = (set(map(provider_of, verifiers)) & plan.endpoints.keys()) - given.keys()
    for name in names.intersection(plan.withheld):
        raise InputError(
            f"The endpoint {name} has a login, query or header that {generated.folder.path} does "
            "not keep. Give it again with --config or --endpoint."
        )
    return {name: plan.endpoints[name] for name in names}


def verified_of(run: StoredRun) -> list[Verified]:
    """Each candidate with every verifier's vote. Raises InputError."""
    benches = run.manifest.plan.benches
    if [bench.name for bench in benches] != [STAGE]:
        raise InputError(
            f"{run.folder.path} holds no verified candidates. "
            "Name the folder that `demur verify` wrote (its --out)."
        )
    items = run.items[STAGE]
    votes = [dict.fromkeys(sorted(_models(run)), Ballot.MISSING) for _ in items]
    for grid in run.grids:
        for row, _, result in run.results(grid):
            votes[row][grid.arm.model.name] = ballot_of(result)
    try:
        # A sample of what is left would pass for a sample of the whole.
        if len(items) != benches[0].asked:
            raise ValueError("candidates are lost")
        return list(map(verified, items, votes))
    except ValueError as error:
        raise InputError(
            f"{run.folder.path / ITEMS} is damaged ({error}). "
            "Give the same `demur verify` command again to restore it."
        ) from None


def _models(run: StoredRun) -> list[str]:
    return [model.name for model in run.manifest.plan.models]
