"""Runs clang-tidy on the kernel module's sources, against the headers of the guest's kernel."""

import subprocess
import sys
from pathlib import Path

from ctfs_harness.lab import guest, kbuild

SOURCES = Path(__file__).resolve().parents[1] / "ref-impl" / "kmod"

# The paravirt macros behind each read of a page table assign registers to themselves.
KERNEL_IDIOM = "clang-analyzer-core.uninitialized.Assign"


def flags(build: Path) -> list[str]:
    """What Kbuild passes that matters to a parser. The rest of its flags are GCC's own."""
    (common,) = build.parent.glob("*-common")
    folders = [
        root / part / tail
        for tail in ("", "uapi")
        for root, part in (
            (common, "arch/x86/include"),
            (build, "arch/x86/include/generated"),
            (common, "include"),
            (build, "include" if not tail else "include/generated"),
        )
    ]
    first = [common / "include/linux" / name for name in ("kconfig.h", "compiler_types.h")]
    return [
        *("-std=gnu11", "-nostdinc", "-D__KERNEL__", "-DMODULE", "-DCC_USING_FENTRY"),
        *('-DKBUILD_MODNAME="ctk"', '-DKBUILD_BASENAME="ctk"'),
        f"-I{SOURCES}",
        *(f"-isystem{folder}" for folder in folders),
        *(f"-include{header}" for header in first),
    ]


def main() -> int:
    units = [path for path in SOURCES.glob("*.c") if not path.name.endswith(".mod.c")]
    kernel = guest.prepare([], "tcg", "6.1").kernel
    build = kbuild.packaged_headers(kernel).build
    argv = ["clang-tidy", "--quiet", f"--checks=-{KERNEL_IDIOM}", *map(str, sorted(units))]
    argv += ["--", *flags(build)]
    return subprocess.run(argv, timeout=1800, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
