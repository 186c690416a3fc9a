"""The TCG plugin that records a guest."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ctfs_harness import native


def plugin(qemu: Sequence[str], variables: Mapping[str, str]) -> Path:
    """The plugin, for the QEMU that these words start."""
    return native.library("crashgen-qemu")
