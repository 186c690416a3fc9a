"""The results folder: atomic writes that replace only what the harness itself wrote."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.machine import SCHEMA

RESULT = "result.json"
REPORT = "report.html"
JUNIT = "junit.xml"

MAX_RESULT_BYTES = 256 << 20

_MANIFEST = ".ctfs-harness"

_T = TypeVar("_T")


class ResultsFolder:
    """A folder for `names`. Open it before the run, so that a refusal wastes no work.

    A hidden manifest lists the files that the harness wrote here. No others are ever replaced.
    """

    def __init__(self, path: Path, names: Iterable[str] = (RESULT, REPORT)) -> None:
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
            manifest = path / _MANIFEST
            listed = manifest.read_text("utf-8", "replace") if manifest.exists() else ""
        except OSError as error:
            reason = "not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(f"{path}: cannot keep results there: {reason}") from error
        if not os.access(path, os.W_OK):
            raise InputError(f"{path}: cannot keep results there: Permission denied")
        self._ours = {name for name in listed.splitlines() if name and "/" not in name}
        for name in names:
            self._check(name)

    def claim(self, name: str) -> Path:
        """Marks a file as the harness's, for a caller that writes it in its own way."""
        self._check(name)
        if name not in self._ours:
            self._ours.add(name)
            self._save_manifest()
        return self.path / name

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.claim(name)
        write_atomically(path, content.encode() if isinstance(content, str) else content)
        return path

    def write_result(self, result: Mapping[str, Any]) -> Path:
        leading = {key: result[key] for key in ("schema", "kind", "verdict") if key in result}
        return self.write(
            RESULT, json.dumps({**leading, **result}, indent=1, allow_nan=False) + "\n"
        )

    def clear(self, keep: Iterable[str] = ()) -> None:
        """Removes an earlier run's files, so that none is taken for this run's."""
        stale = self._ours - set(keep)
        for name in stale:
            (self.path / name).unlink(missing_ok=True)
        if stale:
            self._ours -= stale
            self._save_manifest()

    def _check(self, name: str) -> None:
        if name not in self._ours and os.path.lexists(self.path / name):
            raise InputError(
                f"{self.path / name} was not written by ctfs-harness, and is left as it is; "
                "choose another folder with --out"
            )

    def _save_manifest(self) -> None:
        listed = "".join(f"{name}\n" for name in sorted(self._ours))
        write_atomically(self.path / _MANIFEST, listed.encode())


def write_atomically(path: Path, content: bytes) -> None:
    """After any crash, `path` holds all of its old content or all of the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise CannotRunError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def result_path(where: Path) -> Path:
    """result.json, given the file or its folder."""
    return where / RESULT if where.is_dir() else where


def load_result(where: Path) -> dict[str, Any]:
    """Reads a result.json of any kind, and refuses one that is cut, foreign or too new."""
    path = result_path(where)
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a regular file")
        if path.stat().st_size > MAX_RESULT_BYTES:
            raise InputError(f"{path}: a result may hold {MAX_RESULT_BYTES >> 20} MiB")
        result = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: cut short or not JSON: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a result of ctfs-harness") from error

    if not (
        isinstance(result, dict)
        and isinstance(result.get("schema"), int)
        and isinstance(result.get("kind"), str)
    ):
        raise InputError(f"{path}: not a result of ctfs-harness")
    if result["schema"] != SCHEMA:
        raise InputError(
            f"{path}: its schema is {result['schema']}, and this ctfs-harness reads {SCHEMA}"
        )
    return result


def decode_result(result: dict[str, Any], shape: type[_T], where: Path) -> _T:
    """What `load_result` read from `where`, as a dataclass whose every field has been checked."""
    try:
        return msgspec.convert(result, shape)
    except (msgspec.ValidationError, ValueError) as error:
        raise InputError(f"{result_path(where)}: a damaged result: {error}") from error
