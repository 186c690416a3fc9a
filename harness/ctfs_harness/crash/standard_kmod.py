"""The suite `standard` of the target ctfs-kmod: what only a guest can test, within minutes.

A state costs a guest a hundred times what it costs in process. So these are the few workloads
that reach most of the module, of libctu/host/ and of the preloaded library.
"""

from functools import reduce
from operator import or_

from ctfs_harness import sources
from ctfs_harness.crash.campaign import Group, workload_group
from ctfs_harness.crash.standard import STANDARD
from ctfs_harness.workloads import load
from ctfs_harness.workloads.abilities import Abilities
from ctfs_harness.workloads.arguments import HOSTS, MOUNTINGS
from ctfs_harness.workloads.suites import sample_of

_ROUTINES = (bits for group in MOUNTINGS[2:4] for bits in group.values())
ABILITIES = Abilities("sync", mountings=reduce(or_, _ROUTINES, HOSTS["module"]))
"""Each mount is under the module, and the environment picks its flush and its copy."""

# The quick ones come first, so that --fail-fast ends soon.
MEMBERS = (
    *("shipped-maps", "shipped-window", "shipped-calls", "shipped-huge"),
    *("reading", "refusals", "mapped-stores", "mapped", "lesser-routines", "vectors"),
)


def kmod_group(seed: int, sample: float | None = None) -> Group:
    parts = [workload_group(load(name)) for name in MEMBERS]
    return Group(
        STANDARD,
        range(len(parts)) if sample is None else sample_of(STANDARD, len(parts), sample, seed),
        lambda index: parts[index].make(parts[index].members[0]),
        sources.tree_digest({part.name: part.digest.encode() for part in parts}),
    )
