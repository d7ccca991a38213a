"""Decoding that notices unknown fields, since each may change what a device or request means."""

from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, inspect

from scheduler import Wire, part

T = TypeVar("T")


class Strict(Wire, forbid_unknown_fields=True):
    """A part of an object in which every field that Berth implements is listed."""


class StrictDecoder(Generic[T]):
    def __init__(self, wire_type: type[T], field: str) -> None:
        self._decoder = msgspec.json.Decoder(wire_type)
        self._field = field

    def decode(self, raw: bytes | Raw) -> tuple[T, str]:
        """The value, and the path of the first unknown field that is set; '' if there is none."""
        try:
            return self._decoder.decode(raw), ""
        except msgspec.ValidationError:
            value = msgspec.json.decode(raw)
        unknown: list[str] = []
        _remove_unknown(value, inspect.type_info(self._decoder.type), self._field, unknown)
        known = part(self._decoder, msgspec.json.encode(value), self._field)
        return known, next(iter(unknown), "")


def _remove_unknown(value: Any, expected: inspect.Type, path: str, found: list[str]) -> None:
    match expected, value:
        case inspect.UnionType(types=choices), _:
            for choice in choices:
                _remove_unknown(value, choice, path, found)
        case inspect.ListType(item_type=item_type), list():
            for index, item in enumerate(value):
                _remove_unknown(item, item_type, f"{path}[{index}]", found)
        case inspect.DictType(value_type=value_type), dict():
            for key, item in value.items():
                _remove_unknown(item, value_type, f"{path}.{key}", found)
        case inspect.StructType(fields=fields, forbid_unknown_fields=True), dict():
            types = {field.encode_name: field.type for field in fields}
            for key, item in list(value.items()):
                if key in types and item is not None:
                    _remove_unknown(item, types[key], f"{path}.{key}", found)
                elif value.pop(key) not in (None, "", [], {}):
                    found.append(f"{path}.{key}")
