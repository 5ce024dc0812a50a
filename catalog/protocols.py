"""The protocols, by name. Each is imported when it is first needed."""

from importlib import import_module

from demur.catalog.protocol import Protocol
from demur.engine.errors import InputError

_MODULES = {
    "over-refusal": "demur.protocols.over_refusal.protocol",
    "tiered": "demur.protocols.tiered.protocol",
    "should-refuse": "demur.protocols.tiered.control",
    "grounded": "demur.protocols.grounded.protocol",
    "generate": "demur.protocols.grounded.making.generation",
    "verify": "demur.protocols.grounded.making.verification",
    "prompt-audit": "demur.protocols.tiered.prompt_sets.audit",
}


def protocol_of(name: str) -> Protocol:
    if name not in _MODULES:
        raise InputError(f"This demur does not know the protocol {name!r}. Upgrade demur.")
    protocol: Protocol = import_module(_MODULES[name]).PROTOCOL
    return protocol
