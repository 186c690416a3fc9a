"""The files that `replay` saves."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctfs_harness.errors import InputError
from ctfs_harness.programs.image_list import PARTS
from ctfs_harness.terminal import show


@contextmanager
def saving(image: Path | None, of_program: bool) -> Iterator[dict[str, object]]:
    """The keys that make a job save its image. It is kept even if the checker then goes wrong."""
    if not image:
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix=".ctfs-harness-", dir=image.parent) as folder:
        saved = Path(folder, "image").absolute()
        keys = {"saved_as": str(image.parent.resolve() / image.name)} if of_program else {}
        try:
            yield {"save_image": str(saved), **keys}
        finally:
            if saved.exists():
                _move_image(saved / "image" if of_program else saved, image)


def _move_image(saved: Path, image: Path) -> None:
    parts, their_place = Path(f"{saved}{PARTS}"), Path(f"{image}{PARTS}")
    if not saved.exists():
        show(f"At this crash the image did not exist yet, so nothing is saved as {image}")
        return
    if parts.exists() and os.path.lexists(their_place):
        raise InputError(f"{their_place} exists, and the poolset's parts would go there")
    if parts.exists():
        parts.rename(their_place)
    if saved.is_dir():
        image.unlink(missing_ok=True)
    saved.replace(image)
    show(f"Saved the crash image, before recovery, as {image}")


def check_destination(path: Path, force: bool) -> None:
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist, or cannot be written to")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    if path.exists() and path.stat().st_size and not force:
        raise InputError(f"{path} exists; add --force to replace it")
