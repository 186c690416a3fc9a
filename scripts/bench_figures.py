#!/usr/bin/env python3
"""Measures the figures of docs/figures.md again, and writes them into the page.

    scripts/bench_figures.py [--keep] [BLOCK...]

A block of the page is made of runs, whose results go to results/figures/RUN. With --keep, those
that are there are not measured again. Peers come from $CTFS_HARNESS_TARGETS, and filebench
from PATH or $CTFS_HARNESS_FILEBENCH. The block `routes` also needs SplitFS's own kernel in
$SPLITFS_KERNEL, and a file of its builds in $SPLITFS_TARGETS.
"""

import argparse
import math
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ctfs_harness.results import load_as
from ctfs_harness.schema.bench import PORT, STRICT, SYNC, BenchResult, Failed, Ratio, Skipped
from ctfs_harness.schema.estimate import Estimate, estimate
from ctfs_harness.schema.text import count, format_size
from ctfs_reports import paper
from ctfs_reports.bench_view import read, sureness, value
from ctfs_reports.units import format_ratio

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "figures.md"

_SIX = "append,swe,rr,rw,sr,sw"
_KERNELS, _SPLITFS = "ext4-dax,nova,nova-strict", "splitfs-posix,splitfs,splitfs-strict"
_METADATA = "ext4-dax,nova,pmfs,winefs,winefs-strict,arckfs,simurgh --repeat 1"

RUNS = {
    "host": f"--compare tmpfs,ctfs-sync-keys --workload {_SIX},overwrite-1M,resources,recover-1k,"
    "recover-10k,recover-100k --size 256M --repeat 11",
    "micro": f"--no-times --compare {_KERNELS},{_SPLITFS} --workload {_SIX} --repeat 2",
    "append": f"--no-times --compare {_KERNELS},{_SPLITFS} --workload append "
    "--size 320M --repeat 1",
    "ycsb": f"--no-times --compare {_KERNELS},splitfs,splitfs-strict --suite ycsb --repeat 1",
    "overwrites": "--no-times --compare splitfs-strict --workload rw,randwrite-4k-1 --threads 1 "
    "--repeat 1",
    "own-kernel": "--no-times --kernel $SPLITFS_KERNEL --targets $SPLITFS_TARGETS "
    f"--compare {_SPLITFS} --workload append,rr,rw --repeat 1",
    "fxmark-names": f"--no-times --compare {_METADATA} --size 8M "
    "--workload mwcl-1,mwul-1,mwrl-1,mwrm-1,mrpm-1,mrdl-1,stat-1",
    "fxmark-data": f"--no-times --compare {_METADATA} --size 32M --workload drbl-1,dwol-1,dwal-1",
    "filebench": f"--no-times --compare {_METADATA} --size 8M --threads 1 --workload fileserver",
}

Cells = dict[tuple[str, str], str]
"""By row and column."""


def _table(corner: str, cells: Mapping[tuple[str, str], str]) -> Iterator[str]:
    rows, columns = (list(dict.fromkeys(key[side] for key in cells)) for side in (0, 1))
    yield f"| {' | '.join([corner, *columns])} |"
    yield f"|{' --- |' * (len(columns) + 1)}"
    for row in rows:
        yield f"| {' | '.join([row, *(cells.get((row, column), '') for column in columns)])} |"
    yield ""


def _method(result: BenchResult) -> str:
    backend = next(row.backend for row in result.rows if row.target == SYNC)
    size, rounds = format_size(result.settings.size), count(result.settings.repeat, "round")
    return f"`{result.lab.name}`, the {backend} back end, {size}, {rounds}."


def _with_interval(one: Ratio) -> str:
    interval = "" if one.low is None else f" ({sureness(one.estimate)})"
    return format_ratio(one.ratio) + interval


def _short(found: Estimate) -> str:
    """An interval is shown as its reach, and only if that is over the least that it can be."""
    reach = math.expm1(found.reach) if found.low is not None else 0
    unclear = "~" * (found.low is not None and not found.clear)
    return unclear + format_ratio(found.ratio) + f" ±{reach:.0%}" * (reach >= 0.015)


def _times(result: BenchResult) -> Iterator[str]:
    own = (row for row in result.rows if row.target == SYNC)
    cells = {(row.workload, f"{SYNC}, a call"): value(row) for row in own}
    cells |= {(r.workload, f"{r.target} / {r.baseline}"): _with_interval(r) for r in result.ratios}
    measures = {
        (f"{one.workload}: {one.metric.rpartition('_')[0]}", one.target): value(one)
        for one in result.measures
    }
    busy = " The machine was busy." * bool(read(result).busy)
    yield from (f"{_method(result)} Brackets hold 95% intervals.{busy}", "")
    yield from _table("Time", cells)
    yield from _table("Median", measures)


def _of_peers(result: BenchResult) -> list[Ratio]:
    """Those over ctfs-sync come first."""
    theirs = (one for one in result.ratios if one.target not in (SYNC, STRICT))
    return sorted(theirs, key=lambda one: one.baseline == STRICT)


