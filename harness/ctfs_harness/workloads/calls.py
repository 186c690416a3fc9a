"""The calls of the workload language, from the table that the worker is also built with."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ctfs_harness.sources import source_root

from .arguments import KINDS, Kind
from .model import Argument


@dataclass(frozen=True)
class Parameter:
    name: str
    kind_name: str
    default: Argument | None = None

    @property
    def kind(self) -> Kind:
        return KINDS[self.kind_name]


@dataclass(frozen=True)
class Signature:
    parameters: tuple[Parameter, ...]
    step: str
    opens: str
    setup_only: bool  # takes many steps, so no crash inside it can be judged
    alone: bool  # no thread makes it

    @property
    def raw(self) -> bool:
        """Whether it acts on a bare ctk image, which has no files."""
        return self.step == "raw"

    @property
    def can_be_cut(self) -> bool:
        return not (self.setup_only or self.alone or self.step in ("raw", "-"))

    def usage(self, op: str) -> str:
        words = (p.name if p.default is None else f"[{p.name}]" for p in self.parameters)
        return " ".join((op, *words))


def _parameter(word: str) -> Parameter:
    name, kind, *default = re.split("[:=]", word)
    return Parameter(name, kind, *map(KINDS[kind].read, default))


def _read_table() -> dict[str, Signature]:
    lines = (source_root() / "crashgen/fs/calls.txt").read_text(encoding="utf-8").splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    return {
        op: Signature(
            tuple(map(_parameter, words)), step, opens, where == "setup", where == "alone"
        )
        for op, where, step, opens, *words in rows
    }


CALLS = _read_table()

CUTS = {"die": "any", "die-last": "any", "crash": "setup"}
"""The words that cut the call after them short, and where each may stand. None goes in a thread."""
