"""Every target by name: ctFS's own, the shipped peers, and those in the user's files."""

import functools
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctfs_harness.errors import InputError
from ctfs_harness.lab.base import FSDAX, PLACEHOLDER, TMPFS, Command, FileSystem, fill
from ctfs_harness.names import resolve_name
from ctfs_harness.schema.bench import GUARANTEES
from ctfs_harness.schema.crash import CTFS_KMOD
from ctfs_harness.targets.inheriting import by_part, inherited, over_shipped, still_shipped
from ctfs_harness.targets.model import CRASH_DEVICE, CTFS, OWN, PatchedKernel, Target
from ctfs_harness.targets.tables import WHOLE, Table, read_tables

VARIABLE = "CTFS_HARNESS_TARGETS"

_SHIPPED = Path(__file__).with_name("targets.toml")
_LAB_NAMES = ("device", "dir")
_COMMAND_KEYS = ("modules", "format", "mount", "cleanup", "env", "wrap", "fsck")
_NO_RELINK = (
    "it needs relink: SplitFS's own Linux 4.13 by --kernel, or a port's paths.module and type"
)


def load(files: Sequence[Path] = (), suites: Collection[str] = ()) -> dict[str, Target]:
    """Without `files`, those that the environment names.

    The benchmarks give the names of their `suites`, and a table may then speak of no other.
    """
    named = [Path(name) for name in os.environ.get(VARIABLE, "").split(":") if name]
    return _load(files or named, suites)


@functools.cache
def shipped(name: str) -> FileSystem:
    """How targets.toml sets this file system up."""
    filesystem = _load((), ())[name].filesystem
    assert filesystem, f"{name} has no file system of its own"
    return filesystem


def peers(targets: Mapping[str, Target]) -> dict[str, str | None]:
    """The targets that the user must build or define, and why each is absent, if it is."""
    ready = {name for name, each in _load((), ()).items() if not each.unavailable}
    return {name: each.unavailable for name, each in targets.items() if name not in ready}


def crashable_peers(targets: Mapping[str, Target]) -> list[str]:
    """The peers that are present, promise something, and run on Debian's kernel."""
    present = (targets[name] for name, absence in peers(targets).items() if not absence)
    fit = (each for each in present if not each.uncrashable and not each.kernel)
    return [each.name for each in fit if each.guarantee != "none"]


def foreseen_skips(targets: Mapping[str, Target]) -> frozenset[str]:
    """The reasons that the targets' own tables give for not running, as opposed to mishaps."""
    return frozenset(
        [
            *(each.unavailable for each in targets.values() if each.unavailable),
            *(each.kernel.reason for each in targets.values() if each.kernel),
            *(why for each in targets.values() for _, why in each.skips),
        ]
    )


def _load(files: Sequence[Path], suites: Collection[str]) -> dict[str, Target]:
    given: dict[str, Table] = {}
    for table in (each for file in dict.fromkeys(files) for each in read_tables(file)):
        if table.name in (*OWN, CTFS, CTFS_KMOD):
            raise table.error(table.name, "is ctFS's own, and cannot be changed")
        if earlier := given.get(table.name):
            raise table.error(table.name, f"is also in {earlier.file}")
        given[table.name] = table
    tables = still_shipped(read_tables(_SHIPPED), given.values())
    for table in given.values():
        tables[table.name] = over_shipped(tables.get(table.name), _with_absolute_paths(table))
    for table in tables.values() if suites else ():
        table.check_patterns(suites)
    return {**OWN, **{name: _target(table, tables) for name, table in tables.items()}}


def _with_absolute_paths(table: Table) -> Table:
    def absolute(values: Mapping[str, Any]) -> dict[str, Any]:
        paths = {}
        for name, text in values.get("paths", {}).items():
            beside = table.file.absolute().parent / os.path.expanduser(text)  # noqa: PTH111
            paths[name] = os.path.normpath(beside)
            if name in _LAB_NAMES or PLACEHOLDER.search(paths[name]):
                cause = "the lab alone sets {device} and {dir}"
                raise table.error("paths", f"paths.{name}: {cause}")
        return {**values, "paths": paths} if paths else dict(values)

    parts = {cells: absolute(part) for cells, part in table.values.get("for", {}).items()}
    return replace(table, values={**absolute(table.values), "for": parts})


