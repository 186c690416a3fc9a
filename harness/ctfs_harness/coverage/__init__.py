"""Which lines and branches of ctFS ran inside a crashed call or a recovery.

`marks` plans where a C file gets its marks, and `instrument` puts them in before the recorded
build. The worker reports those that were set. `listing` says which line each stands for, and
`changes` which of them must be set before an edit counts as tested.
"""
