"""A file's bytes as text, in any Unicode encoding."""

import json


def decode_text(data: bytes) -> str:
    """As in kubectl, a byte that is not valid becomes U+FFFD."""
    return data.decode(json.detect_encoding(data), errors="replace")
