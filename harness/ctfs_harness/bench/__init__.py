"""Benchmarks: targets and suites as tables, run interleaved in one lab."""
