"""The table of functions, and the choice among a function's overloads."""

from collections.abc import Callable
from typing import Any, NamedTuple

from scheduler.plugins.devices.cel.values import (
    MAPS,
    CelError,
    Duration,
    Uint,
    Zero,
    charge,
    no_overload,
)

Parameter = type | tuple[type, ...]  # `object` takes anything
_STEPS_PER_ITEM: dict[type, float] = {str: 0.05, bytes: 0.05, list: 0.5}
_STEPS_PER_ITEM |= dict.fromkeys(MAPS, 0.5)


class _Overload(NamedTuple):
    parameters: tuple[tuple[type, ...], ...]
    run: Callable[..., Any]
    steps: float
    is_linear: bool

    def takes(self, kinds: tuple[type, ...]) -> bool:
        if len(kinds) != len(self.parameters):
            return False
        pairs = zip(kinds, self.parameters, strict=True)
        return all(kind in each or object in each for kind, each in pairs)

    def metered(self, kinds: tuple[type, ...]) -> Callable[..., Any]:
        run, steps = self.run, self.steps
        sized = [(at, _STEPS_PER_ITEM[k]) for at, k in enumerate(kinds) if k in _STEPS_PER_ITEM]
        if not (sized and self.is_linear):
            sized = []

        def charge_and_run(*arguments: Any) -> Any:
            cost = steps
            for at, price in sized:
                cost += len(arguments[at]) * price
            charge(cost)
            return run(*arguments)

        return charge_and_run if sized or steps else run


class Function(dict[tuple[type, ...], Callable[..., Any]]):
    """What to run, by the classes of the arguments."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.overloads: list[_Overload] = []

    def __missing__(self, kinds: tuple[type, ...]) -> Callable[..., Any]:
        for overload in self.overloads:
            if overload.takes(kinds):
                self[kinds] = overload.metered(kinds)
                return self[kinds]
        charge(2 * len(self.overloads))
        return self._as_any_zero if Zero in kinds else self._refuse

    def _as_any_zero(self, *arguments: Any) -> Any:
        for zero in (0, 0.0, Uint(0), Duration(0)):
            typed = [zero if type(each) is Zero else each for each in arguments]
            if (run := self[tuple(map(type, typed))]) != self._refuse:
                return run(*typed)
        return self._refuse(*arguments)

    def _refuse(self, *arguments: Any) -> Any:
        raise no_overload(self.name, *arguments)


FUNCTIONS: dict[str, Function] = {}


def declare(name: str) -> Function:
    return FUNCTIONS.setdefault(name, Function(name))


def define(
    names: str,
    parameters: list[Parameter],
    run: Callable[..., Any],
    steps: float = 0,
    is_linear: bool = True,
) -> None:
    """Adds an overload under each of the names, of which those with a leading dot are methods.

    A call costs `steps`, and if it `is_linear`, also by the length of its texts, lists and maps.
    One that does more than that must `charge` for it.
    """
    allowed = tuple(each if isinstance(each, tuple) else (each,) for each in parameters)
    for name in names.split():
        declare(name).overloads.append(_Overload(allowed, run, steps, is_linear))


def succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    def test(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except CelError:
            return False
        return True

    return test


def not_a(what: str, text: str) -> CelError:
    return CelError(f"{text[:64]!r} is not {what}")
