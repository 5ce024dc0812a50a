"""Which providers a plan reaches, and how. Keys are read afresh by every command."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from demur.engine.calls import provider_of
from demur.engine.errors import InputError
from demur.engine.metering import Meter
from demur.providers.endpoints import Endpoint, load_environment, resolve
from demur.providers.profiles import Named, Profile, profile_of
from demur.runs.pace import Pace
from demur.runs.plan import Plan


class Access:
    def __init__(self, plan: Plan, pace: Pace) -> None:
        self._plan = plan
        self._pace = pace
        self._named: Mapping[str, Named] = plan.endpoints | pace.endpoints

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
        providers = dict.fromkeys(map(provider_of, models))
        for name in providers:
            if name in self._plan.withheld and name not in self._pace.endpoints:
                raise InputError(
                    f"The endpoint {name} has a login, query or header that the run folder does "
                    "not keep. Give it again with --config or --endpoint."
                )
        environ = load_environment() if self._pace.environ is None else self._pace.environ
        return {name: resolve(name, environ, self._named) for name in providers}
