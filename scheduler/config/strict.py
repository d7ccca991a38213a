"""Converts parsed YAML to typed settings, and says exactly where it does not fit."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from scheduler.text.spelling import did_you_mean

T = TypeVar("T")


class ConfigError(ValueError):
    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path.lstrip('.')}: {problem}" if path else problem)


def convert(value: object, target: type[T], path: str = "") -> T:
    value = _without_nulls(value)
    _check_words(value, inspect.type_info(target), path)
    try:
        return msgspec.convert(value, target)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        raise ConfigError(path + place.rstrip("`"), re.sub(r" \| null", "", problem)) from None


def _without_nulls(value: Any) -> Any:
    """A key with nothing after it means the same as no key."""
    if isinstance(value, dict):
        return {key: _without_nulls(part) for key, part in value.items() if part is not None}
    return [_without_nulls(part) for part in value] if isinstance(value, list) else value


def _check_words(value: object, expected: inspect.Type, path: str) -> None:
    """Field names and fixed values, for which msgspec's own errors suggest nothing."""
    match expected, value:
        case inspect.UnionType(types=choices), _:
            given = [choice for choice in choices if not isinstance(choice, inspect.NoneType)]
            if len(given) == 1:
                _check_words(value, given[0], path)
        case inspect.StructType(fields=fields) | inspect.DataclassType(fields=fields), dict(parts):
            known = {field.encode_name: field.type for field in fields}
            for key, part in parts.items():
                if key not in known:
                    raise ConfigError(f"{path}.{key}", f"unknown field{did_you_mean(key, known)}")
                _check_words(part, known[key], f"{path}.{key}")
        case inspect.CollectionType(item_type=item_type), list(items):
            for index, item in enumerate(items):
                _check_words(item, item_type, f"{path}[{index}]")
        case inspect.LiteralType(values=allowed), str(word) if word not in allowed:
            listed = " or ".join(str(choice) for choice in allowed if choice != "")
            raise ConfigError(path, f"must be {listed}, not {word}")
