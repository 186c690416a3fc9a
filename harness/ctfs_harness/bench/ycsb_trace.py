"""Has the real YCSB core choose the operations, once, and keeps them as a trace.

A trace has a line for each operation: I (insert), U (update), R (read) or M (read, modify and
write) and a key, or S (scan), a key and a length.
"""

import hashlib
import os
import re
import tempfile
from collections import Counter
from pathlib import Path

from ctfs_harness import processes, progress, sources
from ctfs_harness.atomic import write_atomically
from ctfs_harness.bench import tools
from ctfs_harness.cache import cache_dir, locked
from ctfs_harness.errors import CannotRunError

VARIABLE = "CTFS_HARNESS_YCSB"
VERSION = "0.17.0"

# The core, and the two libraries that it loads, with the SHA-256 of each.
JARS = {
    f"site.ycsb:core:{VERSION}": "e1c64d09bfc642715428c2e53ec129b0a98a0e634ee32bf0ae77e5b4eebb3cda",
    "org.apache.htrace:htrace-core4:4.1.0-incubating": (
        "5d45b7904857c3e4ad36b3bcc57be2d2c5f308c69b5f6a58bd86aa7d48a25ef6"
    ),
    "org.hdrhistogram:HdrHistogram:2.1.4": (
        "8e68b9608ab107690350b904eab24087785f69218e5c6acd860d28116eded708"
    ),
}
_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
_OPERATION = re.compile(r"^(INSERT|UPDATE|READ|SCAN) usertable (user\d{1,20}) (?:(\d+) )?\[", re.M)
_TALLY = re.compile(r"^\[(INSERT|UPDATE|READ|SCAN)\], Operations, (\d+)", re.MULTILINE)


def convert(output: str, operations: int, modifies: bool = False) -> str:
    """From what BasicDB prints. With `modifies`, an update is the second half of a read's pair."""
    found = _OPERATION.findall(output)
    seen = Counter(kind for kind, _, _ in found)
    for kind, number in _TALLY.findall(output):
        if seen[kind] != int(number):
            raise CannotRunError(f"YCSB counted {number} {kind}s, but printed {seen[kind]}")
    lines: list[str] = []
    for kind, key, length in found:
        if modifies and kind == "UPDATE" and lines and lines[-1] == f"R {key}\n":
            lines[-1] = f"M {key}\n"
        else:
            lines.append(f"S {key} {length}\n" if kind == "SCAN" else f"{kind[0]} {key}\n")
    if len(lines) != operations:
        raise CannotRunError(f"YCSB printed {len(lines)} of {operations} operations")
    return "".join(lines)


def trace(workload: str, phase: str, records: int) -> Path:
    """YCSB cannot be seeded, so every target and every later run replays the cached trace."""
    properties = tools.shipped("ycsb", f"{workload}.properties")
    key = sources.tree_digest({"properties": properties.read_bytes()})
    folder = cache_dir("ycsb")
    path = folder / f"{phase}-{workload}-{records}-{key}.trace"
    with locked(folder):
        if not path.exists():
            output = _generate(properties, phase, records)
            modifies = "readmodifywriteproportion" in properties.read_text()
            write_atomically(path, convert(output, records, modifies).encode())
    return path


def digest(path: Path) -> str:
    """Tells whether two runs replayed the same operations."""
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def _generate(properties: Path, phase: str, records: int) -> str:
    # The driver makes the values, so YCSB need not print any.
    settings = (
        f"recordcount={records}",
        f"operationcount={records}",
        "fieldcount=1",
        "fieldlength=1",
    )
    argv: list[str | Path] = [
        *(tools.installed("java"), "-cp", os.pathsep.join(map(str, _jars())), "site.ycsb.Client"),
        *("-load" if phase == "load" else "-t", "-db", "site.ycsb.BasicDB", "-P", properties),
        *(word for setting in settings for word in ("-p", setting)),
    ]
    with progress.status(f"Generating YCSB's {phase} {properties.stem.upper()}"):
        done = processes.run(argv, timeout=600 + records / 1000)
    if done.returncode:
        raise CannotRunError(f"YCSB failed: {done.stderr.strip()[-500:]}")
    return done.stdout


def _jars() -> list[Path]:
    own = os.environ.get(VARIABLE)
    jars = []
    for artifact, pinned in JARS.items():
        jar = Path(own or cache_dir("ycsb"), "{1}-{2}.jar".format(*artifact.split(":")))
        if own and not jar.is_file():
            raise CannotRunError(f"{VARIABLE} names a folder that lacks {jar.name}")
        content = jar.read_bytes() if jar.exists() else _fetch(artifact, jar.name)
        if hashlib.sha256(content).hexdigest() != pinned:
            raise CannotRunError(f"{jar} is not the pinned {artifact}: its SHA-256 differs")
        if not jar.exists():
            write_atomically(jar, content)
        jars.append(jar)
    return jars


def _fetch(artifact: str, name: str) -> bytes:
    """With Maven, so that the user's mirrors and proxies apply."""
    with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as folder:
        argv = [str(tools.installed("mvn")), "--batch-mode", "--quiet", _COPY_GOAL]
        with progress.status(f"Fetching {name}"):
            options = [f"-Dartifact={artifact}", f"-DoutputDirectory={folder}"]
            done = processes.run([*argv, *options], timeout=1800)
        if done.returncode or not Path(folder, name).exists():
            said = (done.stdout.strip().splitlines() or [done.stderr.strip()])[0][:300]
            raise CannotRunError(f"Maven cannot fetch {artifact}: {said}; or set {VARIABLE}")
        return Path(folder, name).read_bytes()
