"""Finds a mutant by its name and plants it, be it a patch of the catalogue or a generated one."""

import msgspec

from ctfs_harness.errors import InputError
from ctfs_harness.mutants.generated.making import generate, is_generated, pick
from ctfs_harness.mutants.patches import PatchError, apply_patch
from ctfs_harness.names import resolve_name
from ctfs_harness.schema.crash import Edits
from ctfs_harness.schema.mutants import Mutant
from ctfs_harness.sources import Tree, read_ref_impl, source_root
from ctfs_harness.targets.ctfs.edits import edits_of
from ctfs_harness.textfile import parse_toml, read_text

_MAX_BYTES = 4 << 20


def load_catalogue() -> dict[str, Mutant]:
    path = source_root() / "mutants" / "catalogue.toml"
    catalogue = {}
    for name, table in parse_toml(read_text(path, _MAX_BYTES), path).items():
        try:
            catalogue[name] = msgspec.convert({**table, "name": name}, Mutant)
        except (msgspec.ValidationError, TypeError) as error:
            raise InputError(f"{path}: [{name}]: {error}") from error
    return catalogue


def find_mutant(name: str, ref_impl: Tree | None = None) -> Mutant:
    if is_generated(name):
        return pick(generate(ref_impl or read_ref_impl()), name).mutant
    catalogue = load_catalogue()
    return catalogue[resolve_name("mutant", name, catalogue)]


def out_of_reach(ref_impl: Tree, mutant: Mutant) -> Edits:
    """The files in which a campaign would not test this mutant's change."""
    if mutant.needs is None:
        return Edits()
    return Edits(not_tested=edits_of(mutate(ref_impl, mutant), ref_impl).not_tested)


def mutate(ref_impl: Tree, mutant: Mutant) -> Tree:
    if mutant.site:
        return pick(generate(ref_impl), mutant.name).planted_in(ref_impl)
    name = f"mutants/{mutant.name}.patch"
    try:
        patch = (source_root() / name).read_bytes()
    except OSError as error:
        raise PatchError(f"{name}: {error.strerror}") from error
    return apply_patch(ref_impl, patch, name)
