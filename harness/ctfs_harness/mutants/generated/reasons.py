"""mutants/survivors.toml: why some generated mutants are not caught."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ctfs_harness.errors import InputError
from ctfs_harness.mutants.generated.making import Generated
from ctfs_harness.sources import source_root
from ctfs_harness.textfile import parse_toml, read_text

_MAX_BYTES = 4 << 20


@dataclass(frozen=True)
class Reason:
    """Why a mutant is no bug, or else what the harness lacks to catch it."""

    harmless: bool
    text: str


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    mutants: tuple[str, ...]
    reason: str


class _File(msgspec.Struct, forbid_unknown_fields=True):
    harmless: tuple[_Entry, ...] = ()
    missed: tuple[_Entry, ...] = ()


def shipped_file() -> Path:
    return source_root() / "mutants" / "survivors.toml"


def load_reasons(path: Path) -> dict[str, Reason]:
    """By the name of each mutant."""
    try:
        file = msgspec.convert(parse_toml(read_text(path, _MAX_BYTES), path), _File)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {error}") from error
    reasons: dict[str, Reason] = {}
    for harmless, entries in ((True, file.harmless), (False, file.missed)):
        for name, text in ((name, each.reason) for each in entries for name in each.mutants):
            if name in reasons or not text.strip():
                raise InputError(f"{path}: {name} needs one reason")
            reasons[name] = Reason(harmless, " ".join(text.split()))
    return reasons


def explained(made: Mapping[str, Generated], reasons: Mapping[str, Reason]) -> dict[str, Generated]:
    """A harmless mutant becomes a control, which must pass."""
    result = dict(made)
    for name in reasons.keys() & made.keys():
        mutant = replace(made[name].mutant, reason=reasons[name].text)
        if reasons[name].harmless:
            mutant = replace(mutant, expected="pass")
        result[name] = replace(made[name], mutant=mutant)
    return result
