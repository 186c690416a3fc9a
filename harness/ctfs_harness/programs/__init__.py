"""A user's own program as the target of `crash`: its pool, its recording and its checker."""
