"""Fits a campaign's groups to what its target promises and to what it can do."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from ctfs_harness import sources
from ctfs_harness.crash.campaign import Group
from ctfs_harness.errors import CannotRunError
from ctfs_harness.schema.text import listed
from ctfs_harness.workloads import Workload
from ctfs_harness.workloads.abilities import Abilities, adapt, obstacle, stripped
from ctfs_harness.workloads.sequences import CORE, WIDER, WIDEST
from ctfs_harness.workloads.variants import variants_of, with_variant

# No member of these has an obstacle, and there are too many to look at each beforehand.
_UNHINDERED = ("seq2", "seq3")


def adapted(groups: Iterable[Group], abilities: Abilities) -> tuple[Group, ...]:
    """Raises CannotRunError if no workload is left. The fuzzer adapts its own."""
    result = tuple(_adapted(group, abilities) for group in groups)
    if not any(group.members or group.fuzz for group in result):
        lacked = sorted({what for group in result for what, _ in group.left_out})
        raise CannotRunError(
            f"nothing can be tested: every workload needs what a guest lacks ({listed(lacked)})"
        )
    return result


def _adapted(group: Group, abilities: Abilities) -> Group:
    places: list[tuple[int, str | None]] = []
    left_out: Counter[str] = Counter()
    for member in group.members:
        workload = None if group.name in _UNHINDERED else group.make(member)
        if workload and (lacked := obstacle(workload, abilities)):
            left_out[lacked] += 1
        elif workload and abilities.needs_syncs and group.name == "seq1" and not group.named:
            places += [(member, each) for each in _seq1_variants(member, workload) or [None]]
        else:
            places.append((member, None))

    def make(index: int) -> Workload | None:
        member, variant = places[index]
        workload = group.make(member)
        if workload and variant:
            return with_variant(stripped(workload, abilities), variant)
        return workload and adapt(workload, abilities, as_written=group.named)

    terms = f"{group.digest} {group.members} {abilities.guarantee} {sorted(abilities.lacks)}"
    return replace(
        group,
        members=range(len(places)),
        make=make,
        digest=sources.tree_digest({"": terms.encode()}),
        left_out=tuple(sorted(left_out.items())),
    )


def _seq1_variants(member: int, workload: Workload) -> list[str | None]:
    """The commonest calls get every variant. Other forms of them get one, as in other suites."""
    most = 3 if member < len(CORE) else 2 if member < len(CORE + WIDER + WIDEST) else 0
    return [*variants_of(workload)[:most]]
