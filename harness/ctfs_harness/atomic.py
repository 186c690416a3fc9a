"""Replacing a file in one step."""

import os
from pathlib import Path

from ctfs_harness.errors import CannotRunError


def write_atomically(path: Path, content: bytes) -> None:
    """After any crash, `path` holds all of its old content or all of the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise CannotRunError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)
