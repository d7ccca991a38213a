"""Finds the Kubernetes objects in files, folders and standard input."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec import Raw
from rich.progress import Progress

from scheduler.errors import UserError, printable
from scheduler.offline.reading import helm
from scheduler.text.encoding import decode_text
from scheduler.text.yaml_reading import MAX_DEPTH, Note, yaml_documents

MAX_BYTES = 4 * 2**30
SUFFIXES = (".yaml", ".yml", ".json")

_STANDARD_INPUT = "standard input"
_CHUNK = 2**24
_REPLACEMENT = "\ufffd".encode()
_JSON_START = re.compile(rb"\s*[\[{]")
# What `kubectl cluster-info dump` prints between its Lists. A log may hold anything.
_LOG = re.compile(
    rb"^==== START (logs for .*) ====\r?\n(?s:.*?)(?:==== END \1 ====|\Z)"
    rb"|^Cluster info dumped to .*",
    re.MULTILINE,
)


class Origin(msgspec.Struct, frozen=True, gc=False):
    """Where an object is. In JSON the line is only looked for if someone asks."""

    source: str
    line: int = 0
    within: tuple[bytes, Raw] | None = None

    def __str__(self) -> str:
        line = self.line
        if self.within:
            data, part = self.within
            line = data.count(b"\n", 0, data.find(bytes(part))) + 1
        return f"{self.source}:{line}" if line else self.source


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    uid: Any = None
    creation_timestamp: Any = None


class _Head(msgspec.Struct, rename="camel", gc=False):
    api_version: str | None = None
    kind: str | None = None
    metadata: _Metadata | None = None
    items: Raw = Raw()


class Document(msgspec.Struct, frozen=True, gc=False):
    api_version: str
    kind: str
    raw: bytes | Raw
    origin: Origin
    is_stored: bool  # an API server has filled in its defaults

    @property
    def is_list(self) -> bool:
        return not len(self.raw)


_values = msgspec.json.Decoder(Raw)
_head = msgspec.json.Decoder(_Head | list[Raw] | None)
_items = msgspec.json.Decoder(list[Raw] | None)


def read_documents(paths: Iterable[str], progress: Progress, note: Note) -> Iterator[Document]:
    """Each List comes too, before its items and without them.

    `note` is told what was accepted, as kubectl accepts it, and may not be what was meant.
    """
    paths = list(paths)
    for source, data in _contents(paths):
        try:
            if not (data.isascii() and b"\0" not in data[:4]):
                data = decode_text(data).encode()
            if b"\n==== START logs" in data or b"Cluster info dumped" in data[-200:]:
                data = _LOG.sub(lambda log: b"\n" * log[0].count(b"\n"), data)
            has_bad_bytes, is_empty = _REPLACEMENT in data, True
            for document in _parse(data, source, progress, note):
                is_empty = False
                if document.is_stored or _is_applied(document, has_bad_bytes, note):
                    yield document
        except RecursionError:
            raise UserError(f"{source}: nested more than {MAX_DEPTH} levels deep") from None
        # Mostly the command that should have written it has failed. A folder may have notes.
        if is_empty and (source in paths or source == _STANDARD_INPUT or not data.strip()):
            raise UserError(f"{source} is empty: there is no Kubernetes object in it")
        if is_empty:
            note(f"{source} holds no object")


def _is_applied(document: Document, has_bad_bytes: bool, note: Note) -> bool:
    """Looks over an object that someone wrote. False if installing it would not create it."""
    raw = bytes(document.raw)
    if hooks := helm.hooks_that_do_not_install(raw):
        note(f"{document.origin}: skipped this {document.kind}, which is a Helm {hooks} hook")
        return False
    if has_bad_bytes and _REPLACEMENT in raw:
        note(f"{document.origin}: some text is not UTF-8, and would be stored with U+FFFD in it")
    return True


def _contents(paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    for given in paths:
        try:
            if given == "-":
                if sys.stdin is None:
                    raise UserError("standard input is closed")
                yield _STANDARD_INPUT, _read(sys.stdin.buffer, _STANDARD_INPUT)
                continue
            for path in files_in(given):
                with open(path, "rb") as file:
                    yield path, _read(file, path)
        except OSError as error:
            raise UserError(f"cannot read {error.filename or given}: {error.strerror}") from None


def files_in(given: str) -> list[str]:
    """The file itself, or those that are read in a folder."""
    if not os.path.isdir(given):
        return [given]
    folder = Path(given)
    found = [
        str(path)
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise UserError(f"{folder} holds no file that ends in {', '.join(SUFFIXES)}")
    return found


def _read(file: BinaryIO, source: str) -> bytes:
    size = os.fstat(file.fileno()).st_size  # 0 for a pipe
    content = io.BytesIO()  # which, unlike a join of chunks, needs no second copy
    try:
        while size <= MAX_BYTES and (chunk := file.read(_CHUNK)):
            content.write(chunk)
            size = max(size, content.tell())
    except MemoryError:
        raise UserError(f"{source} is too large for the memory that is available") from None
    if size > MAX_BYTES:
        raise UserError(f"{source} is larger than the limit of {MAX_BYTES // 2**30} GiB")
    return content.getvalue()


def _parse(data: bytes, source: str, progress: Progress, note: Note) -> Iterator[Document]:
    if _JSON_START.match(data):
        try:
            values = _values.decode_lines(data)  # several in a row, as `jq` writes them
        except msgspec.DecodeError as error:
            if source.lower().endswith(".json"):  # or else it may be YAML in flow style
                cause, _, place = str(error).partition(" (byte ")
                line = data.count(b"\n", 0, int(place[:-1] or len(data.rstrip()))) + 1
                raise UserError(f"{source}:{line}: {cause}") from None
        else:
            for value in values:
                yield from _unpack(value, Origin(source, within=(data, value)))
            return
    yield from _parse_yaml(data.decode().replace("\r\n", "\n"), source, progress, note)


def _parse_yaml(text: str, source: str, progress: Progress, note: Note) -> Iterator[Document]:
    text = helm.manifests_in(text, source, note)
    task = progress.add_task(f"Reading {printable(source)}", total=text.count("\n"))
    lines: dict[int, int] = {}  # by the id of an item's JSON

    def as_json(value: Any, line: int) -> Raw:
        progress.update(task, completed=line)
        lines[id(raw := Raw(msgspec.json.encode(value)))] = line
        return raw

    for value, line in yaml_documents(text, source, note, as_json):
        kind = value.get("kind") if isinstance(value, dict) else None
        is_list = str(kind).endswith("List") and isinstance(value.get("items"), list)
        items = value["items"] if is_list else ()  # taken apart here, where their lines are known
        yield from _unpack(
            as_json(value | {"items": []} if items else value, line), Origin(source, line)
        )
        for item in items:
            raw = item if isinstance(item, Raw) else as_json(item, line)  # an alias gave them
            head = _Head(str(value.get("apiVersion")), kind)
            yield from _unpack(raw, Origin(source, lines[id(raw)]), head)
    progress.remove_task(task)


def _unpack(raw: Raw, origin: Origin, parent: _Head | None = None) -> Iterator[Document]:
    """The objects in an object, a List or an array. A typed List's items have no kind."""
    items: list[Raw] | None
    try:
        if (head := _head.decode(raw)) is None:
            return
        if isinstance(head, list):
            items = head
        elif len(head.items) > 0 and (head.kind or "").endswith("List"):
            items, parent = _items.decode(head.items), head
            yield Document(head.api_version or "", head.kind or "", b"", origin, is_stored=True)
        else:
            yield _document(head, raw, origin, parent)
            return
    except msgspec.DecodeError as error:
        raise UserError(f"{origin}: not a Kubernetes object: {error}") from None
    source, data = origin.source, origin.within[0] if origin.within else None
    for item in items or ():
        yield from _unpack(item, Origin(source, 0, (data, item)) if data else origin, parent)


def _document(head: _Head, raw: Raw, origin: Origin, parent: _Head | None) -> Document:
    if not head.kind and parent and parent.kind:
        head.api_version, head.kind = parent.api_version, parent.kind.removesuffix("List")
    if not head.kind or not head.api_version:
        missing = "apiVersion" if head.kind else "kind"
        raise UserError(f"{origin}: not a Kubernetes object: it has no {missing}")
    is_stored = bool(head.metadata and head.metadata.uid and head.metadata.creation_timestamp)
    return Document(head.api_version, head.kind, raw, origin, is_stored)
