"""The suite `standard`: all that a change to ctFS needs, within a minute on two cores.

Its members come from the other groups, and keep their names. The quick ones come first, so that
--fail-fast ends soon.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from ctfs_harness import sources
from ctfs_harness.crash.campaign import Group, corpus_group, suite_group, workload_group
from ctfs_harness.workloads import SUITES, builtin_names, load
from ctfs_harness.workloads.corpus import read_corpus
from ctfs_harness.workloads.life import UNDER_THE_MODULE
from ctfs_harness.workloads.suites import sample_of

STANDARD = "standard"
SUMMARY = "what a change needs: the built-in workloads, the corpus, and the best of the suites"

# It takes every Nth member of each. That gives each call one or two of the three stories of `life`.
_STRIDES = {"seq1": 1, "later": 1, "stores": 1, "threads": 1, "life": 2, "seq2": 23}


def standard_group(seed: int, sample: float | None = None) -> Group:
    parts = list(_parts(seed))
    places = [(part, member) for part in parts for member in part.members]
    count = len(places)
    return Group(
        STANDARD,
        range(count) if sample is None else sample_of(STANDARD, count, sample, seed),
        lru_cache(maxsize=1)(lambda index: places[index][0].make(places[index][1])),
        sources.tree_digest({p.name: f"{p.digest} {p.members}".encode() for p in parts}),
        skipped=tuple(file for part in parts for file in part.skipped),
    )


def _parts(seed: int) -> Iterator[Group]:
    yield from (workload_group(load(name)) for name in builtin_names())
    for name, stride in _STRIDES.items():
        group = suite_group(SUITES[name], seed)
        yield replace(group, members=group.members[::stride])
    mounts = suite_group(SUITES["mounts"], seed)
    yield replace(mounts, members=sorted({*UNDER_THE_MODULE, *mounts.members[::173]}))
    yield corpus_group(read_corpus())
