"""Records what any program does to a pool. docs/recorders.md says what each recorder sees."""

from ctfs_harness.recorders.table import RECORDERS, prepare, record

__all__ = ["RECORDERS", "prepare", "record"]
