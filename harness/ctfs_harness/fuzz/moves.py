"""The ways in which the fuzzer changes a draft. A move that does not apply changes nothing."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from ctfs_harness.fuzz.author import Author, log_uniform, recent
from ctfs_harness.fuzz.draft import Draft, Line
from ctfs_harness.fuzz.scene import AMOUNTS, PATHS, Scene, is_new_name
from ctfs_harness.workloads.arguments import MIB, show_size
from ctfs_harness.workloads.calls import CALLS, CUTS
from ctfs_harness.workloads.sizing import MAX_IMAGE, MIN_IMAGE, PAGE

MOST_CRASHED_LINES = 6
MOST_NAMES = 9000

Move = Callable[[random.Random, Draft, Draft], Draft]
"""Of a draft, and of another from which it may borrow."""


@dataclass(frozen=True)
class Moves:
    fresh: Callable[[random.Random], Draft]
    """Makes a draft that descends from none."""
    changes: tuple[tuple[int, Move], ...]
    """With their weights."""


def _any_calls(rng: random.Random) -> Draft:
    if rng.random() < 0.06:
        first = Author(rng, Scene()).any_call(raw=True, in_setup=True)
    else:
        first = Line("mkdir", ("/d",))
    as_user = not first.signature.raw and rng.random() < 0.15
    draft = Draft((Line("user"), first) if as_user else (first,))
    for move in [_add_to_setup] * rng.randint(0, 3) + [_add_last] * rng.randint(1, 3):
        draft = move(rng, draft, draft)
    return draft


def changed(rng: random.Random, draft: Draft, other: Draft, moves: Moves) -> Draft:
    weights, changes = zip(*moves.changes, strict=True)
    for move in rng.choices(changes, weights, k=rng.choice((1, 1, 2, 2, 3))):
        draft = move(rng, draft, other)
    return _crash_last(draft, MOST_CRASHED_LINES)


def _crash_last(draft: Draft, most: int) -> Draft:
    """Earlier lines go to the set-up, where they cost no search."""
    cut = max(len(draft.calls) - most, 0)
    early = tuple(replace(line, thread=0) for line in draft.calls[:cut])
    return replace(draft, setup=draft.setup + early, calls=draft.calls[cut:])


def _insert(rng: random.Random, draft: Draft, at: int, *, in_setup: bool) -> Draft:
    author = Author(rng, Scene(draft.lines[:at]))
    line = author.any_call(raw=draft.raw, in_setup=in_setup)
    if in_setup:
        return replace(draft, setup=(*draft.setup[:at], *author.needs, line, *draft.setup[at:]))
    at -= len(draft.setup)
    calls = (*draft.calls[:at], line, *draft.calls[at:])
    return replace(draft, setup=(*draft.setup, *author.needs), calls=calls)


def _add_last(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    return _insert(rng, draft, len(draft.lines), in_setup=False)


def _add(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    return _insert(rng, draft, rng.randint(len(draft.setup), len(draft.lines)), in_setup=False)


def _add_to_setup(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    end = len(draft.setup)
    at = rng.choice((end, end, rng.randint(_start(draft), end)))
    return _insert(rng, draft, at, in_setup=True)


def _go_on(rng: random.Random, draft: Draft, other: Draft) -> Draft:
    """Crashes a new call, in the state that all the others leave."""
    return _add_last(rng, _crash_last(draft, 0), other)


def _crash_more(_rng: random.Random, draft: Draft, _: Draft) -> Draft:
    return replace(draft, setup=draft.setup[:-1], calls=draft.setup[-1:] + draft.calls)


def _pick(rng: random.Random, draft: Draft) -> int:
    """The number of a line, and more often of one that is crashed."""
    first = len(draft.setup) if draft.calls and rng.random() < 0.5 else 0
    return rng.randrange(first, len(draft.lines))


def _drop(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    return draft.with_line(_pick(rng, draft)) if len(draft.lines) > 1 else draft


def _redraw(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    at = _pick(rng, draft)
    line, author = draft.lines[at], Author(rng, Scene(draft.lines[:at]))
    if not (parameters := line.signature.parameters):
        return draft
    line = author.redrawn(line, rng.randrange(len(parameters)))
    return draft.with_line(at, *author.needs, line)


def _nudge(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    """Moves an amount a little, or to the next level."""
    at = _pick(rng, draft)
    line = draft.lines[at]
    words = list(line.words)
    for index, (parameter, word) in enumerate(line.arguments()):
        if parameter.kind_name in AMOUNTS and word.rstrip("kMG").isdecimal() and rng.random() < 0.6:
            try:
                old = int(parameter.kind.read(word))
            except ValueError:  # An earlier move took it too far.
                return draft
            step = rng.choice((-1, 1)) * rng.choice((1, 8, 64, PAGE))
            new = rng.choice((abs(old + step), abs(old + step), old * 2, old * 8, old // 2))
            words[index] = parameter.kind.show(new)
    return draft.with_line(at, replace(line, words=tuple(words)))


def _splice(rng: random.Random, draft: Draft, other: Draft) -> Draft:
    """Has the other's calls in the state that this one leaves, or after its set-up alone."""
    if draft.raw != other.raw:
        return draft
    before = _crash_last(draft, rng.choice((0, len(draft.calls)))).setup
    borrowed = tuple(line for line in other.setup if line not in before)
    return replace(draft, setup=before + borrowed, calls=other.calls)


