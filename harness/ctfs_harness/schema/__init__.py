"""Every kind of result.json, as frozen dataclasses. docs/results.md explains the fields.

A result is built, written, read back and drawn through these same classes, so a field is declared
once. A field that is added after a release needs a default, or older results would not open.
This package imports nothing else of the harness, and is all that `reports` may import of it.
"""
