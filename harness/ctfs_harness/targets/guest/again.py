"""A guest's target as a result has it, so that `replay` needs no targets file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.schema.crash import TargetInfo
from ctfs_harness.targets import catalogue
from ctfs_harness.targets.model import UNITS, Target


def table_of(target: Target) -> dict[str, Any]:
    """As JSON would give it back, so that a result equals itself when it is read."""
    return dict(_listed(msgspec.to_builtins(target, enc_hook=os.fspath)))


def target_of(info: TargetInfo, files: Sequence[Path] = ()) -> Target:
    """With `files`, the target of its name there."""
    if files:
        if not (target := catalogue.load(files).get(info.name)):
            raise InputError(f"--targets has no [{info.name}], which is this result's target")
        if target.unavailable:
            raise CannotRunError(f"{target.name} cannot run: {target.unavailable}")
        return target
    try:
        target = msgspec.convert(info.table, Target, dec_hook=lambda shape, text: shape(text))
    except msgspec.ValidationError as error:
        raise InputError(f"the result is damaged, in its target's table: {error}") from error
    if target.unit not in UNITS or len(target.paths) != len(target.path_names):
        raise InputError("the result is damaged, in its target's table")
    named = {path: f"paths.{n}" for path, n in zip(target.paths, target.path_names, strict=True)}
    for path in (*target.paths, *target.own_modules):
        if not os.access(path, os.R_OK):
            raise CannotRunError(
                f"{path}, the {named.get(path, 'module')} of {info.name}, is gone or cannot be "
                "read. Put it back, or say where it is now with --targets FILE"
            )
    return target


def kernel_of(info: TargetInfo) -> str | Path | None:
    choice = info.kernel_choice
    if not choice or not choice.startswith("/"):
        return choice
    if not Path(choice).is_file():
        raise CannotRunError(f"the kernel {choice} is gone. Say where it is now with --kernel")
    return Path(choice)


def changes(then: TargetInfo, now: TargetInfo) -> list[str]:
    """What of the target is no longer as it was when it was crashed."""
    names = sorted({*then.files, *now.files})
    found = [f"paths.{name}" for name in names if then.files.get(name) != now.files.get(name)]
    if then.kernel != now.kernel:
        return [*found, f"the kernel ({then.kernel}, and now {now.kernel})"]
    return found + (["the table or the kernel's image"] if then.setup != now.setup else [])


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(each) for key, each in value.items()}
    return [_listed(each) for each in value] if isinstance(value, list | tuple) else value
