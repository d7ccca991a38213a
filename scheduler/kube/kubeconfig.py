"""Reads kubeconfig files as kubectl does, down to one cluster and one user.

kubernetes-asyncio's own reader knows one encoding, lets the last file's context win, and looks for
a user's files beside the cluster's kubeconfig. Every fault here is a ValueError.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct, field

from scheduler.errors import UserError
from scheduler.text.encoding import decode_text
from scheduler.text.spelling import did_you_mean
from scheduler.text.yaml_reading import Note, yaml_documents
from scheduler.text.yaml_writing import yaml_text

T = TypeVar("T")

MAX_BYTES = 2**26


class Variable(Struct):
    name: str
    value: str = ""


class Exec(Struct, rename="camel"):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] | None = None


class Extension(Struct):
    name: str
    extension: Any = None


class Cluster(Struct, rename="kebab", omit_defaults=True):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class User(Struct, rename="kebab", omit_defaults=True):
    token: str = ""
    token_file: str = field(name="tokenFile", default="")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    auth_provider: Any = None  # the file's own mapping, in which the library renews a token
    exec: Exec | None = None
    as_user: str = field(name="as", default="")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Context(Struct):
    cluster: str
    user: str = ""
    namespace: str = ""


class Chosen(NamedTuple):
    context: str
    cluster_name: str
    namespace: str
    cluster: Cluster
    user: User
    save_user: Callable[[], object]  # writes a renewed token back


class _File(NamedTuple):
    path: Path
    content: dict[str, Any]

    def beside(self, name: str) -> str:
        return name and os.path.join(self.path.absolute().parent, name)


def choose(paths: Iterable[Path], context: str | None, note: Note) -> Chosen:
    """For the current context and for each name, the first file that has it wins."""
    files = [file for path in paths if (file := _read(path, note))]
    if not files:
        raise ValueError("it is empty")
    context = context or next(filter(None, (it.content.get("current-context") for it in files)), "")
    if not context:
        raise ValueError("it has no current-context; choose one with --context")
    names, _ = _require(files, "context", str(context), _Context)

    cluster, home = _require(files, "cluster", names.cluster, Cluster)
    cluster.certificate_authority = home.beside(cluster.certificate_authority)

    user, home = _find(files, "user", names.user, User) or (User(), home)
    user.token_file = home.beside(user.token_file)
    user.client_certificate = home.beside(user.client_certificate)
    user.client_key = home.beside(user.client_key)
    if user.exec and os.sep in user.exec.command:  # a bare name is looked for on the PATH
        user.exec.command = home.beside(user.exec.command)
    return Chosen(
        context,
        names.cluster,
        names.namespace,
        cluster,
        user,
        lambda: home.path.write_text(yaml_text(home.content)),
    )


def _read(path: Path, note: Note) -> _File | None:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB")
    try:
        document = next(yaml_documents(decode_text(data), str(path), note=note), None)
    except UserError as error:
        raise ValueError(str(error)) from None
    if document and not isinstance(document.value, dict):
        raise ValueError(f"{path} has no clusters, contexts and users")
    return _File(path, document.value) if document else None


def _require(files: list[_File], kind: str, name: str, shape: type[T]) -> tuple[T, _File]:
    if found := _find(files, kind, name, shape):
        return found
    known = (str(entry.get("name")) for file in files for entry in _entries(file, kind))
    raise ValueError(f"it has no {kind} with the name {name}{did_you_mean(name, known)}")


def _find(files: list[_File], kind: str, name: str, shape: type[T]) -> tuple[T, _File] | None:
    for file in files:
        found = [
            entry.get(kind) or {} for entry in _entries(file, kind) if entry.get("name") == name
        ]
        if len(found) > 1:
            raise ValueError(f"{file.path} has more than one {kind} with the name {name}")
        for fields in found:
            if isinstance(fields, dict):
                fields = {key: value for key, value in fields.items() if value is not None}
            try:
                return msgspec.convert(fields, shape), file
            except msgspec.ValidationError as error:
                raise ValueError(f"the {kind} {name}: {error}") from None
    return None


def _entries(file: _File, kind: str) -> list[dict[str, Any]]:
    entries = file.content.get(f"{kind}s") or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError(f"in {file.path}, {kind}s must be a list of entries that each have a name")
    return entries
