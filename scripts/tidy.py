"""Runs clang-tidy on C and C++ files, with the commands of a CMake build.

Two things take clang-tidy's time: parsing the standard headers again for each C++ file, and the
path analyser, which spends its whole budget on most functions that loop. So the quick run reads the
C++ files of a target together, as the build does, and gives the analyser a small budget. --deep
reads each file alone, in every way that it is compiled, with the analyser's own budget. Both run
the same checks.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# The commands are GCC's.
FLAGS = "-Wno-unknown-warning-option -Wno-ignored-optimization-argument -fno-caret-diagnostics"
# Steps for each function. The analyser's own budget is 225,000.
SMALL_BUDGET = "-Xclang -analyzer-config -Xclang max-nodes=10000"


@dataclass(frozen=True)
class Unit:
    """What one process reads: these files, with the compile command of `compiled`."""

    files: tuple[Path, ...]
    compiled: dict[str, str]


def units(build: Path, wanted: set[Path], deep: bool) -> Iterator[Unit]:
    seen: set[Path] = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        files = [Path(entry["file"])]
        if files[0].parent.name == "Unity":
            files = [*map(Path, re.findall(r'#include "(.*)"', files[0].read_text()))]
        files = [file for file in map(Path.resolve, files) if file in wanted]
        if deep:
            yield from (Unit((file,), entry) for file in files)
        elif not seen.issuperset(files):
            yield Unit(tuple(files), entry)
        seen.update(files)
    if missing := sorted(map(str, wanted - seen)):
        sys.exit(f"No target in {build} compiles {', '.join(missing)}")


def tidy(unit: Unit, deep: bool) -> bool:
    """Prints what clang-tidy finds, and returns whether it was content."""
    with tempfile.TemporaryDirectory() as scratch:
        argv = ["clang-tidy", "--quiet", "-p", scratch]
        main = unit.files[0]
        if len(unit.files) > 1:
            config = subprocess.check_output(["clang-tidy", "--dump-config", main, "--"], text=True)
            argv.append(f"--config={config}")
            # The analyser enters included files only from a file with this in its name.
            main = Path(scratch, "UnifiedSource.cpp")
            main.write_text("".join(f'#include "{file}" // NOLINT\n' for file in unit.files))
        command = f"{unit.compiled['command']} {FLAGS} {'' if deep else SMALL_BUDGET}"
        entry = {**unit.compiled, "file": str(main)}
        entry["command"] = command.replace(unit.compiled["file"], str(main))
        Path(scratch, "compile_commands.json").write_text(json.dumps([entry]))
        done = subprocess.run([*argv, main], capture_output=True, text=True, timeout=1800)
    print(done.stdout + done.stderr, end="", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--build", type=Path, default="build/plain")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--deep", action="store_true")
    args = parser.parse_args()

    wanted = {file.resolve() for file in args.files}
    # The largest go first, so that no core waits for one at the end.
    work = sorted(units(args.build, wanted, args.deep), key=lambda unit: -len(unit.files))
    with ThreadPoolExecutor(args.jobs) as pool:
        content = list(pool.map(lambda unit: tidy(unit, args.deep), work))
    return 0 if all(content) else 1


if __name__ == "__main__":
    sys.exit(main())
