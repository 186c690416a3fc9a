"""Crash campaigns on any target: what to run, running it on workers, and the results."""
