"""Reads the tables of a targets file, and checks the type of each key."""

import fnmatch
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctfs_harness.errors import InputError
from ctfs_harness.lab.base import PM_MODES, Command
from ctfs_harness.names import resolve_name
from ctfs_harness.schema.bench import GUARANTEES
from ctfs_harness.schema.text import format_size
from ctfs_harness.sizes import parse_size
from ctfs_harness.targets.model import MAX_DEVICE, MIN_DEVICE, UNITS
from ctfs_harness.textfile import parse_toml, read_text

MAX_BYTES = 256 << 10
MAX_TARGETS = 200
MAX_PARTS = 20
BUILD_KEYS = ("paths", "version", "changes", "extra_space", "extra_memory")
"""Those that may differ from one build of a target to the next."""
WHOLE = ""
"""In `changes`, what is said of no one path."""

_NAME = re.compile(r"[a-z0-9][a-z0-9._+-]{0,39}")


@dataclass(frozen=True)
class Table:
    """One target as one file gives it."""

    name: str
    values: Mapping[str, Any]
    file: Path
    text: str

    def error(self, key: str, cause: str) -> InputError:
        lines = self.text.split("\n")
        first = _find(lines, rf"\[?\s*['\"]?{re.escape(self.name)}['\"]?\s*[\].=]", 0)
        line = _find(lines, rf"(\[?[\w\"'+-]+\.)?['\"]?{re.escape(key)}['\"]?\s*[\].=]", first)
        return InputError(f"{self.file}:{line + 1}: [{self.name[:40]}] {cause}")

    def check_patterns(self, suites: Collection[str]) -> None:
        """One that could never match would let a cell run that its author meant to leave out."""
        for key in ("skip", "any_kernel", "for"):
            for pattern in self.values.get(key, ()):
                if not fnmatch.filter(suites, pattern.partition("/")[0]):
                    raise self.error(
                        key,
                        f"{key}: {pattern[:40]!r} names no suite; write SUITE or SUITE/WORKLOAD, "
                        f"with one of {', '.join(suites)}",
                    )


def _find(lines: list[str], pattern: str, start: int) -> int:
    begins = re.compile(rf"\s*{pattern}", re.IGNORECASE)
    return next((at for at in range(start, len(lines)) if begins.match(lines[at])), start)


def read_tables(file: Path) -> list[Table]:
    text = read_text(file, MAX_BYTES)
    document = parse_toml(text, file)
    if not 0 < len(document) <= MAX_TARGETS:
        raise InputError(f"{file}: it must hold from 1 to {MAX_TARGETS} tables, such as [my-fs]")
    return [_table(Table(name, {}, file, text), values) for name, values in document.items()]


def _table(blank: Table, raw: object) -> Table:
    if not isinstance(raw, dict):
        raise blank.error(blank.name, "is not a table; begin each target with a line like [my-fs]")
    if not _NAME.fullmatch(blank.name.lower()) or blank.name.lower() == "all":
        raise blank.error(blank.name, "is not a name: use up to 40 letters, digits and ._+-")
    values = {}
    for given, value in raw.items():
        try:
            key = resolve_name("key", given, _KEYS)
            if key in values:
                raise InputError("it is given twice")
            values[key] = _KEYS[key](value)
        except InputError as error:
            known = given.lower() in _KEYS
            cause = f"{given}: {error}" if known else _unknown(given, error)
            raise blank.error(given, cause) from error
    return Table(blank.name.lower(), values, blank.file, blank.text)


def _unknown(key: str, error: InputError) -> str:
    if key.lower() in ("module", "library", "build"):
        return f"unknown key {key!r}; write paths.{key.lower()}"
    if "did you mean" in str(error):
        return str(error)
    return f"unknown key {key[:40]!r}; the keys are {', '.join(_KEYS)}"


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise InputError("expected some text, in quotes")
    return value.strip()


def _texts(value: object) -> tuple[str, ...]:
    return tuple(map(_text, value)) if isinstance(value, list) else (_text(value),)


def _command(value: object) -> Command:
    text = _text(value)
    try:
        words = tuple(shlex.split(text))
    except ValueError as error:
        raise InputError(f"{str(error).lower()} in {text[:60]!r}") from error
    if not words[0]:
        raise InputError("a command starts with a program")
    if odd := re.search(r"[^\S ]", words[0]):
        raise InputError(f"U+{ord(odd[0]):04X} in {words[0][:60]!r} parts no words; use a space")
    for word in words:
        if word in ("&&", "||", "|", ";", "<", ">") or re.fullmatch(r"\w+=.*", words[0]):
            raise InputError("no shell runs this; use a list of commands, `env`, or sh -c '...'")
    return words


