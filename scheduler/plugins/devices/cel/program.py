"""From a syntax tree to a function of `device`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from scheduler.plugins.devices.cel import loops, syntax
from scheduler.plugins.devices.cel.functions import FUNCTIONS, Function
from scheduler.plugins.devices.cel.library import NAMES, operators
from scheduler.plugins.devices.cel.syntax import Call, Literal, Name, Tree
from scheduler.plugins.devices.cel.values import (
    NONE,
    CelError,
    Optional,
    charge,
    no_overload,
    to_key,
)

Frame = list[Any]  # the variables' values
Step = Callable[[Frame], Any]
Scope = Mapping[str, int]  # each variable's place in the frame
_STEPS_PER_NODE = 0.6


class Program:
    """Making one and running it raise CelError."""

    def __init__(self, tree: Tree) -> None:
        self._variables = 1
        self._nodes = 0  # that were compiled, without those in the bodies of finished loops
        self._run = self._compile(tree, {"device": 0, ".device": 0})

    def __call__(self, device: Mapping[str, Any]) -> Any:
        charge(self._nodes * _STEPS_PER_NODE + self._variables / 100)
        return self._run([device] * self._variables)

    def _compile(self, tree: Tree, scope: Scope) -> Step:
        self._nodes += 1
        if isinstance(tree, Literal):
            return _constant(tree.value)
        if isinstance(tree, Name):
            return _variable(scope[tree.name]) if tree.name in scope else _named(tree.name)
        function, arguments = tree.function, tree.arguments
        if function == syntax.FIELD and _is_named(tree, scope):
            return _named(syntax.dotted(tree))
        if function[0] == "." and isinstance(space := arguments[0], Name):
            qualified = space.name.lstrip(".") + function
            if qualified in FUNCTIONS:
                function, arguments = qualified, arguments[1:]
        if function == syntax.LIST and all(isinstance(each, Literal) for each in arguments):
            return _constant([each.value for each in arguments if isinstance(each, Literal)])
        return self._macro(function, arguments, scope) or self._call(function, arguments, scope)

    def _macro(self, function: str, arguments: Sequence[Tree], scope: Scope) -> Step | None:
        """The forms that bind a variable, or look at an argument's syntax."""
        match function, arguments:
            case "has", [Call(syntax.FIELD, operands)]:
                return _applied(FUNCTIONS[operators.HAS], self._each(operands, scope))
            case ".bind", [Name("cel"), Name(name), value, body]:
                inner = self._with(scope, [name])
                return _bind(inner[name], self._compile(value, scope), self._compile(body, inner))
            case ".optMap" | ".optFlatMap", [target, Name(name), body]:
                inner = self._with(scope, [name])
                steps = self._compile(target, scope), self._compile(body, inner)
                return _optional_map(inner[name], *steps, wraps=function == ".optMap")
        if (loop := loops.LOOPS.get((function, len(arguments) - 1))) is None:
            return None
        over, declared = self._compile(arguments[0], scope), arguments[1 : 1 + loop.variables]
        names = [each.name for each in declared if isinstance(each, Name)]
        if len(set(names)) != loop.variables:
            raise CelError(f"{function[1:]}() needs a simple name for each variable")
        inner, outside = self._with(scope, names), self._nodes
        parts = tuple(self._each(arguments[1 + loop.variables :], inner))
        cost, self._nodes = 1 + (self._nodes - outside) * _STEPS_PER_NODE, outside + 2
        places = [inner[name] for name in names]
        return lambda frame: loop.run(loops.turns(over(frame), frame, places, cost), *parts)

    def _call(self, function: str, arguments: Sequence[Tree], scope: Scope) -> Step:
        if function == syntax.LIST:
            return _list([self._item(each, scope) for each in arguments])
        if function == syntax.MAP:
            pairs = (each.arguments for each in arguments if isinstance(each, Call))
            return _map([(self._compile(k, scope), self._item(v, scope)) for k, v in pairs])
        steps = self._each(arguments, scope)
        if function in ("&&", "||"):
            return _logic(steps, decisive=function == "||")
        if function == syntax.CHOICE:
            return _choice(*steps)
        if function in (".or", ".orValue") and len(steps) == 2:
            return _or_else(steps[0], steps[1], unwraps=function == ".orValue")
        if function not in FUNCTIONS:
            raise CelError(f"undeclared reference to {function.lstrip('.')[:64]!r}")
        return _applied(FUNCTIONS[function], steps)

    def _each(self, trees: Iterable[Tree], scope: Scope) -> list[Step]:
        return [self._compile(tree, scope) for tree in trees]

    def _item(self, tree: Tree, scope: Scope) -> Callable[[Frame], Optional]:
        self._nodes += 2
        if isinstance(tree, Call) and tree.function == syntax.IF_PRESENT:
            wrapped = self._compile(tree.arguments[0], scope)
            return lambda frame: _optional("?", wrapped(frame))
        step = self._compile(tree, scope)
        return lambda frame: Optional(step(frame))

    def _with(self, scope: Scope, names: list[str]) -> Scope:
        self._variables += len(names)
        return {**scope, **{name: self._variables - 1 - at for at, name in enumerate(names)}}


