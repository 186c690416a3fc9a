"""mutants/harmless.toml: why some generated mutants are no bugs."""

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
class _Entry:
    mutants: tuple[str, ...]
    reason: str


def shipped_file() -> Path:
    return source_root() / "mutants" / "harmless.toml"


def load_reasons(path: Path) -> dict[str, str]:
    """By the name of each mutant."""
    tables = parse_toml(read_text(path, _MAX_BYTES), path)
    if unknown := tables.keys() - {"harmless"}:
        raise InputError(f"{path}: [{min(unknown)}] is unknown; each entry is a [[harmless]]")
    try:
        entries = msgspec.convert(tables.get("harmless", []), list[_Entry])
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: [[harmless]]: {error}") from error
    reasons: dict[str, str] = {}
    for entry in entries:
        for name in entry.mutants:
            if name in reasons or not entry.reason.strip():
                raise InputError(f"{path}: {name} needs one reason")
            reasons[name] = " ".join(entry.reason.split())
    return reasons


def explained(made: Mapping[str, Generated], reasons: Mapping[str, str]) -> dict[str, Generated]:
    """A mutant that has a reason becomes a control, which must pass."""
    return {
        name: replace(each, mutant=replace(each.mutant, expected="pass", harmless=reasons[name]))
        if name in reasons
        else each
        for name, each in made.items()
    }
