"""The service tier that a request asks for, and the one that a reply says it was served at."""

from demur.providers.dialects.loose import Object, as_object, as_text

# Names of the standard price. A batch's discount is applied elsewhere.
_STANDARD = ("", "auto", "default", "standard", "standard_only", "on_demand", "batch")


def named(tier: object) -> str | None:
    """None for the standard tier. OpenAI's `fast` is another name for its `priority`."""
    name = as_text(tier).lower()[:32]
    return None if name in _STANDARD else "priority" if name == "fast" else name


def asked(body: Object) -> str | None:
    """In the fields of Anthropic, OpenAI or Bedrock. Their replies have the same ones."""
    if body.get("speed") == "fast":
        return "fast"
    return named(body.get("service_tier") or as_object(body.get("serviceTier")).get("type"))


def served(document: Object) -> str | None:
    usage = as_object(document.get("usage"))
    if usage.get("speed") == "fast":
        return "fast"
    # Anthropic's priority tier is capacity that was bought in advance, at no rate of its own.
    return "reserved" if usage.get("service_tier") == "priority" else asked(document)
