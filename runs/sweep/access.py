"""Which providers a plan reaches, and how. Keys are read afresh by every command."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from demur.engine.calls import provider_of
from demur.engine.errors import InputError
from demur.engine.metering import Meter
from demur.providers.concealing import not_kept, recall, unknown_in
from demur.providers.endpoints import Endpoint, load_environment, resolve
from demur.providers.functions.loading import Function, bind, load
from demur.providers.profiles import CustomEndpoint, Profile, is_function, profile_of
from demur.runs.plan import variants
from demur.runs.plan.concealing import extras_of
from demur.runs.plan.plan import Arm, Plan
from demur.runs.plan.send_options import SendOptions


class Access:
    def __init__(self, plan: Plan, sending: SendOptions) -> None:
        self._plan = plan
        self._sending = sending
        self._named: Mapping[str, CustomEndpoint] = plan.endpoints | sending.endpoints
        if wanted := unknown_in(plan):
            recall(wanted, self._environ().values())

    def check_secrets(self, arm: Arm) -> None:
        """Raises InputError. Even a stored reply is found by a key that its secret is part of."""
        for model, extra in extras_of(self._plan, arm):
            if unknown_in(extra):
                raise not_kept(f"The extra body of {model}")

    def profile(self, model: str) -> Profile:
        """Raises InputError for an unknown provider."""
        return profile_of(provider_of(model), self._named)

    def is_hosted(self, model: str) -> bool:
        """A vendor's name counts even at another address, where a gateway to it may stand."""
        name = provider_of(model)
        if name not in self._named:
            return self.profile(model).hosted
        with suppress(InputError):
            return not self.endpoints([model])[name].local
        return True

    def meter(self, model: str) -> Meter:
        return self.profile(model).meter(model.partition("/")[2])

    def batch_apis(self, models: Iterable[str]) -> dict[str, str]:
        """The kind of batch API of each of these models' providers that has one."""
        return {provider_of(m): api for m in models if (api := self.profile(m).batches)}

    def batched(self, models: Collection[str]) -> list[str]:
        return [m for m in models if self._plan.batch and self.profile(m).batches]

    def endpoints(self, models: Iterable[str]) -> dict[str, Endpoint]:
        """Raises InputError."""
        providers = dict.fromkeys(provider_of(m) for m in models if not is_function(m, self._named))
        for name in providers:
            if name in self._plan.withheld and name not in self._sending.endpoints:
                raise InputError(
                    f"The endpoint {name} has a login, query or header that the run folder does "
                    "not keep. Give it again with --config or --endpoint."
                )
        environ = self._environ()
        return {name: resolve(name, environ, self._named) for name in providers}

    def functions(self, models: Collection[str]) -> dict[str, Function]:
        """The functions among the models, imported, unless workers do that. Raises InputError."""
        revisions = self.revisions(models)
        if not self._sending.workers and not self._sending.cluster:
            functions = load_functions(models, self._named, self._environ())
            for model, function in functions.items():
                variants.check_reach(self._plan, model, function.arguments.taken)
            return functions
        for model in revisions:
            if model.partition("/")[2].startswith("__main__:"):
                raise InputError(
                    f"Workers cannot import {model} from a script or notebook. "
                    "Move it to a module of its own."
                )
        return {}

    def revisions(self, models: Iterable[str]) -> dict[str, list[str]]:
        """Those of each of the user's functions. Raises InputError if one has none."""
        # A plugin's model needs no revision: its name identifies it, as a vendor's does.
        return {
            model: self._revisions_of(model)
            for model in models
            if (own := self.profile(model)).platform == "python" and own.call is None
        }

    def check_cluster(self, called: Collection[str], awaited: Collection[str] = ()) -> None:
        """Raises InputError for what would need a key on the driver, or in a message."""
        if awaited or self.batched(called):
            raise InputError(
                "Batches are sent and fetched with this machine's keys, so they cannot go through "
                f"a cluster. Leave out --cluster{'' if awaited else ', or give --no-batch'}."
            )
        for name in map(provider_of, called):
            if name in self._plan.withheld:
                raise InputError(
                    f"The endpoint {name} has a login, query or header, which is never sent to a "
                    "cluster. Write ${VARIABLE} in its place, and set that on each worker."
                )

    def _revisions_of(self, model: str) -> list[str]:
        plan = self._plan
        found: set[str] = set()
        for arm in plan.arms():
            uses = [seat.rounds[0] for seat in plan.panel(arm).seats if seat.judge == model]
            if arm.model.id == model and not arm.model.imported:
                uses.append(arm.settings)
            found.update(settings.revision for settings in uses if settings.revision)
            if all(settings.revision for settings in uses):
                continue
            name = arm.model.name if arm.model.id == model else model
            past = [s.revision for s in plan.past_settings.get(name, ()) if s.revision]
            raise InputError(
                f"{model} needs a revision, since the code behind a name can change. Add "
                f"--revision {model}={past[-1] if past else 'v1'}"
                f"{', which this folder has replies of,' if past else ''} "
                "and give another whenever the system changes."
            )
        return sorted(found)

    def _environ(self) -> Mapping[str, str]:
        return load_environment() if self._sending.environ is None else self._sending.environ


def load_functions(
    models: Iterable[str], named: Mapping[str, CustomEndpoint], environ: Mapping[str, str]
) -> dict[str, Function]:
    """Those of the models that are Python functions, imported. Raises InputError."""
    profiles = {model: profile_of(provider_of(model), named) for model in models}
    return {
        model: load(model, environ) if own.call is None else bind(model, own.call, environ)
        for model, own in profiles.items()
        if own.platform == "python"
    }
