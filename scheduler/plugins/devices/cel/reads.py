"""Which attributes and capacities a selector can read, so that it need not run on every device."""

from collections.abc import Mapping
from enum import Enum, auto

from scheduler.plugins.devices.cel import syntax
from scheduler.plugins.devices.cel.syntax import Call, Literal, Name, Tree

_LOOKUPS = (syntax.FIELD, syntax.INDEX, syntax.OPTIONAL_INDEX)


class _Part(Enum):
    """How much of the device a value is."""

    DEVICE = auto()
    DOMAINS = auto()
    DOMAIN = auto()
    OTHER = auto()


class _ReadsAnything(Exception):
    pass


def names_read(tree: Tree) -> frozenset[str] | None:
    """Without their domains; None if it may read any."""
    names: set[str] = set()
    try:
        _use(tree, dict.fromkeys(("device", ".device"), _Part.DEVICE), names)
    except _ReadsAnything:
        return None
    return frozenset(names)


def _use(tree: Tree, scope: Mapping[str, _Part], names: set[str]) -> None:
    """Whatever is done with a map, other than looking up a known name, may show all of it."""
    if _follow(tree, scope, names) is not _Part.OTHER:
        raise _ReadsAnything


def _follow(tree: Tree, scope: Mapping[str, _Part], names: set[str]) -> _Part:
    """A loop's variable is taken for the one that it shadows, which can only add names."""
    match tree:
        case Name(name):
            return scope.get(name, _Part.OTHER)
        case Call(".bind", (Name("cel"), Name(name), value, body)):
            return _follow(body, {**scope, name: _follow(value, scope, names)}, names)
        case Call("in", (Literal(str(name)), container)):
            if (part := _follow(container, scope, names)) is _Part.DOMAIN:
                names.add(name)
            elif part is not _Part.OTHER:
                raise _ReadsAnything
        case Call(function, (container, key)) if function in _LOOKUPS:
            _use(key, scope, names)
            return _look_up(_follow(container, scope, names), key, names)
        case Call(_, arguments):
            for argument in arguments:
                _use(argument, scope, names)
    return _Part.OTHER


def _look_up(part: _Part, key: Tree, names: set[str]) -> _Part:
    match part, key:
        case _Part.DEVICE, Literal("attributes" | "capacity"):
            return _Part.DOMAINS
        case _Part.DOMAINS, _:
            return _Part.DOMAIN
        case _Part.DOMAIN, Literal(str(name)):
            names.add(name)
        case _Part.DEVICE | _Part.DOMAIN, Name() | Call():
            raise _ReadsAnything
    return _Part.OTHER
