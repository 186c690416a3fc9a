"""The suites that put each call of seq1 at another moment in the life of an image."""

from __future__ import annotations

import re

from .calls import CALLS
from .sequences import CORE, EVERY, WIDER, WIDEST, Choice, setup_for

# Each has more set-up, and then the crashed calls. Whoever goes on makes the same call again, and
# so builds on whatever was left of it.
_STORIES = (
    ("crash {call}\n", "{call}\ncreate /next\n"),
    ("", "die {call}\n{call}\nunmount\n"),
    ("", "die-last {call}\nsync\n"),
)
_MEMBERS = [
    (choice, story)
    for choice in CORE + WIDER + WIDEST
    if CALLS[choice.call.split()[0]].can_be_cut
    for story in _STORIES
]
_MOUNTINGS = ("module", "disk", "clflushopt,avx2", "clflush,sse2")

LATER_COUNT = len(EVERY)
LIFE_COUNT = len(_MEMBERS)
MOUNTS_COUNT = (len(EVERY) + LIFE_COUNT) * len(_MOUNTINGS)
# The members of `mounts` that make one of the calls of `life`, whole, under the module.
UNDER_THE_MODULE = range(0, len(CORE + WIDER + WIDEST) * len(_MOUNTINGS), len(_MOUNTINGS))


def later_text(index: int, _seed: int) -> str:
    """The clock has moved, so the call must also date what it changes."""
    choice = EVERY[index]
    return _text(choice, "tick\n", "{call}\n")


def life_text(index: int, _seed: int) -> str:
    choice, story = _MEMBERS[index]
    return _text(choice, *story)


def mounts_text(index: int, seed: int) -> str:
    """A member of seq1 or of life, on an image that was mounted in another way from the start."""
    member, mounting = divmod(index, len(_MOUNTINGS))
    if member < len(EVERY):
        text = _text(EVERY[member], "", "{call}\n")
    else:
        text = life_text(member - len(EVERY), seed)
    return re.sub(r"\A(image .*\n|user\n)*", rf"\g<0>mount {_MOUNTINGS[mounting]}\n", text)


def _text(choice: Choice, setup: str, calls: str) -> str:
    rest = f"{setup}---\n{calls}".replace("{call}", choice.call)
    return setup_for([choice]).removesuffix("---\n") + rest
