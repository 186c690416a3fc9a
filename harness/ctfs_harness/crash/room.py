"""How large a guest's device must be for a campaign's workloads. It has one size throughout."""

from collections.abc import Iterable

from ctfs_harness.crash.campaign import Group
from ctfs_harness.errors import InputError
from ctfs_harness.schema.text import format_size
from ctfs_harness.targets.model import MAX_DEVICE
from ctfs_harness.workloads.sizing import space_needed

# A target's own size is trusted to hold this share of itself in files.
_SHARE = 8
# Their members are too many to look at, and none needs more than this.
_KNOWN = {"seq2": 2 << 20, "seq3": 2 << 20}
_FUZZER = 16 << 20


def device_size_for(groups: Iterable[Group], own: int) -> int:
    """Each new size costs a boot, so a device grows by doubling."""
    need, name = max(map(_need, groups))
    if need <= own // _SHARE:
        return own
    size = 2 * own
    while size < own + 2 * need:
        size *= 2
    if own + 2 * need > MAX_DEVICE:
        raise InputError(
            f"{name} needs {format_size(need)} for its files, and so a device of more than "
            f"{format_size(MAX_DEVICE)}, which is the most that a guest has"
        )
    return min(size, MAX_DEVICE)


def _need(group: Group) -> tuple[int, str]:
    if group.fuzz:
        return _FUZZER, "the fuzzer"
    if not group.named and group.name in _KNOWN:
        return _KNOWN[group.name], group.name
    workloads = filter(None, map(group.make, group.members))
    return max(((space_needed(each), each.name) for each in workloads), default=(0, ""))
