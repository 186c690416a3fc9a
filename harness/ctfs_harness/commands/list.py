"""`ctfs-harness list`."""

from collections.abc import Callable

import click

from ctfs_harness.bench import suites as bench_suites
from ctfs_harness.crash import standard
from ctfs_harness.crash.campaign import FUZZ
from ctfs_harness.mutants.catalogue import load_catalogue
from ctfs_harness.options import Name
from ctfs_harness.recorders import RECORDERS
from ctfs_harness.targets import catalogue
from ctfs_harness.targets.ctfs import kmod
from ctfs_harness.targets.model import CTFS, OWN
from ctfs_harness.terminal import show
from ctfs_harness.workloads import SUITES, builtin_names, load

_Rows = dict[str, str]


def _workloads() -> _Rows:
    return {name: load(name).summary for name in builtin_names()}


def _suites() -> _Rows:
    rows = {name: f"{suite.summary} ({len(suite):,} workloads)" for name, suite in SUITES.items()}
    rows = {standard.STANDARD: standard.SUMMARY, **rows}
    return {**rows, FUZZ: "workloads grown towards what has not been crashed yet (for --time)"}


def _recorders() -> _Rows:
    return {
        name: recorder.summary + (f" ({recorder.caveat})" if recorder.caveat else "")
        for name, recorder in RECORDERS.items()
    }


def _mutants() -> _Rows:
    return {name: f"{each.kind}: {each.summary}" for name, each in load_catalogue().items()}


def _benchmarks() -> _Rows:
    return {name: suite.summary for name, suite in bench_suites.SUITES.items()}


def _benchmark_workloads() -> _Rows:
    return {name: " ".join(suite.workloads) for name, suite in bench_suites.SUITES.items()}


def _targets() -> _Rows:
    known = catalogue.load(suites=bench_suites.SUITES)
    return {name: target.summary for name, target in known.items()}


def _crash_targets() -> _Rows:
    rows = {CTFS: "ctFS in process, in both modes; the default", kmod.ROW.name: kmod.ROW.summary}
    for name, target in catalogue.load().items():
        if name not in OWN and not target.uncrashable:
            rows[name] = f"{target.guarantee}: {target.summary}"
    return rows


_SECTIONS: dict[str, tuple[str, Callable[[], _Rows]]] = {
    "workloads": ("crash --workload", _workloads),
    "suites": ("crash --suite", _suites),
    "recorders": ("crash --recorder", _recorders),
    "mutants": ("crash --mutant", _mutants),
    "crash-targets": ("crash --target", _crash_targets),
    "benchmarks": ("bench --suite", _benchmarks),
    "benchmark-workloads": ("bench --workload", _benchmark_workloads),
    "targets": ("bench --compare", _targets),
}


@click.command("list", short_help="Show workloads, suites, targets, recorders and mutants.")
@click.argument("section", type=Name("section", _SECTIONS), required=False, metavar="[SECTION]")
def command(section: str | None) -> None:
    """Show the workloads, suites, recorders, mutants, benchmarks and targets, or one of those.

    \b
    Example:
      ctfs-harness list mutants
    """
    blocks = []
    for name in [section] if section else _SECTIONS:
        usage, make_rows = _SECTIONS[name]
        rows = make_rows()
        width = max(map(len, rows), default=0)
        lines = [f"  {key:<{width}}  {summary}".rstrip() for key, summary in rows.items()]
        blocks.append("\n".join([f"{name.capitalize().replace('-', ' ')} ({usage})", *lines]))
    show("\n\n".join(blocks))
