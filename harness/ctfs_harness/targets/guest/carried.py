"""The user's part of a target, read once as a campaign starts.

So a module that is rebuilt meanwhile changes nothing, and a Dask worker needs none of the files.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ctfs_harness import sources
from ctfs_harness.atomic import write_atomically
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import guest
from ctfs_harness.lab.initramfs import Initramfs
from ctfs_harness.lab.kernel import read_module
from ctfs_harness.lab.programs import Program
from ctfs_harness.targets.files import files_of
from ctfs_harness.targets.model import Target


@dataclass(frozen=True)
class Carried:
    files: Initramfs = field(default_factory=Initramfs)
    modules: Mapping[str, bytes] = field(default_factory=dict)
    """By path, in the order in which they are loaded."""
    digests: Mapping[str, str] = field(default_factory=dict)
    """Of each of the target's `paths`, by name."""

    def on_this_machine(self, top: Path, spare: Path) -> Path:
        """`top`, if it is here as it was read. Or else a copy, made below `spare`."""
        inside = {Path(path): data for path, data in self.files.files().items()}
        inside = {path: data for path, data in inside.items() if path.is_relative_to(top)}
        with suppress(OSError):
            if all(path.read_bytes() == data for path, data in inside.items()):
                return top
        for path, data in inside.items():
            if not (copy := spare / path.relative_to("/")).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(copy, data)
            copy.chmod(0o755)
        return spare / top.relative_to("/")


def carry(target: Target) -> Carried:
    try:
        return _carry(target)
    except OSError as error:
        raise CannotRunError(f"{target.name}: {error.filename}: {error.strerror}") from error
    except CannotRunError as error:
        raise CannotRunError(f"{target.name}: {error}") from error


def _carry(target: Target) -> Carried:
    files = Initramfs()
    for folder in filter(Path.is_dir, target.paths):
        files.add_folder(str(folder))
    for path in files_of(target):
        if path not in target.own_modules:
            files.mirror(path)
    for path in guest.programs_in(target.guest_commands):
        files.add_program(path.name, Program(path))
    modules = {str(path): read_module(path) for path in target.own_modules}

    read = {Path(path): data for path, data in {**files.files(), **modules}.items()}
    named = dict(zip(target.path_names, target.paths, strict=True))
    named.update({path.name: path for path in target.own_modules if path not in target.paths})
    digests = {
        name: sources.tree_digest(
            {str(p.relative_to(top)): data for p, data in read.items() if p.is_relative_to(top)}
        )
        for name, top in named.items()
    }
    return Carried(files, modules, digests)
