"""The one catalogue of file systems, for crash tests and benchmarks alike.

`model` says what a target is, `tables` reads the TOML that describes one, and `catalogue` joins
ctFS's own targets, those in targets.toml and the user's.
"""
