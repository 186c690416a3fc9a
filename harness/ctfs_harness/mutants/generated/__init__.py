"""Bugs that are made mechanically from a copy of ref-impl/, and the search for those that survive.

`calls` learns what each function does to the image, `operators` turns that into small changes, and
`making` names them. `reach` finds the runs that can tell of a change, and `runner` tries it on
those. `reasons` says why some are not caught.
"""
