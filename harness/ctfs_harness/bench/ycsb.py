"""YCSB on LevelDB, as in the ctFS paper's Figure 7."""

from dataclasses import replace
from pathlib import Path

from ctfs_harness import native
from ctfs_harness.bench import driver, ycsb_trace
from ctfs_harness.bench.model import Footprint, Sample, Suite, Tools, Trial, Workload
from ctfs_harness.errors import BuildError, CannotRunError

HEADER, ADVICE = "leveldb/c.h", "on Debian: apt-get install libleveldb-dev"

_DRIVER = "ctfs-ycsb"
_RECORD = 1000
_BYTES_PER_RECORD = 4096  # of --size; compaction holds old tables beside new ones
_MIN_RECORDS = 100

_SUMMARIES = {
    "load-a": "insert every record",
    "run-a": "half reads, half updates; zipfian",
    "run-b": "95% reads, 5% updates; zipfian",
    "run-c": "reads only; zipfian",
    "run-d": "95% reads of the latest records, 5% inserts",
    "load-e": "insert every record, for the scans",
    "run-e": "95% scans of up to 100 records, 5% inserts; zipfian",
    "run-f": "half reads, half read-modify-writes; zipfian",
}


def _records(size: int) -> int:
    return max(size // _BYTES_PER_RECORD, _MIN_RECORDS)


def _footprint(size: int) -> Footprint:
    return Footprint(storage=size + size // 4 + (64 << 20), memory=size // 16 + (96 << 20))


def driver_tools() -> Tools:
    """It is an input, since its failure to build may only mean that LevelDB is absent."""
    try:
        return {_DRIVER: native.program(_DRIVER)}
    except BuildError as error:
        if HEADER not in str(error):
            raise
        raise CannotRunError(f"LevelDB is missing; {ADVICE}") from None


def _workload(name: str) -> Workload:
    phase, letter = name.split("-")

    def inputs(size: int) -> Tools:
        traces = {"load": ycsb_trace.trace("e" if letter == "e" else "a", "load", _records(size))}
        if phase == "run":
            traces["run"] = ycsb_trace.trace(letter, "run", _records(size))
        return {**driver_tools(), **traces}

    def measure(trial: Trial) -> Sample:
        traces = [str(trial.tools[each]) for each in ("load", "run") if each in trial.tools]
        sync = "each" if trial.settings.sync_each else "end"
        arguments = [trial.place.path, str(trial.seed), sync, *traces]
        timeout = 300 + _records(trial.settings.size) / 10
        taken = driver.sample(trial, _DRIVER, arguments, timeout, 0 if name == "run-e" else _RECORD)
        trace = {"ycsb": ycsb_trace.VERSION, "trace": ycsb_trace.digest(Path(traces[-1]))}
        return replace(taken, versions={**taken.versions, **trace})

    return Workload(_SUMMARIES[name], _footprint, measure, (), inputs=inputs)


SUITE = Suite(
    name="ycsb",
    summary="Load A, Run A to F and Load E, on LevelDB",
    workloads={name: _workload(name) for name in _SUMMARIES},
)
