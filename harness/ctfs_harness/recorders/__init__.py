"""Records what any program does to a pool. docs/recorders.md says what each recorder sees."""

from ctfs_harness.recorders.table import MARKER_HEADER, RECORDERS, prepare, record

__all__ = ["MARKER_HEADER", "RECORDERS", "prepare", "record"]
