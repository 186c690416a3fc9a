"""Keeps the plan of each file by its content, so that an edit costs the parsing of one file."""

import functools
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from ctfs_harness import c_source, sources
from ctfs_harness.cache import cache_dir, cache_key
from ctfs_harness.coverage.instrument import CORE, loose_in, measured_files
from ctfs_harness.coverage.marks import plan_marks
from ctfs_harness.coverage.plan import Plan
from ctfs_harness.sources import Tree

_KEPT = 2000

_Value = TypeVar("_Value")


@functools.cache
def version() -> str:
    """Stands for the code that decides what a mark means."""
    here = Path(__file__).parent
    code = [Path(c_source.__file__), here.parent / "schema/code.py", *here.glob("*.py")]
    return sources.tree_digest({path.name: path.read_bytes() for path in code})


def plans_of(ref_impl: Tree, scope: re.Pattern[str] = CORE) -> dict[str, Plan]:
    """In the order of their marks."""
    files = measured_files(ref_impl, scope)
    loose = loose_in(files)
    return {path: _plan(data, loose) for path, data in files.items()}


@functools.lru_cache(maxsize=1024)
def _plan(data: bytes, loose: frozenset[bytes]) -> Plan:
    key = sources.tree_digest({"text": data, "loose": b" ".join(sorted(loose))})
    return remembered(key, Plan, lambda: plan_marks(data, loose))


def remembered(key: str, kind: type[_Value], make: Callable[[], _Value]) -> _Value:
    """What `make` gives, from the cache if it is there and whole."""
    path = cache_dir("coverage") / cache_key(version(), kind.__name__, key)
    with suppress(OSError, msgspec.DecodeError):
        value = msgspec.msgpack.decode(path.read_bytes(), type=kind)
        os.utime(path)
        return value
    value = make()
    with suppress(OSError):
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        partial.write_bytes(msgspec.msgpack.encode(value))
        partial.replace(path)
        if len(kept := list(path.parent.iterdir())) > 2 * _KEPT:
            for old in sorted(kept, key=os.path.getmtime)[:_KEPT]:
                old.unlink()
    return value
