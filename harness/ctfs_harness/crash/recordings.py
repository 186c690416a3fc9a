"""The recordings of a guest's failures, from which `replay` builds their crash images.

A guest's run cannot be repeated byte for byte, so each finding comes with its own. They are too
large for result.json, where a finding has only the name of its recording in recordings.zip.
"""

import gzip
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ctfs_harness.errors import InputError
from ctfs_harness.results import RECORDINGS, ResultsFolder, result_path
from ctfs_harness.schema.crash import CrashResult, Failure

MAX_BYTES = 1 << 30
"""Of one recording, unpacked."""

_NAME = re.compile(r"[0-9a-f]{16}")


class Recordings:
    """Held compressed, by name."""

    def __init__(self) -> None:
        self._packed: dict[str, bytes] = {}
        self._written: set[str] = set()

    def stow(self, failure: Failure) -> Failure:
        """The same failure, with a name in place of its recording."""
        text = failure.finding.recording
        if not text or _NAME.fullmatch(text):
            return failure
        name = hashlib.sha256(text.encode()).hexdigest()[:16]
        self._packed[name] = gzip.compress(text.encode(), 6, mtime=0)
        return replace(failure, finding=replace(failure.finding, recording=name))

    def read(self, folders: Sequence[Path], wanted: Iterable[Failure]) -> None:
        """Takes those of the `wanted` failures from the folders that have them."""
        names = _names(wanted)
        for path in (result_path(where).with_name(RECORDINGS) for where in folders):
            if names and path.exists():
                self._packed.update(_read(path, names))

    def text(self, failure: Failure, where: Path) -> str:
        path = result_path(where).with_name(RECORDINGS)
        self.read([where], [failure])
        if (packed := self._packed.get(failure.finding.recording)) is None:
            cause = "lacks" if path.exists() else "is missing, and with it"
            raise InputError(f"{path} {cause} the recording of {failure.id}")
        try:
            with gzip.open(io.BytesIO(packed)) as file:
                content = file.read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path}: damaged: {error}") from error
        if hashlib.sha256(content).hexdigest()[:16] != failure.finding.recording:
            raise InputError(f"{path}: damaged: the recording of {failure.id} has been changed")
        return content.decode()

    def write(self, folder: ResultsFolder, result: CrashResult) -> None:
        """Before `result` is written. The one before it keeps its recordings until `trim`."""
        if not _names(result.replayable) & set(self._packed) <= self._written:
            self._write(folder)

    def trim(self, folder: ResultsFolder, result: CrashResult) -> None:
        """Once `result` is written, drops those of the failures that it no longer shows."""
        self._packed = {n: self._packed[n] for n in _names(result.replayable) & set(self._packed)}
        if self._written != set(self._packed):
            self._write(folder)

    def _write(self, folder: ResultsFolder) -> None:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, packed in sorted(self._packed.items()):
                archive.writestr(zipfile.ZipInfo(_member(name)), packed)
        folder.write(RECORDINGS, buffer.getvalue())
        self._written = set(self._packed)


def _names(failures: Iterable[Failure]) -> set[str]:
    return {failure.finding.recording for failure in failures} - {""}


def _member(name: str) -> str:
    return f"{Path(RECORDINGS).stem}/{name}.gz"


def _read(path: Path, names: set[str]) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
            present = [name for name in names if 0 < sizes.get(_member(name), 0) <= MAX_BYTES]
            return {name: archive.read(_member(name)) for name in present}
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{path}: damaged: {error}") from error