def _target(table: Table, tables: Mapping[str, Table]) -> Target:
    values = inherited(table, tables)
    whole = _build(table, values, tables)
    parts = (replace(_build(table, each, tables), cells=cells) for cells, each in by_part(values))
    return replace(whole, parts=tuple(parts))


def _build(table: Table, values: Mapping[str, Any], tables: Mapping[str, Table]) -> Target:
    values = _without_spares(values)
    _check(table, values, tables)
    paths: dict[str, str] = values.get("paths", {})
    words = {**_type(values), **paths}
    settings = [f"{name}={text}" for name, text in values.get("env", {}).items()]
    wrap = fill((*(["env", *settings] if settings else []), *values.get("wrap", ())), words)
    filesystem = _filesystem(values, words, bool(wrap))
    _check_reach(table, values["guarantee"], filesystem, wrap)
    return Target(
        name=table.name,
        summary=values.get("summary", f"from {table.file.name}"),
        driver="posix",
        backend="library" if wrap else "kernel",
        filesystem=filesystem,
        baseline=GUARANTEES[values["guarantee"]],
        guarantee=values["guarantee"],
        version=values.get("version"),
        wrap=wrap,
        paths=tuple(map(Path, paths.values())),
        extra_space=values.get("extra_space", 0),
        extra_memory=values.get("extra_memory", 0),
        unavailable=values.get("not_run") or _missing(table.name, values, filesystem),
        skips=tuple((pattern, why) for pattern, why in values.get("skip", {}).items() if why),
        kernel=_kernel(values),
        path_names=tuple(paths),
        changes=tuple(
            text if name == WHOLE else f"{name}: {text}"
            for name, texts in values.get("changes", {}).items()
            for text in texts
        ),
        port=_port(values, filesystem),
        fsck=tuple(fill(command, _but_image(words)) for command in values.get("fsck", ())),
        unit=values.get("unit", Target.unit),
        crash_device=values.get("crash_device")
        or max(filesystem.min_size, CRASH_DEVICE) + values.get("extra_space", 0),
    )


def _used(values: Mapping[str, Any]) -> dict[str, str]:
    """Each name in braces, and a key that has it."""
    return {
        name: key
        for key in _COMMAND_KEYS
        for name in PLACEHOLDER.findall(repr(values.get(key, "")))
        if (key, name) != ("fsck", "image")
    }


def _without_spares(values: Mapping[str, Any]) -> dict[str, Any]:
    """An optional module is left out if it has no path, and its path if nothing loads it."""
    optional, paths = values.get("optional", {}).keys(), values.get("paths", {})
    absent = {f"{{{name}}}" for name in optional - paths.keys()}
    unused = optional - _used(values).keys()
    kept = {
        key: {name: each for name, each in values.get(key, {}).items() if name not in unused}
        for key in ("paths", "changes")
    }
    modules = tuple(each for each in values.get("modules", ()) if each not in absent)
    return {**values, **kept, "modules": modules}


def _type(values: Mapping[str, Any]) -> dict[str, str]:
    return {"type": values["type"]} if "type" in values else {}


def _kernel(values: Mapping[str, Any]) -> PatchedKernel | None:
    symbol, relink = values.get("kernel_symbol"), values.get("relink", False)
    if not symbol and not relink:
        return None
    usual = f"it needs a kernel that has {symbol}; see --kernel" if symbol else _NO_RELINK
    reason = values.get("kernel_reason", usual)
    return PatchedKernel(symbol, reason, values.get("any_kernel", ()), relink)


def _port(values: Mapping[str, Any], filesystem: FileSystem) -> str | None:
    """SplitFS's authors built relink into their kernel, so one in a module is not theirs."""
    own = [Path(each).name for each in filesystem.modules if each.startswith("/")]
    if values.get("relink") and own:
        return f"it brings its own {', '.join(own)}"
    return "its table says so" if values.get("port") else None


def _but_image(paths: Mapping[str, str]) -> dict[str, str]:
    """In `fsck`, {image} is the crash image, whatever the table calls its own files."""
    return {name: path for name, path in paths.items() if name != "image"}


def _check_fsck(table: Table, commands: Sequence[Command]) -> None:
    for command in commands:
        names = {name for word in command for name in PLACEHOLDER.findall(word)}
        if "image" in names and names & {*_LAB_NAMES}:
            cause = "a command with {image} runs on this machine, which has no {device} or {dir}"
            raise table.error("fsck", f"fsck: {cause}")


