"""Writing a file that a command was asked for, without losing one that the user has."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from scheduler.errors import UserError
from scheduler.offline.reading.files import files_in


class Output:
    """`berth snapshot -f *.yaml` names a manifest as its output, and so does `--html *.yaml`.

    So a file is replaced only if it is an earlier output, which is known by how it `starts`.
    That is checked at once, before the command does its work.
    """

    def __init__(
        self, path: str, what: str, starts: tuple[bytes, ...], inputs: Sequence[str]
    ) -> None:
        self._path = Path(path)
        with self._reporting():
            if not self._path.is_file() or not self._path.stat().st_size:
                return
            if any(os.path.samestat(self._path.stat(), each) for each in _statuses(inputs)):
                raise UserError(f"{path} is read by this command; write the {what} to another file")
            with self._path.open("rb") as file:
                if not file.read(max(map(len, starts))).startswith(starts):
                    raise UserError(
                        f"{path} exists and is not a {what} of Berth's, so it is not replaced. "
                        "If it is meant as input, give it a -f of its own"
                    )

    def write(self, chunks: Iterable[bytes]) -> None:
        with self._reporting():
            if self._path.is_file() and self._path.stat().st_size:
                self._replace(chunks)
            else:  # which may be a pipe or a device
                with self._path.open("wb") as file:
                    file.writelines(chunks)

    def _replace(self, chunks: Iterable[bytes]) -> None:
        """In one step, so that a full disk or Ctrl-C leaves the earlier file whole."""
        target = self._path.resolve()
        draft = target.with_name(f".berth-{uuid.uuid4().hex}")
        try:
            with draft.open("xb") as file:
                shutil.copymode(target, draft)
                file.writelines(chunks)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"cannot write {self._path}: {error.strerror}") from None


def _statuses(inputs: Sequence[str]) -> Iterator[os.stat_result]:
    for given in inputs:
        with contextlib.suppress(OSError):  # reading it will say what is wrong
            yield from [os.fstat(0)] if given == "-" else map(os.stat, files_in(given))
