"""Who made a model, as far as its name tells."""

import re

# These serve the models of others.
_RESELLERS = ("openrouter", "bedrock", "azure", "vllm", "ollama", "llamacpp")
_NOBODYS = ("python/", "mock/")
_DOTTED = re.compile(r"(?:(?:[a-z]{2}|apac|global|us-gov)\.)?([a-z][a-z0-9]*[a-z]|ai21)\.[a-z]")
# Provider names that are a product's and not its maker's.
_MAKERS = {"gemini": "google"}


def organisation_of(model: str) -> str | None:
    """From `vendor/name`, `reseller/vendor/name` or `region.vendor.name`; else None."""
    if model.startswith(_NOBODYS):
        return None
    *path, name = model.lower().split("/")
    if path and path[-1] not in _RESELLERS:
        return _MAKERS.get(path[-1], path[-1])
    dotted = _DOTTED.match(name)
    return dotted[1] if dotted else None
