"""Reads a result.json, checks every field, and refuses one that is cut, foreign or too new."""

import json
import math
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ctfs_harness.errors import InputError
from ctfs_harness.results.names import RESULT
from ctfs_harness.schema.bench import BenchResult
from ctfs_harness.schema.common import SCHEMA, Heading, Result
from ctfs_harness.schema.crash import CrashResult
from ctfs_harness.schema.history import HistoryResult
from ctfs_harness.schema.mutants import MutantsResult
from ctfs_harness.schema.night import NightResult
from ctfs_harness.schema.promises import PromisesResult

MAX_RESULT_BYTES = 256 << 20

_KINDS: dict[str, type[Result]] = {
    "crash": CrashResult,
    "mutants": MutantsResult,
    "bench": BenchResult,
    "night": NightResult,
    "history": HistoryResult,
    "comparison": HistoryResult,
    "promises": PromisesResult,
}

_T = TypeVar("_T", bound=Heading)


def result_path(where: Path) -> Path:
    """result.json, given the file or its folder."""
    return where / RESULT if where.is_dir() else where


def load(where: Path) -> Result:
    """A result of any kind."""
    path = result_path(where)
    document = _parse(path)
    if document["kind"] not in _KINDS:
        raise InputError(f"{path}: an unknown kind of result: {document['kind']!r}")
    result = _convert(document, _KINDS[document["kind"]], path)
    if not result.adds_up():
        raise InputError(f"{path}: a damaged result: its counts do not add up")
    return result


def load_as(where: Path, wanted: type[_T]) -> _T:
    if isinstance(result := load(where), wanted):
        return result
    kind = next(kind for kind, shape in _KINDS.items() if shape is wanted)
    raise InputError(f"{result_path(where)}: a result of `{result.kind}`, not of `{kind}`")


def load_heading(where: Path) -> Heading:
    """The kind and the verdict, which can be had even if the rest is damaged."""
    return _convert(_parse(result_path(where)), Heading, result_path(where))


def _parse(path: Path) -> dict[str, Any]:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a regular file")
        if path.stat().st_size > MAX_RESULT_BYTES:
            raise InputError(f"{path}: a result may hold {MAX_RESULT_BYTES >> 20} MiB")
        # msgspec's own parser refuses the lone surrogates that stand for a file name's odd bytes.
        document = json.loads(path.read_bytes(), parse_float=_finite, parse_constant=_finite)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: cut short or not JSON: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a result of ctfs-harness") from error

    match document:
        case {"schema": int(schema), "kind": str()} if schema == SCHEMA:
            return dict(document)
        case {"schema": int(schema), "kind": str()}:
            raise InputError(
                f"{path}: its schema is {schema}, and this ctfs-harness reads {SCHEMA}"
            )
    raise InputError(f"{path}: not a result of ctfs-harness")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _convert(document: dict[str, Any], shape: type[_T], path: Path) -> _T:
    try:
        return msgspec.convert(document, shape)
    except (msgspec.ValidationError, ValueError) as error:
        raise InputError(f"{path}: a damaged result: {error}") from error