def _commands(value: object) -> tuple[Command, ...]:
    commands = tuple(map(_command, _texts(value)))
    if any(command[0].startswith("-") for command in commands):
        raise InputError("each string is a whole command, not one word of it")
    return commands


def _strings(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise InputError('expected a table, such as {name = "text"}')
    return {key: _text(text) for key, text in value.items()}


def _skips(value: object) -> dict[str, str | None]:
    """`false` lifts a skip that `like` brought."""
    if not isinstance(value, dict):
        raise InputError('expected a table, such as {fio = "the reason"}')
    reasons = (None if why is False else _text(why) for why in value.values())
    return dict(zip(_patterns(list(value)), reasons, strict=True))


def _changes(value: object) -> dict[str, tuple[str, ...]]:
    by_path = value if isinstance(value, dict) else {WHOLE: value}
    return {name: _texts(texts) for name, texts in by_path.items()}


def _parts(value: object) -> dict[str, dict[str, object]]:
    if not isinstance(value, dict) or not all(isinstance(each, dict) for each in value.values()):
        raise InputError('expected keys for a suite, such as for.ycsb.paths.build = "folder"')
    if len(value) > MAX_PARTS:
        raise InputError(f"it may have {MAX_PARTS} parts")
    parts: dict[str, dict[str, object]] = {}
    for cells, raw in zip(_patterns(list(value)), value.values(), strict=True):
        part = parts.setdefault(cells, {})
        for given, each in raw.items():
            if (key := given.lower()) not in BUILD_KEYS:
                raise InputError(f"{cells[:40]} takes {', '.join(BUILD_KEYS)}; not {given[:40]!r}")
            if key in part:
                raise InputError(f"{cells[:40]}.{key} is given twice")
            part[key] = _KEYS[key](each)
    return parts


def _type(value: object) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", text := _text(value), re.ASCII):
        raise InputError("expected one word, as `mount -t` takes it")
    return text


def _patterns(value: object) -> tuple[str, ...]:
    return tuple(map(str.lower, _texts(value)))


def _environment(value: object) -> dict[str, str]:
    if isinstance(value, dict):
        value = {name: str(each) if type(each) is int else each for name, each in value.items()}
    variables = _strings(value)
    for name in variables:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise InputError(f"{name[:40]!r} is not the name of a variable")
    return variables


def _size(value: object) -> int:
    return parse_size(str(value) if type(value) is int else _text(value))


def _device_size(value: object) -> int:
    if not MIN_DEVICE <= (size := _size(value)) <= MAX_DEVICE:
        limits = f"{format_size(MIN_DEVICE)} to {format_size(MAX_DEVICE)}"
        raise InputError(f'expected a size from {limits}, such as "64M"')
    return size


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError("expected true or false, without quotes")
    return value


def _folder(value: object) -> str:
    if not (text := _text(value)).startswith("/"):
        raise InputError("expected an absolute path")
    return text


_KEYS: dict[str, Callable[[object], object]] = {
    "like": _text,
    "summary": _text,
    "version": _text,
    "changes": _changes,
    "port": _flag,
    "guarantee": lambda value: resolve_name("guarantee", _text(value), GUARANTEES),
    "needs": _strings,
    "optional": _strings,
    "paths": _strings,
    "for": _parts,
    "type": _type,
    "modules": _texts,
    "format": _commands,
    "mount": _commands,
    "cleanup": _commands,
    "dir": _folder,
    "env": _environment,
    "wrap": _command,
    "dax": _flag,
    "pm_mode": lambda value: resolve_name("mode", _text(value), PM_MODES),
    "min_device": _size,
    "extra_space": _size,
    "extra_memory": _size,
    "skip": _skips,
    "not_run": _text,
    "relink": _flag,
    "kernel_symbol": _text,
    "kernel_reason": _text,
    "any_kernel": _patterns,
    "fsck": lambda value: () if value is False else _commands(value),
    "unit": lambda value: resolve_name("unit", _text(value), UNITS),
    "crash_device": _device_size,
}
