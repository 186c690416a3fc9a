"""The results folder: atomic writes that replace only what the harness itself wrote."""

import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.machine import SCHEMA, Origin

RESULT = "result.json"
REPORT = "report.html"
INDEX = "index.html"
JUNIT = "junit.xml"
SOURCES = "ref-impl.zip"
PROGRAM = "program.zip"

MAX_RESULT_BYTES = 256 << 20

_MANIFEST = ".ctfs-harness"

_BESIDE_RESULT = {
    "crash": (REPORT, JUNIT, SOURCES, PROGRAM),
    "history": (REPORT, INDEX),
    **dict.fromkeys(("mutants", "bench", "night", "comparison"), (REPORT,)),
}
_PAGE = re.compile(rb"<!doctype html>.* ctfs-harness</title>", re.DOTALL)
# How each file begins when the harness writes it. Its archives date every member 1980-01-01.
_OPENINGS = {
    REPORT: _PAGE,
    INDEX: _PAGE,
    JUNIT: re.compile(rb'<\?xml .*<testcase classname="crash\.', re.DOTALL),
    SOURCES: re.compile(rb"PK\x03\x04.{6}\x00\x00\x21\x00.{16}ref-impl/", re.DOTALL),
    PROGRAM: re.compile(rb"PK\x03\x04.{6}\x00\x00\x21\x00.{16}program/", re.DOTALL),
}
_OPENING_BYTES = 64 << 10

_T = TypeVar("_T")


class ResultsFolder:
    """A folder for `names`. Open it before the run, so that a refusal wastes no work.

    A hidden manifest lists the files that the harness wrote here. No others are ever replaced.
    Copies often lose hidden files, so a result.json of ours also vouches for the files of its run.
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
        self._listed = {name for name in listed.splitlines() if name and "/" not in name}
        self._ours = set(self._listed)
        if any(os.path.lexists(path / name) for name in {RESULT, *_OPENINGS} - self._listed):
            self._ours |= _vouched_for(path)
        for name in names:
            self._check(name)

    def claim(self, name: str) -> Path:
        """Marks a file as the harness's, for a caller that writes it in its own way."""
        self._check(name)
        self._ours.add(name)
        if self._ours != self._listed:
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

    def remove(self) -> None:
        """Removes the harness's files, and then the folder if nothing else is in it."""
        self.clear()
        (self.path / _MANIFEST).unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()

    def _check(self, name: str) -> None:
        if name not in self._ours and os.path.lexists(self.path / name):
            raise InputError(
                f"{self.path / name} was not written by ctfs-harness, and is left as it is; "
                "choose another folder with --out"
            )

    def _save_manifest(self) -> None:
        listed = "".join(f"{name}\n" for name in sorted(self._ours))
        write_atomically(self.path / _MANIFEST, listed.encode())
        self._listed = set(self._ours)


def _vouched_for(folder: Path) -> set[str]:
    """result.json, if it is ours, and those files of its kind of run that begin as ours do."""
    path = folder / RESULT
    if path.is_symlink() or not path.is_file():
        return set()
    try:
        result = load_result(path)
        origin = decode_result(result, Origin, path)
    except InputError:
        return set()
    if result["kind"] not in _BESIDE_RESULT or "ctfs-harness" not in origin.versions:
        return set()
    return {RESULT, *(name for name in _BESIDE_RESULT[result["kind"]] if _is_ours(folder / name))}


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return bool(_OPENINGS[path.name].match(file.read(_OPENING_BYTES)))
    except OSError:
        return False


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
        result = json.loads(path.read_bytes(), parse_float=_finite, parse_constant=_finite)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: cut short or not JSON: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a result of ctfs-harness") from error

    if not (
        isinstance(result, dict)
        and type(result.get("schema")) is int
        and isinstance(result.get("kind"), str)
    ):
        raise InputError(f"{path}: not a result of ctfs-harness")
    if result["schema"] != SCHEMA:
        raise InputError(
            f"{path}: its schema is {result['schema']}, and this ctfs-harness reads {SCHEMA}"
        )
    return result


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def decode_result(result: dict[str, Any], shape: type[_T], where: Path) -> _T:
    """What `load_result` read from `where`, as a dataclass whose every field has been checked."""
    try:
        return msgspec.convert(result, shape)
    except (msgspec.ValidationError, ValueError) as error:
        raise InputError(f"{result_path(where)}: a damaged result: {error}") from error