def _beside_the_paper(*results: BenchResult) -> Iterator[str]:
    """A row for each peer, and a column for each of the paper's groups of workloads."""
    cells: Cells = {}
    for result in results:
        ratios = {(one.target, one.workload): one for one in _of_peers(result)}
        for first in {one.target: one for one in ratios.values()}.values():
            for claim in paper.groups(first.suite, first.target, first.baseline):
                parts = [ratios.get((first.target, name)) for name in claim.workloads]
                rounds = [result.rounds_of(one) for one in parts if one]
                if all(parts) and (found := estimate(*rounds)):
                    column = f"YCSB, {claim.label}" if first.suite == "ycsb" else claim.label
                    column += f", {format_size(result.settings.size)}" * (len(parts) == 1)
                    theirs = f" (paper: {claim.speedup.replace('x', '')})" * bool(claim.speedup)
                    cells[f"{first.target} / {first.baseline}", column] = _short(found) + theirs
    yield from _table("Instructions, emulated", cells)


def _counts(result: BenchResult) -> Iterator[str]:
    """A table for each mode of ctFS: its count, and the ratios of those that are like it."""
    yield from (_method(result), "")
    for mode in (SYNC, STRICT):
        own = (row for row in result.rows if row.target == mode)
        cells = {(row.workload, f"{mode}, a call"): value(row) for row in own}
        like = (one for one in _of_peers(result) if one.baseline == mode)
        if ratios := {(one.workload, one.target): _short(one.estimate) for one in like}:
            yield from _table(f"Over {mode}", cells | ratios)


def _routes(own: BenchResult, *ported: BenchResult) -> Iterator[str]:
    ports = {(row.workload, row.target): row for each in ported for row in each.rows}
    cells = {
        (row.workload, row.target): f"{value(row)} and {value(port)} "
        f"({port.median / row.median - 1:+.0%})"
        for row in own.rows
        if (port := ports.get((row.workload, row.target + PORT)))
    }
    yield from _table(f"Linux {own.lab.facts['kernel']}, and the port", cells)


# Each block's tables, and the runs that they are made of.
BLOCKS: dict[str, tuple[Callable[..., Iterator[str]], tuple[str, ...]]] = {
    "host": (_times, ("host",)),
    "paper": (_beside_the_paper, ("append", "micro", "ycsb")),
    "micro": (_counts, ("micro",)),
    "ycsb": (_counts, ("ycsb",)),
    "routes": (_routes, ("own-kernel", "overwrites", "micro")),
    "overwrites": (_counts, ("overwrites",)),
    **{name: (_counts, (name,)) for name in ("fxmark-names", "fxmark-data", "filebench")},
}


def _failed(one: Failed) -> str:
    """A library may say much before the cause."""
    said = [each for each in one.message.split("; ") if each != "Aborted"]
    return f"- Failed: {one.workload} on {one.target}: `{said[-1].replace('`', chr(39))}`"


def _skipped(one: Skipped) -> str:
    cells = f"{', '.join(one.workloads)} on " if one.suite else ""
    return f"- Skipped: {cells}{one.target}: {one.reason}."


def render(tables: Callable[..., Iterator[str]], runs: Mapping[str, BenchResult]) -> str:
    """The first run is the block's own. The others have blocks that give their commands."""
    name, first = next(iter(runs.items()))
    lines = [
        *("```", f"ctfs-harness bench {RUNS[name]}", "```", ""),
        *tables(*runs.values()),
        *map(_failed, first.failed),
        *map(_skipped, first.skipped),
    ]
    return "\n".join(lines).strip()


def measure(name: str, keep: bool) -> BenchResult:
    path = ROOT / "results" / "figures" / name / "result.json"
    if not (keep and path.exists()):
        if unset := [each for each in re.findall(r"\$(\w+)", RUNS[name]) if each not in os.environ]:
            sys.exit(f"{name} needs ${unset[0]}; see --help")
        path.unlink(missing_ok=True)
        words = map(os.path.expandvars, RUNS[name].split())
        argv = [sys.executable, "-m", "ctfs_harness", "bench", *words]
        subprocess.run([*argv, "--out", path.parent], check=False)
    result = load_as(path, BenchResult) if path.exists() else None
    if not result or not result.rows or result.stopped:
        sys.exit(f"{name} did not finish, so its figures stay as they were")
    return result.with_estimates().with_labels()


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--keep", action="store_true")
    parser.add_argument("blocks", nargs="*", help=", ".join(BLOCKS))
    options = parser.parse_args()
    if unknown := set(options.blocks) - set(BLOCKS):
        parser.error(f"no block {unknown.pop()}; there are {', '.join(BLOCKS)}")
    results: dict[str, BenchResult] = {}
    for block in options.blocks or BLOCKS:
        tables, names = BLOCKS[block]
        results |= {name: measure(name, options.keep) for name in names if name not in results}
        text = render(tables, {name: results[name] for name in names})
        pattern = rf"(?s)(.*<!-- figures: {block} -->\n).*?(<!-- end -->.*)"
        (before, after), *_ = re.findall(pattern, PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(f"{before}{text}\n{after}", encoding="utf-8")


if __name__ == "__main__":
    main()