def _how_many(rng: random.Random) -> int:
    """Often just past a power of two, where a word, a page or a table is full."""
    past = 2 ** rng.randint(5, MOST_NAMES.bit_length() - 1) + rng.randint(-3, 9)
    return rng.choice((past, log_uniform(rng, 16, MOST_NAMES)))


def _crowd(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    """Makes many files or names. If they come first, the draft's own get the later inodes."""
    if draft.raw:
        return draft
    first = _start(draft)
    at = rng.choice((first, first, rng.randint(first, len(draft.setup))))
    author = Author(rng, Scene(draft.setup[:at]))
    makers = [op for op in CALLS if _new_names(Line(op)) and not CALLS[op].setup_only]
    makers = [op for op in makers if CALLS[op].step != "rename"]
    line = author.call(rng.choice(("create", rng.choice(makers))))
    words = list(line.words)
    words[_new_names(line)[0]] = path = author.new_path("-{}")
    crowd = [replace(line, words=tuple(words), times=_how_many(rng))]
    if rng.random() < 0.12:  # Gaps among them, or no more than their traces.
        tenth = rng.random() < 0.7
        gone = path + "0" * tenth
        crowd.append(Line("unlink", (gone,), times=max(crowd[0].times // 10**tenth, 2)))
    setup = (*draft.setup[:at], *author.needs, *crowd, *draft.setup[at:])
    image = draft.image and min(draft.image + 2 * PAGE * crowd[0].times, MAX_IMAGE)
    return _crash_last(Draft(setup, draft.calls, image), rng.randint(1, 2))


def _new_names(line: Line) -> list[int]:
    parameters = line.signature.parameters
    return [i for i, p in enumerate(parameters) if p.kind_name in PATHS and is_new_name(line, p)]


def _repeat(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    """Repeats a line, or changes how often. Each time has its own name, or its own offset."""
    at = _pick(rng, draft)
    line = draft.lines[at]
    words = list(line.words)
    for index, (parameter, word) in enumerate(line.arguments()):
        if "{}" not in word and index in _new_names(line):
            words[index] = word[:200] + "-{}"
        elif parameter.kind_name == "offset" and rng.random() < 0.7:
            words[index] = rng.choice(("{}000", "{}0k", "{}00k", "{}M", "{}0M"))
    times = log_uniform(rng, 2, 600) if at < len(draft.setup) else rng.randint(2, 4)
    if line.times > 4:
        times = rng.choice((line.times + 1, line.times - 1, 2 * line.times, _how_many(rng)))
    return draft.with_line(at, replace(line, words=tuple(words), times=times, prefix=""))


def _resize(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    size = log_uniform(rng, MIN_IMAGE // PAGE, MAX_IMAGE // PAGE) * PAGE
    return replace(draft, image=rng.choice((0, size, size // MIB * MIB, size // MIB * MIB)))


def _fill(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    """Leaves the calls little space, or none."""
    if draft.raw:
        return draft
    leave = rng.choice((0, rng.randint(1, 12), log_uniform(rng, 1, 1024))) * PAGE
    setup = tuple(line for line in draft.setup if line.op != "fill")
    image = rng.choice((draft.image or MIN_IMAGE, MIN_IMAGE, rng.randint(2, 12) * MIB))
    return Draft((*setup, Line("fill", ("/filler", show_size(leave)))), draft.calls, image)


def _remount(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    """The way in which it is mounted changes what every later call runs."""
    if draft.raw:
        return draft
    setup, at = [line for line in draft.setup if line.op != "mount"], _start(draft)
    setup.insert(at, Author(rng, Scene()).call("mount"))
    return replace(draft, setup=tuple(setup))


def _start(draft: Draft) -> int:
    """The first place in the set-up that a line may take. `user` must come before it."""
    return int(any(line.op == "user" for line in draft.setup[:1]))


def _prefix(rng: random.Random, draft: Draft, other: Draft) -> Draft:
    """Cuts a call short. Another call should follow, to meet what it left."""
    at = _pick(rng, draft)
    line = draft.lines[at]
    if line.times > 1 or not line.signature.can_be_cut:
        return draft
    prefix = rng.choice([each for each in ("", *CUTS) if each != line.prefix])
    draft = draft.with_line(at, replace(line, prefix=prefix))
    if CUTS.get(prefix) == "setup":
        draft = _crash_last(draft, len(draft.lines) - at - 1)
    return _add_last(rng, draft, other) if at == len(draft.lines) - 1 else draft


def _race(rng: random.Random, draft: Draft, other: Draft) -> Draft:
    """Has a new call run beside the last."""
    draft = _add_last(rng, _crash_last(draft, 1), other)
    calls = (replace(line, thread=thread) for thread, line in enumerate(draft.calls, 1))
    return replace(draft, calls=tuple(calls))


def _add_change(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    """Adds a last call that stores. Most of the table only reads, or is another form of these."""
    author = Author(rng, Scene(draft.lines))
    line = author.call(rng.choice(_CHANGES))
    return replace(draft, setup=(*draft.setup, *author.needs), calls=(*draft.calls, line))


def _mostly_changes(rng: random.Random) -> Draft:
    draft, way = Draft((Line("mkdir", ("/d",)),)), rng.random()
    if way < 0.6:
        return _any_calls(rng) if way < 0.2 else _share(rng, draft, draft)
    for _ in range(rng.randint(2, 6)):
        draft = _add_change(rng, draft, draft)
    return _crash_last(draft, rng.randint(2, 4))


def _share(rng: random.Random, draft: Draft, _: Draft) -> Draft:
    """Opens one file twice, and changes its data and its size through both descriptors."""
    draft = _crash_last(draft, 0)
    scene = Scene(draft.lines)
    is_new = not scene.files or rng.random() < 0.5
    path = Author(rng, scene).new_path() if is_new else recent(rng, scene.files)
    opens = [Line("open", (fd, path, rng.choice(_SHARED_OPENS))) for fd in _SHARERS]
    draft = replace(draft, setup=(*draft.setup, *opens))
    for _turn in range(rng.randint(2, 5)):
        line = Author(rng, Scene(draft.lines)).call(rng.choice(_ON_A_DESCRIPTOR))
        line = replace(line, words=(rng.choice(_SHARERS), *line.words[1:]))
        draft = replace(draft, calls=(*draft.calls, line))
    return draft


_ON_A_DESCRIPTOR = ("fwrite", "pwrite", "ftruncate", "ffallocate")
_CHANGES = (
    *("create", "mkdir", "rmdir", "unlink", "link", "symlink", "rename", "chmod", "fsync"),
    *("append", "write", "truncate", "fallocate", *_ON_A_DESCRIPTOR),
)
_SHARERS = ("v", "w")
_SHARED_OPENS = ("rdwr,creat", "rdwr,creat", "rdwr,creat,append")

_ON_ANY_TARGET: tuple[tuple[int, Move], ...] = (
    (14, _go_on),
    (8, _add_last),
    (4, _add),
    (8, _add_to_setup),
    (3, _crash_more),
    (8, _drop),
    (12, _redraw),
    (10, _nudge),
    (5, _splice),
)
IN_PROCESS = Moves(
    _any_calls,
    (
        *_ON_ANY_TARGET,
        (12, _crowd),
        (4, _repeat),
        (3, _resize),
        (3, _fill),
        (5, _remount),
        (8, _prefix),
        (2, _race),
    ),
)
IN_A_GUEST = Moves(
    _mostly_changes,
    (*_ON_ANY_TARGET, (4, _crowd), (4, _repeat), (24, _add_change), (8, _share)),
)