def _check(table: Table, values: Mapping[str, Any], tables: Mapping[str, Table]) -> None:
    if "guarantee" not in values:
        try:
            resolve_name("target", table.name, set(tables) - {table.name})
            near = ""
        except InputError as error:
            near = "".join(str(error).partition("; did you mean")[1:])
        raise table.error(table.name, f"is new, and needs `guarantee` or `like`{near}")
    needs, paths = values.get("needs", {}), values.get("paths", {})
    used = _used(values)
    names = dict.fromkeys((*_LAB_NAMES, *_type(values), *needs, *paths))
    for name, key in used.items():
        if name not in names:
            known = ", ".join(f"{{{each}}}" for each in names)
            raise table.error(key, f"{key}: there is no {{{name}}}; there are {known}")
    for name in paths:
        if needs and name not in (*needs, *used):
            raise table.error("paths", f"has no use for paths.{name}; it needs {', '.join(needs)}")
    mounted = {word for command in values.get("mount", ()) for word in command}
    if "type" in table.values and "type" not in used and values["type"] not in mounted:
        raise table.error("type", "has no use for `type`, as none of its commands has {type}")
    for name in values.get("changes", {}):
        if name not in (WHOLE, *needs, *paths):
            raise table.error("changes", f"changes.{name[:40]}: there is no paths.{name[:40]}")
    _check_fsck(table, values.get("fsck", ()))
    for module in values.get("modules", ()):
        if ("/" in module or module.endswith(".ko")) and not module.startswith(("/", "{")):
            raise table.error("modules", f"modules: name the file {module} in `paths`")


def _check_reach(table: Table, guarantee: str, filesystem: FileSystem, wrap: Command) -> None:
    """A command that runs on the target must get to the file system that the table sets up."""
    if "{device}" in " ".join(wrap) and not filesystem.needs_pm:
        raise table.error("wrap", "uses {device}, so a format or mount command must too")
    if filesystem.mount and not filesystem.cleanup:
        program = filesystem.mount[0][0][:60]
        cause = f"needs a cleanup command that undoes its mount, as {program!r} is not `mount`"
        raise table.error("mount", cause)
    own = filesystem.needs_pm or (filesystem.modules and not filesystem.folder)
    if own and not (filesystem.mount or wrap):
        key = "format" if filesystem.needs_pm else "modules"
        key = key if filesystem.pm_mode == FSDAX else "pm_mode"
        raise table.error(
            key,
            f"{key}: nothing leads to it, so another file system would be measured; it needs "
            "`mount`, or `env` or `wrap` for a library",
        )
    mounts = filesystem.mount and filesystem != TMPFS
    if guarantee != "none" and not (wrap or filesystem.folder or mounts):
        raise table.error(
            "guarantee",
            "guarantee: nothing leads to a file system that gives it, so tmpfs would be measured; "
            "it needs `mount` or `dir`, or `env` or `wrap` for a library",
        )


def _filesystem(values: Mapping[str, Any], paths: Mapping[str, str], wrapped: bool) -> FileSystem:
    def commands(key: str) -> tuple[Command, ...]:
        return tuple(fill(command, paths) for command in values.get(key, ()))

    mount = commands("mount")
    plain = any(Path(command[0]).name == "mount" for command in mount)
    filesystem = FileSystem(
        format=commands("format"),
        mount=mount,
        cleanup=commands("cleanup") or (TMPFS.cleanup if plain else ()),
        folder=values.get("dir"),
        modules=fill(values.get("modules", ()), paths),
        min_size=values.get("min_device", 0),
        in_library=bool(mount) and wrapped and not plain,
        pm_mode=values.get("pm_mode", FSDAX),
    )
    if filesystem == FileSystem():
        return TMPFS
    on_block_device = filesystem.needs_pm and filesystem.pm_mode == FSDAX
    return replace(filesystem, dax=values.get("dax", on_block_device and bool(mount)))


def _missing(name: str, values: Mapping[str, Any], filesystem: FileSystem) -> str | None:
    paths = values.get("paths", {})
    for key, what in values.get("needs", {}).items():
        if key not in paths:
            return (
                f'it needs {what}. Name that as paths.{key} = "..." under [{name}] in a file for '
                "--targets (see docs/targets.md)"
            )
    for path in (*paths.values(), *(each for each in filesystem.modules if each.startswith("/"))):
        if not os.access(path, os.R_OK):
            return f"{path} is missing, or cannot be read"
    return None
