"""The one catalogue of file systems, for crash tests and benchmarks alike.

`model` says what a target is, `tables` reads the TOML that describes one, and `catalogue` joins
ctFS's own targets, those in targets.toml and the user's. `crashable` is what a crash campaign
needs of a target, and `ctfs` provides it for ctFS in process.
"""
