"""From a selector's text to its syntax tree, by the grammar in CEL's language definition."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from scheduler.plugins.devices.cel.values import CelError, Uint, as_int, as_uint


@dataclass(frozen=True, slots=True)
class Literal:
    value: Any


@dataclass(frozen=True, slots=True)
class Name:
    name: str


@dataclass(frozen=True, slots=True)
class Call:
    """A function, a method (`.name`, whose first argument is its receiver), or an operator.

    The operators that are not named by their own sign are listed below.
    """

    function: str
    arguments: tuple["Tree", ...]


Tree = Literal | Name | Call
FIELD, INDEX, OPTIONAL_INDEX = "a.b", "a[b]", "a[?b]"
NEGATION, CHOICE = "-a", "a?b:c"
LIST, MAP, MESSAGE = "[a]", "{a:b}", "a{b:c}"  # of items; of pairs; of a name and a map
PAIR, IF_PRESENT = "a:b", "?a"  # the latter wraps an optional item, or a pair's optional value

_TOKEN = re.compile(
    r"""(?P<skip>[ \t\r\n\f]+ | //[^\n]*)
    | (?P<text> [bB]?[rR] (?:'''.*?''' | \"\"\".*?\"\"\" | '[^'\r\n]*' | "[^"\r\n]*")
              | [bB]? (?:'''(?:\\.|[^\\])*?''' | \"\"\"(?:\\.|[^\\])*?\"\"\"
                        | '(?:\\.|[^'\\\r\n])*' | "(?:\\.|[^"\\\r\n])*"))
    | (?P<double> \d*\.\d+(?:[eE][+-]?\d+)? | \d+[eE][+-]?\d+)
    | (?P<int> (?:0x[0-9a-fA-F]+ | \d+)[uU]?)
    | (?P<name> \w+ | `[\w./ -]+`)
    | (?P<sign> && | \|\| | [<>=!]= | [-+*/%<>!?:.,()\[\]{}])
    | (?P<stray> .)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ESCAPE = re.compile(r"(\\(?:[xX]..|u....|U........|[0-3]..|.))", re.DOTALL)
_ESCAPED = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))
_KEYWORDS = {"true": True, "false": False, "null": None}
_LEVELS = ("||", "&&", "< <= > >= == != in", "+ -", "* / %")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_END = "the end"


def parse(expression: str) -> Tree:
    """Raises CelError."""
    return _Parser(expression).whole()


def dotted(tree: Tree) -> str:
    """The tree as a name such as `net.IP`; '' if it is anything else."""
    match tree:
        case Name(name):
            return name
        case Call(function, (operand, Literal(field))) if function == FIELD:
            return f"{start}.{field}" if (start := dotted(operand)) else ""
    return ""


