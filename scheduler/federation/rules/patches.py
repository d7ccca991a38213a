"""JSON Patch, on objects and on the JSON or YAML documents that their strings hold."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import jsonpatch
import msgspec
from jsonpointer import JsonPointer, JsonPointerException

from scheduler.errors import UserError
from scheduler.federation.rules.objects import Failure, T, clone
from scheduler.text.yaml_reading import yaml_documents
from scheduler.text.yaml_writing import yaml_text

# An object cannot be much over a megabyte, so only aliases can make a document this large.
MOST_YAML_VALUES = 1_000_000

_NEGATIVE = re.compile(r"-[1-9][0-9]{0,8}")


class Operation(NamedTuple):
    operator: str
    path: str
    value: Any = None


def patch(document: T, operations: Iterable[Operation]) -> T:
    """Apply the operations in place, and return the document, whose root may have changed."""
    for operator, path, value in operations:
        try:
            pointer = _pointer(document, path, inserting=operator == "add")
            step = {"op": operator, "path": pointer.path, "value": clone(value)}
            document = jsonpatch.apply_patch(document, [step], in_place=True)
        except (jsonpatch.JsonPatchException, JsonPointerException, TypeError):
            # The library's own words may quote the document, which may be a Secret.
            missing = "its parent" if operator == "add" else "it"
            raise Failure(f"cannot {operator} {path}: {missing} does not exist") from None
    return document


def string_at(document: Any, path: str) -> str:
    value = _pointer(document, path).resolve(document, None)
    if not isinstance(value, str):
        raise Failure(f"there is no string at {path}")
    return value


def _pointer(document: Any, path: str, *, inserting: bool = False) -> JsonPointer:
    """The path with its negative indexes, which RFC 6902 lacks, counted from the start."""
    try:
        parts = list(JsonPointer(path).parts)
    except JsonPointerException:
        raise Failure(f"{path!r} is not a JSON pointer such as /spec/replicas") from None
    for depth, part in enumerate(parts):
        if _NEGATIVE.fullmatch(part):
            parent = JsonPointer.from_parts(parts[:depth]).resolve(document, None)
            if isinstance(parent, list):
                places = len(parent) + (inserting and depth == len(parts) - 1)
                parts[depth] = str(places + int(part))
    return JsonPointer.from_parts(parts)


# A Raw keeps a number as it was written, however many digits it has.
_json = msgspec.json.Decoder(float_hook=msgspec.Raw)


def patch_json(text: str, operations: Iterable[Operation]) -> str:
    try:
        document = _json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Failure(f"it does not hold JSON: {error}") from None
    return msgspec.json.encode(patch(document, operations)).decode()


def patch_yaml(text: str, operations: Iterable[Operation]) -> str:
    try:
        documents = list(yaml_documents(text, "line", note=lambda _: None))
    except UserError as error:
        line = str(error).split(":")[1]  # the rest may quote a Secret
        raise Failure(f"it does not hold one valid YAML document (line {line})") from None
    if len(documents) > 1:
        raise Failure(f"it does not hold one valid YAML document (line {documents[1].line})")
    return yaml_text(patch(_expanded(documents[0].value if documents else None), operations))


def _expanded(document: Any) -> Any:
    """A copy in which no two places share a value, as an anchor and its aliases do."""
    budget = MOST_YAML_VALUES

    def copy(value: Any) -> Any:
        nonlocal budget
        if (budget := budget - 1 - (len(value) // 8 if isinstance(value, str) else 0)) < 0:
            raise Failure("its aliases expand to more than an object can hold")
        if isinstance(value, dict):
            return {key: copy(item) for key, item in value.items()}
        return [copy(item) for item in value] if isinstance(value, list) else value

    return copy(document)
