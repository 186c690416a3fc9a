"""Command lines for ctfs-run, which runs unmodified programs with an image at /ctfs."""

from pathlib import Path

from ctfs_harness import native

MOUNT_POINT = "/ctfs"


def prefix(
    image: Path | str,
    *,
    mode: str = "sync",
    keys: bool = True,
    prefault: bool = False,
    scratch: bool = False,
    backend: str | None = None,
) -> list[str]:
    """The words to put before a program's own."""
    return [
        str(native.program("ctfs-run")),
        *("--preload", str(native.library("ctfs-preload"))),
        *("--image", str(image)),
        *("--mode", mode),
        *("--keys", "on" if keys else "off"),
        *(["--prefault"] if prefault else []),
        *(["--scratch"] if scratch else []),
        *(["--backend", backend] if backend else []),
        "--",
    ]
