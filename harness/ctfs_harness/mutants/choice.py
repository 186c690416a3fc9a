"""Which mutants a run of `mutants` takes."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctfs_harness import sources
from ctfs_harness.errors import InputError
from ctfs_harness.mutants.catalogue import find_mutant, load_catalogue
from ctfs_harness.mutants.generated.making import Generated, generate, is_generated, pick
from ctfs_harness.mutants.generated.reasons import explained, load_reasons, shipped_file
from ctfs_harness.schema.mutants import Mutant
from ctfs_harness.schema.text import listed
from ctfs_harness.sources import Tree


@dataclass(frozen=True)
class Choice:
    """`gaps` are reasons why a run of them can be no pass."""

    patches: tuple[Mutant, ...]
    generated: tuple[Generated, ...]
    gaps: tuple[str, ...] = ()

    @property
    def mutants(self) -> list[Mutant]:
        return [*self.patches, *(each.mutant for each in self.generated)]

    def without_known_gaps(self) -> "Choice":
        return replace(
            self, generated=tuple(g for g in self.generated if not g.mutant.is_known_gap)
        )

    def share(self, sample: float | None, seed: int, shard: tuple[int, int]) -> "Choice":
        """A seeded sample, and of that every Nth from the Ith."""
        names = [each.name for each in self.mutants]
        size = math.ceil(round((sample or 1) * len(names), 6))
        places = sorted(random.Random(seed).sample(range(len(names)), size))
        kept = {names[place] for place in places[shard[0] - 1 :: shard[1]]}
        return Choice(
            tuple(each for each in self.patches if each.name in kept),
            tuple(each for each in self.generated if each.mutant.name in kept),
            self.gaps,
        )


def choose(
    ref_impl: Tree, names: Sequence[str], *, generated: bool, reasons: Path | None
) -> Choice:
    """Those that are named, or else all patches or all generated ones."""
    patches = tuple(dict.fromkeys(find_mutant(name) for name in names if not is_generated(name)))
    if generated and patches:
        raise InputError(f"{patches[0].name} is a patch, so it does not go with --generated")
    if not generated and not any(map(is_generated, names)):
        if reasons:
            raise InputError("--reasons goes with generated mutants")
        return Choice(patches or tuple(load_catalogue().values()), ())

    made = generate(ref_impl)
    path = reasons or shipped_file()
    known = load_reasons(path)
    # The shipped reasons are of the shipped code. In a copy, some have nothing left to explain.
    is_ours = reasons or ref_impl == sources.read_ref_impl()
    stale = [name for name in known if name not in made] if is_ours else []
    gaps = (f"{path.name} explains what is no mutant: {listed(stale)}",) if stale else ()
    made = explained(made, known)
    chosen = dict.fromkeys(pick(made, name) for name in names if is_generated(name))
    return Choice(patches, tuple(chosen or made.values()), gaps)
