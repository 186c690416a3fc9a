"""Crash-consistency tests and benchmarks for persistent memory, with a reference ctFS."""

__version__ = "0.1.0"