def _is_named(tree: Tree, scope: Scope) -> bool:
    """Whether it is one of the library's names, which have at most four parts."""
    root = tree
    for _ in range(3):
        if isinstance(root, Call) and root.function == syntax.FIELD:
            root = root.arguments[0]
    if not isinstance(root, Name) or root.name in scope:
        return False
    return syntax.dotted(tree).lstrip(".") in NAMES


def _named(name: str) -> Step:
    if name.lstrip(".") not in NAMES:
        raise CelError(f"undeclared reference to {name[:64]!r}")
    return _constant(NAMES[name.lstrip(".")])


def _constant(value: Any) -> Step:
    return lambda _: value


def _variable(place: int) -> Step:
    def read(frame: Frame) -> Any:
        if type(value := frame[place]) is CelError:
            raise CelError(*value.args)
        return value

    return read


def _bind(place: int, value: Step, body: Step) -> Step:
    """An error counts only if the body reads the variable."""

    def run(frame: Frame) -> Any:
        try:
            frame[place] = value(frame)
        except CelError as error:
            charge(loops.STEPS_PER_ERROR)
            frame[place] = error.with_traceback(None)
        return body(frame)

    return run


def _applied(function: Function, steps: list[Step]) -> Step:
    if len(steps) == 1:
        (only,) = steps
        return lambda frame: function[type(a := only(frame)),](a)
    if len(steps) == 2:
        left, right = steps
        return lambda frame: function[type(a := left(frame)), type(b := right(frame))](a, b)

    def run(frame: Frame) -> Any:
        values = [step(frame) for step in steps]
        return function[tuple(map(type, values))](*values)

    return run


def _logic(steps: list[Step], decisive: bool) -> Step:
    return lambda frame: loops.decide(((step, frame) for step in steps), decisive)


def _choice(condition: Step, chosen: Step, other: Step) -> Step:
    return lambda frame: chosen(frame) if loops.truth(condition(frame)) else other(frame)


def _optional(function: str, value: Any) -> Optional:
    if type(value) is not Optional:
        raise no_overload(function, value)
    return value


def _or_else(first: Step, second: Step, unwraps: bool) -> Step:
    def run(frame: Frame) -> Any:
        found = _optional("or", first(frame))
        return (found.value if unwraps else found) if found.is_present else second(frame)

    return run


def _optional_map(place: int, target: Step, body: Step, wraps: bool) -> Step:
    def run(frame: Frame) -> Any:
        if not (found := _optional("optMap", target(frame))).is_present:
            return NONE
        frame[place] = found.value
        return Optional(body(frame)) if wraps else body(frame)

    return run


def _list(items: list[Callable[[Frame], Optional]]) -> Step:
    return lambda frame: [found.value for item in items if (found := item(frame)).is_present]


def _map(pairs: list[tuple[Step, Callable[[Frame], Optional]]]) -> Step:
    def run(frame: Frame) -> Any:
        entries = {to_key(key(frame)): item(frame) for key, item in pairs}
        return {key: found.value for key, found in entries.items() if found.is_present}

    return run
