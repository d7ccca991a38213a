"""Just enough of Kubernetes' protobuf encoding to add to an object without decoding it.

Protobuf merges a message that is appended to another: lists grow, and other values are replaced.
"""

_MAGIC = b"k8s\0"
_OBJECT = 2  # the envelope's field that holds it


def protobuf_field(number: int, *content: bytes | str) -> bytes:
    """A string, or a message with these fields."""
    body = b"".join(part.encode() if isinstance(part, str) else part for part in content)
    return _varint(number << 3 | 2) + _varint(len(body)) + body


def with_additions(served: bytes, version: str, additions: bytes) -> bytes:
    """The object as the server sent it, to be put back only if it is still at this version."""
    parts, at = [_MAGIC], len(_MAGIC)
    if not served.startswith(_MAGIC):
        raise ValueError("the server did not answer in protobuf")
    while at < len(served):
        key, at = _read_varint(served, at)
        length, at = _read_varint(served, at)
        more = (
            (protobuf_field(1, protobuf_field(6, version)), additions)
            if key >> 3 == _OBJECT
            else ()
        )
        parts.append(protobuf_field(key >> 3, served[at : at + length], *more))
        at += length
    return b"".join(parts)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, start + place + 1
    raise ValueError("the server's protobuf is cut short")
