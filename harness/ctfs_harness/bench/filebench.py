"""The real filebench, on our own four personalities."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ctfs_harness.bench import driver, tools
from ctfs_harness.bench.model import (
    Footprint,
    Sample,
    Suite,
    TargetFailedError,
    TargetUnavailableError,
    Trial,
    Workload,
)
from ctfs_harness.schema.text import count

_SUMMARY = re.compile(r"^[\d.]+: IO Summary: +(\d+) ops,? +([\d.]+) ops/s", re.MULTILINE)
_LATENCY = re.compile(r"IO Summary: .* ([\d.]+)ms/op")
_ROUNDING_MS = 0.0005
_LEAST_BUSY = 0.1  # of one thread's time; a worker that lives is in its calls for most of it
_CAUGHT = re.compile(r"^Caught signal \d+", re.MULTILINE)  # by Simurgh, which then exits with 0
_VERSION = re.compile(r"Filebench Version (\S+)")
# A build that was not installed finds no plug-ins (cvars). Our workloads use none.
_TROUBLE = re.compile(
    r"^[\d.]+: (?!.*cvar)(.*(?:stopped early|[Ff]ail|[Ee]rror|NO VALID).*(?:\n[ \t].*)*)", re.M
)
_SHARED_MEMORY = "/tmp/filebench-shm-"
_MIN_FILES = 256


@dataclass(frozen=True)
class _Personality:
    summary: str
    bytes_per_file: int  # of --size
    deletes_a_second: int = 0  # more than any file system reaches

    def files(self, size: int, threads: int, seconds: int) -> int:
        """filebench skips a delete if another thread has the file open, but not the next create.

        So the files that exist grow from n to sqrt(n^2 + 2 * deletes * other threads), and the run
        stops once that is all of them. Four fifths exist at the start.
        """
        growth = 2 * self.deletes_a_second * seconds * (threads - 1)
        lasting = math.ceil(math.sqrt(growth / (1 - 0.8**2)))
        return max(size // self.bytes_per_file, _MIN_FILES, 16 * threads, lasting)


_PERSONALITIES = {
    "fileserver": _Personality(
        "create, write, append, read and delete files of 128 KiB", 256 << 10, 50_000
    ),
    "webserver": _Personality("read files of 16 KiB, and append to a log", 32 << 10),
    "webproxy": _Personality(
        "replace one file of 16 KiB for every five that are read", 32 << 10, 300_000
    ),
    "varmail": _Personality(
        "create, append, fsync, read and delete files of 16 KiB", 32 << 10, 300_000
    ),
}


def parse(output: str) -> Sample:
    """filebench exits with 0 also when it has given up, so only its words can tell."""
    summary, trouble = _SUMMARY.search(output), _TROUBLE.search(output)
    if summary and not trouble and int(summary[1]) and float(summary[2]):
        calls = int(summary[1])
        _require_worker(output, float(summary[2]))
        versions = {"filebench": found[1]} if (found := _VERSION.search(output)) else {}
        return Sample(calls, 0, round(calls / float(summary[2]) * 1e9), versions=versions)
    last = trouble[1] if trouble else (output.strip().splitlines() or ["nothing"])[-1]
    what = "did no valid run" if summary else "printed no IO Summary"
    raise TargetFailedError(f"filebench {what}; it said: {' '.join(last.split())[:300]}")


def _require_worker(output: str, calls_a_second: float) -> None:
    """filebench misses a worker that exits with 0, and spreads its calls over the whole run."""
    if caught := _CAUGHT.search(output):
        raise TargetFailedError(f"filebench's worker died; its library said: {caught[0]}")
    if latency := _LATENCY.search(output):
        busy = calls_a_second * (float(latency[1]) + _ROUNDING_MS) / 1000
        if busy < _LEAST_BUSY:
            raise TargetFailedError(
                f"filebench's worker ended early or was idle: its calls fill {busy:.1%} of the run"
            )


def _script(name: str, values: Mapping[str, object], seconds: int) -> str:
    settings = "".join(f"set ${key}={value}\n" for key, value in values.items())
    return f"{settings}{tools.shipped('filebench', f'{name}.f').read_text()}\nrun {seconds}\n"


def _workload(name: str, threads: int, seconds: int) -> Workload:
    personality = _PERSONALITIES[name]

    def files(size: int) -> int:
        return personality.files(size, threads, seconds)

    def footprint(size: int) -> Footprint:
        log = (64 << 20) * seconds * threads if name == "webserver" else 0
        data = 2 * files(size) * personality.bytes_per_file
        return Footprint(data + log + (48 << 20), (256 << 20) + (4 << 20) * threads)

    def measure(trial: Trial) -> Sample:
        top, lab = trial.place.path, trial.lab
        if not re.fullmatch(r"[\w/.:-]+", top, re.ASCII):
            raise TargetUnavailableError(f"filebench gives {top} to `rm -rf` unquoted; rename it")
        values = {"dir": top, "files": files(trial.settings.size), "threads": threads}
        # A second of a clock that counts instructions takes many of ours.
        script = _script(name, values, 1 if trial.settings.counts_instructions else seconds)
        timeout = 300 + seconds + files(trial.settings.size) / 10
        if lab.name != "host":  # A run that ends abruptly leaves 40 MiB, and a guest soon fills up.
            lab.check("sh", "-c", f"rm -f {_SHARED_MEMORY}*")
        with lab.folder(lab.temporary) as folder:
            lab.check("sh", "-c", 'printf %s "$1" >"$2"', "sh", script, f"{folder}/{name}.f")
            options = ["--contain", f"--remove-mapped={_SHARED_MEMORY}"]
            arguments = ["-f", f"{folder}/{name}.f"]
            ran = driver.program(trial, "filebench", arguments, timeout, {}, options)
        taken = replace(parse(ran.stdout + ran.stderr), passed=ran.whole.passed)
        driver.program(trial, "ctfs-tree", ["read", f"{top}/data"], timeout)
        return taken

    summary = f"{personality.summary} ({count(threads, 'thread')}, {seconds} s)"
    programs = ("filebench", "ctfs-tree")
    return Workload(
        summary, footprint, measure, programs, threads=threads, files=files, seconds=seconds
    )


def suite(threads: int, seconds: int) -> Suite:
    workloads = {name: _workload(name, threads, seconds) for name in _PERSONALITIES}
    return Suite("filebench", "fileserver, webserver, webproxy and varmail", workloads)
