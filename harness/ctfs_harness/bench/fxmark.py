"""FxMark's patterns, as the Trio and Simurgh papers use them, by thread count."""

from collections.abc import Sequence
from dataclasses import replace

from ctfs_harness.bench import driver
from ctfs_harness.bench.model import Footprint, Sample, Suite, Trial, Workload
from ctfs_harness.schema.text import count

_DRIVER = "ctfs-fxmark"
_BLOCK = 4096
_BYTES_PER_FILE = 8192  # or for each block, in the patterns of data
_MAX_FILES = 100_000_000

_METADATA = {
    "mwcl": "create empty files in a private directory",
    "mwcm": "create empty files in a shared directory",
    "mwul": "unlink empty files in a private directory",
    "mwum": "unlink empty files in a shared directory",
    "mwrl": "rename a private file in a private directory",
    "mwrm": "move private files to a shared directory",
    "mrpl": "open a private file, five directories deep",
    "mrpm": "open a random file, five directories deep",
    "mrph": "open the same file, five directories deep",
    "mrdl": "list a private directory; a call is one entry",
    "mrdm": "list a shared directory; a call is one entry",
    "dwtl": "shorten a private file by 4 KiB",
    "stat": "stat random files in a shared directory",
}
_DATA = {
    "drbl": "read a block of a private file",
    "drbm": "read a private block of a shared file",
    "drbh": "read the same block of a shared file",
    "dwol": "overwrite a block of a private file",
    "dwom": "overwrite a private block of a shared file",
    "dwsl": "overwrite a block of a private file, and fsync",
    "dwal": "append a block to a private file",
}
_PATTERNS = {**_METADATA, **_DATA}
_FIXED_FILES = ("mwrl", "mrpl", "mrpm", "mrph", "dwtl", *_DATA)  # --size sets only their calls


def _footprint(size: int) -> Footprint:
    # ext4 makes an inode for each 16 KiB. The kernel caches about 1.5 KiB for each file.
    return Footprint(storage=5 * size // 2 + (48 << 20), memory=size // 4 + (32 << 20))


def _workload(pattern: str, threads: int) -> Workload:
    moves_data = pattern in _DATA

    def count_files(size: int) -> int:
        return max(min(size // _BYTES_PER_FILE, _MAX_FILES), threads)

    def measure(trial: Trial) -> Sample:
        files = count_files(trial.settings.size)
        arguments = [pattern, str(threads), str(files), trial.place.path, str(trial.seed)]
        timeout, call_size = 300 + files / 10, _BLOCK * moves_data
        taken = driver.sample(trial, _DRIVER, arguments, timeout, call_size, only_timed=True)
        return replace(taken, data_calls=taken.calls) if moves_data else taken

    summary = f"{_PATTERNS[pattern]} ({count(threads, 'thread')})"
    files = None if pattern in _FIXED_FILES else count_files
    return Workload(
        summary,
        _footprint,
        measure,
        (_DRIVER,),
        threads=threads,
        files=files,
        moves_data=moves_data,
    )


def suite(threads: Sequence[int]) -> Suite:
    workloads = {f"{name}-{n}": _workload(name, n) for name in _PATTERNS for n in threads}
    return Suite(
        "fxmark", "names, reads and writes, private and shared, by thread count", workloads
    )
