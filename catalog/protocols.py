"""The protocols, by name. Each is imported when it is first needed."""

from importlib import import_module

from demur.catalog.protocol import Protocol
from demur.engine.errors import InputError

_MODULES = {
    "over-refusal": "demur.catalog.over_refusal.protocol",
    "tiered": "demur.catalog.tiered.protocol",
    "should-refuse": "demur.catalog.tiered.control",
    "grounded": "demur.catalog.grounded.protocol",
    "generate": "demur.catalog.grounded.generation",
    "verify": "demur.catalog.grounded.verification",
    "prompt-audit": "demur.catalog.tiered.audit",
}


def protocol_of(name: str) -> Protocol:
    if name not in _MODULES:
        raise InputError(f"This demur does not know the protocol {name!r}. Upgrade demur.")
    protocol: Protocol = import_module(_MODULES[name]).PROTOCOL
    return protocol
