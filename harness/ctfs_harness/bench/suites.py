"""What can be run."""

from ctfs_harness.bench import micro

SUITES = {suite.name: suite for suite in (micro.SUITE,)}

# Names that the command line reserves, and that this version cannot run.
RESERVED = ("pswap", "fio", "filebench", "ycsb", "fxmark", "apps")
