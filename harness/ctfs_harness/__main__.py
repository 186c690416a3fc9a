"""`python -m ctfs_harness`."""

from ctfs_harness.cli import main

main()
