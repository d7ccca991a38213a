"""Just enough of Kubernetes' protobuf encoding to add to an object, and to read a list's versions.

Protobuf merges a message that is appended to another: lists grow, and other values are replaced.
"""

from collections.abc import Iterator
from typing import NamedTuple

_MAGIC = b"k8s\0"
_OBJECT = 2  # the envelope's field that holds it


def protobuf_field(number: int, *content: bytes | str) -> bytes:
    """A string, or a message with these fields."""
    body = b"".join(part.encode() if isinstance(part, str) else part for part in content)
    return _varint(number << 3 | 2) + _varint(len(body)) + body


def with_additions(served: bytes, version: str, additions: bytes) -> bytes:
    """The object as the server sent it, to be put back only if it is still at this version."""
    parts = [_MAGIC]
    for number, content in _envelope(served):
        more = (protobuf_field(1, protobuf_field(6, version)), additions)
        parts.append(protobuf_field(number, bytes(content), *(more if number == _OBJECT else ())))
    return b"".join(parts)


class Versions(NamedTuple):
    of_list: str
    token: str  # for the next page
    of_items: Iterator[tuple[str, str]]  # each after its UID


def versions_in(served: bytes) -> Versions:
    """Of a page of a list, of any kind. Its metadata comes before its items."""
    parts = (content for _, content in _fields(dict(_envelope(served))[_OBJECT]))
    head = {number: str(text, "utf-8") for number, text in _fields(next(parts))}
    return Versions(head.get(2, ""), head.get(3, ""), map(_uid_and_version, parts))


def _uid_and_version(item: memoryview) -> tuple[str, str]:
    uid = ""
    for number, text in _fields(next(_fields(item))[1]):  # of its metadata
        if number == 5:
            uid = str(text, "utf-8")
        elif number == 6:
            return uid, str(text, "utf-8")
    raise ValueError("the server has listed an object without a version")


def _envelope(served: bytes) -> Iterator[tuple[int, memoryview]]:
    if not served.startswith(_MAGIC):
        raise ValueError("the server did not answer in protobuf")
    return _fields(memoryview(served)[len(_MAGIC) :])


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Its strings and messages. Kubernetes' other fields are all varints."""
    at = 0
    while at < len(message):
        key, at = _read_varint(message, at)
        length, at = _read_varint(message, at)
        if key & 7 == 2:
            yield key >> 3, message[at : at + length]
            at += length


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _read_varint(data: memoryview, start: int) -> tuple[int, int]:
    if start < len(data) and data[start] < 128:
        return data[start], start + 1
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, start + place + 1
    raise ValueError("the server's protobuf is cut short")
