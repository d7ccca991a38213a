"""All that a selector can call: CEL's standard definitions, and Kubernetes' additions.

Each module adds its part to `FUNCTIONS` as it is imported. The behaviour is that of Kubernetes,
oddities included, and a test compares the two.
"""

from scheduler.plugins.devices.cel.functions import declare
from scheduler.plugins.devices.cel.library import (
    conversions,
    formats,
    lists,
    network,
    operators,
    patterns,
    printing,
    quantities,
    strings,
    times,
)
from scheduler.plugins.devices.cel.values import TYPE_NAMES, Opaque, Type

__all__ = [
    "NAMES",
    "conversions",
    "formats",
    "lists",
    "network",
    "operators",
    "patterns",
    "printing",
    "quantities",
    "strings",
    "times",
]

_TYPES = (*TYPE_NAMES.values(), *(kind.type_name for kind in Opaque.__subclasses__()))
NAMES: dict[str, object] = {name: Type(name) for name in _TYPES}
NAMES["google.protobuf.NullValue.NULL_VALUE"] = 0

# These need an authorizer, which a selector never has. To call one is an error only at run time.
_AUTHORIZING = """path group serviceAccount resource subresource namespace name fieldSelector
    labelSelector check errored error allowed reason"""
for _method in _AUTHORIZING.split():
    declare(f".{_method}")
