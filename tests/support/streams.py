"""A transport to every dialect of the simulator."""

from demur.providers.endpoints import resolve
from demur.providers.http.transport import HttpTransport

PROVIDERS = ("openai", "azure", "anthropic", "bedrock")


def transport_to(simulator, notices=None, **options):
    environ = simulator.environ | {"AZURE_OPENAI_ENDPOINT": simulator.root}
    endpoints = {name: resolve(name, environ) for name in PROVIDERS}
    return HttpTransport(endpoints, ([] if notices is None else notices).append, **options)
