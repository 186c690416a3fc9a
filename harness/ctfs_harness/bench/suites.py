"""What can be run."""

from ctfs_harness.bench import micro, pswap

SUITES = {suite.name: suite for suite in (micro.SUITE, pswap.SUITE)}

# Names that the command line reserves, and that this version cannot run.
RESERVED = ("fio", "filebench", "ycsb", "fxmark", "apps")
