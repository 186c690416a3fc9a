"""Crash workloads: their language, the built-in ones, and the generated suites."""

from .library import builtin_names, load, load_file
from .model import Call, Workload, WorkloadError
from .parser import parse
from .suites import SUITES, Suite
from .text import describe, user_text, worker_text

__all__ = [
    "SUITES",
    "Call",
    "Suite",
    "Workload",
    "WorkloadError",
    "builtin_names",
    "describe",
    "load",
    "load_file",
    "parse",
    "user_text",
    "worker_text",
]