class _Parser:
    def __init__(self, expression: str) -> None:
        self._tokens = (each for each in _TOKEN.finditer(expression) if each.lastgroup != "skip")
        self._kind = self._text = ""
        self._position = 0
        self._advance()

    def whole(self) -> Tree:
        tree = self._expression()
        self._expect(_END)
        return tree

    def _expression(self) -> Tree:
        condition = self._binary(0)
        if not self._accept("?"):
            return condition
        chosen = self._binary(0)
        self._expect(":")
        return Call(CHOICE, (condition, chosen, self._expression()))

    def _binary(self, lowest: int) -> Tree:
        tree = self._unary()
        while (level := _PRECEDENCE.get(self._text, -1)) >= lowest:
            sign = self._advance()
            operands = [tree, self._binary(level + 1)]
            while sign in ("&&", "||") and self._accept(sign):  # a long chain stays flat
                operands.append(self._binary(level + 1))
            tree = Call(sign, tuple(operands))
        return tree

    def _unary(self) -> Tree:
        sign, count = self._text, 0
        while sign in ("!", "-") and self._accept(sign):
            count += 1
        if count % 2 and sign == "-" and self._is_signed():
            return self._member(self._number("-"))
        tree = self._member(self._primary())
        return Call(NEGATION if sign == "-" else sign, (tree,)) if count % 2 else tree

    def _member(self, tree: Tree) -> Tree:
        while True:
            if self._accept("."):
                is_optional, name = self._accept("?"), self._name()
                if not is_optional and self._accept("("):
                    tree = Call(f".{name}", (tree, *self._arguments()))
                else:
                    tree = Call(OPTIONAL_INDEX if is_optional else FIELD, (tree, Literal(name)))
            elif self._accept("["):
                function = OPTIONAL_INDEX if self._accept("?") else INDEX
                tree = Call(function, (tree, self._expression()))
                self._expect("]")
            elif self._text == "{" and (name := dotted(tree)):
                self._advance()
                tree = Call(MESSAGE, (Literal(name.lstrip(".")), self._map(has_fields=True)))
            else:
                return tree

    def _primary(self) -> Tree:
        if self._kind in ("int", "double"):
            return self._number("")
        if self._kind == "text":
            return Literal(_unquoted(self._advance()))
        if self._text in _KEYWORDS:
            return Literal(_KEYWORDS[self._advance()])
        if self._accept("-"):
            return self._number("-")
        if self._accept("("):
            tree = self._expression()
            self._expect(")")
            return tree
        if self._accept("["):
            items = [_wrapped(self._accept("?"), self._expression()) for _ in self._until("]")]
            return Call(LIST, tuple(items))
        if self._accept("{"):
            return self._map(has_fields=False)
        root, name = "." * self._accept("."), self._name()
        return Call(name, tuple(self._arguments())) if self._accept("(") else Name(root + name)

    def _arguments(self) -> list[Tree]:
        return [self._expression() for _ in self._until(")")]

    def _map(self, has_fields: bool) -> Tree:
        pairs = []
        for _ in self._until("}"):
            is_optional = self._accept("?")
            key = Literal(self._name()) if has_fields else self._expression()
            self._expect(":")
            pairs.append(Call(PAIR, (key, _wrapped(is_optional, self._expression()))))
        return Call(MAP, tuple(pairs))

    def _until(self, closer: str) -> Iterator[None]:
        """Yields where each item of a comma-separated list begins."""
        while self._text not in (closer, ","):
            yield
            if not self._accept(","):
                break
        self._accept(",")  # `[,]` is an empty list
        self._expect(closer)

    def _is_signed(self) -> bool:
        return self._kind in ("int", "double") and self._text[-1] not in "uU"

    def _number(self, sign: str) -> Literal:
        if sign and not self._is_signed():
            raise self._unexpected("a number")
        if self._kind == "double":
            return Literal(float(sign + self._advance()))
        text = self._advance()
        digits = text.rstrip("uU").removeprefix("0x").lstrip("0")[:21] or "0"
        number = int(sign + digits, 16 if text.startswith("0x") else 10)
        value: int | Uint = as_uint(number) if text[-1] in "uU" else as_int(number)
        return Literal(value)

    def _name(self) -> str:
        if self._kind != "name":
            raise self._unexpected("a name")
        return self._advance().strip("`")

    def _accept(self, text: str) -> bool:
        return self._text == text and bool(self._advance())

    def _expect(self, text: str) -> None:
        if not self._accept(text):
            raise self._unexpected(text if text == _END else repr(text))

    def _advance(self) -> str:
        passed, token = self._text, next(self._tokens, None)
        self._kind, self._text = (token.lastgroup or "", token[0]) if token else ("", _END)
        self._position = token.start() + 1 if token else 0
        return passed

    def _unexpected(self, wanted: str) -> CelError:
        found = f"{self._text[:20]!r} at character {self._position}" if self._position else _END
        return CelError(f"Syntax error: expected {wanted}, and found {found}")


def _wrapped(is_optional: bool, tree: Tree) -> Tree:
    return Call(IF_PRESENT, (tree,)) if is_optional else tree


def _unquoted(token: str) -> str | bytes:
    quoted = token.lstrip("bBrR")
    prefix = token[: -len(quoted)].lower()
    width = 3 if quoted[:3] in ("'''", '"""') else 1
    body = re.sub("\r\n?", "\n", quoted[width:-width])
    parts = [body] if "r" in prefix else _ESCAPE.split(body)
    is_bytes = "b" in prefix
    try:
        data = b"".join(
            _unescaped(part).encode("latin-1" if is_bytes else "utf-8") if at % 2 else part.encode()
            for at, part in enumerate(parts)
        )
    except (ValueError, OverflowError):
        raise CelError(f"Syntax error: a wrong escape sequence in {token[:40]!r}") from None
    return data if is_bytes else data.decode()


def _unescaped(escape: str) -> str:
    if escape[1] in "xXuU":
        return chr(int(escape[2:], 16))
    return _ESCAPED.get(escape[1]) or chr(int(escape[1:], 8))
