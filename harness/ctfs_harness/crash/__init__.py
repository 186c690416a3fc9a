"""Crash campaigns: what to run, running it on crashgen's workers, and the results."""
