"""Planted bugs, which show that the crash search can fail, and controls, which must pass."""
