"""How one table's keys lie over another's.

That happens in three ways. A user's table completes a shipped one of the same name. A table takes
the keys of the one that it is `like`. And a part of its `for` replaces some keys in some cells, as
where a library must be built again for each suite.

What is said of a build, its version and its changes, must never pass to another build.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from ctfs_harness.errors import InputError
from ctfs_harness.names import resolve_name
from ctfs_harness.targets.tables import BUILD_KEYS, WHOLE, Table

Values = dict[str, Any]

# All that a user may say of a shipped target, so that nothing else runs under a peer's name.
_USERS_KEYS = (*BUILD_KEYS, "port", "type", "for")
_MERGED_KEYS = ("paths", "env", "skip", "changes")
_OF_ONE_BUILD = ("paths", "version", "changes")
# The first release's targets. Any other name may be in users' files from before it was shipped.
_RESERVED = (
    *("tmpfs", "ext4-dax", "xfs-dax", "nova", "nova-strict", "madfs", "arckfs", "simurgh"),
    *("splitfs", "splitfs-posix", "splitfs-strict"),
)


def still_shipped(shipped: Sequence[Table], given: Iterable[Table]) -> dict[str, Table]:
    """All but those that a user defines in full, and those that would then be `like` the user's."""
    gone = {each.name for each in given if each.values.keys() & {"guarantee", "like"}}
    gone -= {*_RESERVED}
    for table in shipped:  # Each follows the one that it is like.
        if table.values.get("like") in gone:
            gone.add(table.name)
    return {table.name: table for table in shipped if table.name not in gone}


def over_shipped(shipped: Table | None, table: Table) -> Table:
    if not shipped:
        return table
    for key in table.values:
        if key not in _USERS_KEYS:
            raise table.error(
                key,
                f"is a shipped target, which takes only {', '.join(_USERS_KEYS)}. To change its "
                f'{key}, choose a new name and say like = "{table.name}"',
            )
    parts = _parts(shipped.values, table.values, table.values.keys() - {"paths"})
    return replace(table, values={**shipped.values, **table.values, "for": parts})


def inherited(table: Table, tables: Mapping[str, Table], seen: tuple[str, ...] = ()) -> Values:
    own = table.values
    if "like" not in own:
        return dict(own)
    try:
        name = resolve_name("target", own["like"], tables)
    except InputError as error:
        raise table.error("like", f"like: {error}") from error
    if name in (*seen, table.name):
        raise table.error("like", "like: it goes round in a circle")
    base = _without(inherited(tables[name], tables, (*seen, table.name)), ("summary", "not_run"))
    stale = set(own)
    if "needs" in own or own.get("paths"):
        base = _for_another_build(base, own)
        stale |= set(_OF_ONE_BUILD)
    if "min_device" in own or "extra_space" in own:
        base.pop("crash_device", None)
    merged = {key: {**base.get(key, {}), **own.get(key, {})} for key in _MERGED_KEYS}
    return {**base, **own, **merged, "for": _parts(base, own, stale)}


def by_part(values: Mapping[str, Any]) -> Iterator[tuple[str, Values]]:
    """Each pattern of `for`, and the table's keys in its cells.

    A part for workloads comes before those for whole suites, and lies over its own suite's.
    """
    parts = values.get("for", {})
    suites = [cells for cells in parts if "/" not in cells]
    for cells in (each for each in parts if "/" in each):
        over = (parts[each] for each in suites if fnmatchcase(cells.partition("/")[0], each))
        yield cells, _in_part(_in_part(values, next(over, {})), parts[cells])
    yield from ((cells, _in_part(values, parts[cells])) for cells in suites)


def _in_part(values: Mapping[str, Any], part: Mapping[str, Any]) -> Values:
    """A part's changes are further ones."""
    changes = dict(values.get("changes", {}))
    for name, texts in part.get("changes", {}).items():
        changes[name] = (*changes.get(name, ()), *texts)
    paths = {**values.get("paths", {}), **part.get("paths", {})}
    return {**values, **part, "paths": paths, "changes": changes, "for": {}}


def _for_another_build(base: Values, own: Mapping[str, Any]) -> Values:
    """One that states its own needs is another mode of a library, and shares only what is optional.

    So one port of SplitFS's relink serves all three modes.
    """
    paths = {
        name: path
        for name, path in base.get("paths", {}).items()
        if name not in own.get("paths", {})
        and ("needs" not in own or name in base.get("optional", {}))
    }
    changes = {k: v for k, v in base.get("changes", {}).items() if k != WHOLE and k in paths}
    return {**_without(base, _OF_ONE_BUILD), "paths": paths, "changes": changes}


def _parts(base: Mapping[str, Any], own: Mapping[str, Any], stale: Collection[str]) -> Values:
    """A table's own parts come first, since the first that matches a cell is taken."""
    kept = {cells: _without(part, stale) for cells, part in base.get("for", {}).items()}
    parts = {cells: {**kept.pop(cells, {}), **part} for cells, part in own.get("for", {}).items()}
    return {cells: part for cells, part in {**parts, **kept}.items() if part}


def _without(values: Mapping[str, Any], keys: Collection[str]) -> Values:
    return {key: value for key, value in values.items() if key not in keys}
