"""`ctfs-harness replay`."""

import os
import sys
from pathlib import Path

import click

from ctfs_harness import __version__, progress
from ctfs_harness.crash import storage
from ctfs_harness.crash.build import sources_digest
from ctfs_harness.crash.replay import dropped_site, find_failure, replay
from ctfs_harness.errors import CannotRunError, Exit, InputError
from ctfs_harness.reports.failure import bug_report
from ctfs_harness.results import write_atomically
from ctfs_harness.terminal import show

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("replay", short_help="Reproduce one failure, and explain it by source line.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("identifier", metavar="FAILURE-ID")
@click.option("--save-image", type=_FILE, help="Write the crash image, before recovery.")
@click.option("--save-workload", type=_FILE, help="Write the shrunk workload.")
@click.option("--force", is_flag=True, help="Let those two replace a file.")
def command(
    folder: Path, identifier: str, save_image: Path | None, save_workload: Path | None, force: bool
) -> None:
    """Reproduce one failure from its results folder, and explain it by source line.

    This builds and runs the copy of ctFS that the folder holds, so replay only results that you
    trust. It exits with 1 when the failure is reproduced.

    \b
    Example:
      ctfs-harness replay results/append 7f3a9c21 --save-image crash.img
    """
    result = storage.load(folder)
    failure = find_failure(result, identifier)
    ref_impl = storage.load_sources(folder)
    for path in filter(None, (save_image, save_workload)):
        _check_destination(path, force)
    if (sources_digest(ref_impl), __version__) != (
        result.campaign.sources,
        result.campaign.version,
    ):
        progress.note("This result was made by another ctfs-harness, or from other sources.")

    partial = save_image and save_image.with_name(f".ctfs-harness-{os.getpid()}.partial")
    try:
        again = replay(result, failure, ref_impl, partial)
        if again:
            if site := dropped_site(result, failure):
                show(f"Without the {site}:")
            show(bug_report(result, again, full=True))
        if partial and save_image:
            partial.replace(save_image)
            show(f"Saved the crash image, before recovery, as {save_image}")
    finally:
        if partial:
            partial.unlink(missing_ok=True)
    if save_workload:
        write_atomically(save_workload, failure.workload_text.encode(errors="surrogateescape"))
        show(f"Saved the workload as {save_workload}")

    if not again:
        raise CannotRunError(f"{failure.id} was not reproduced: its state breaks no rule here")
    if again.finding.rule != failure.finding.rule:
        progress.note(f"The campaign saw another rule broken in this state: {failure.message}")
    sys.exit(Exit.FAILURE)


def _check_destination(path: Path, force: bool) -> None:
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist, or cannot be written to")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    if path.exists() and path.stat().st_size and not force:
        raise InputError(f"{path} exists; add --force to replace it")
