"""`ctfs-harness report`."""

import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from ctfs_harness import interrupts
from ctfs_harness.crash import storage
from ctfs_harness.crash.merge import merge
from ctfs_harness.crash.recordings import Recordings
from ctfs_harness.errors import EXIT_CODES, Exit, InputError
from ctfs_harness.history import entries, promises
from ctfs_harness.nightly import site
from ctfs_harness.options import out_option
from ctfs_harness.results import (
    INDEX,
    REPORT,
    RESULT,
    ResultsFolder,
    load,
    load_heading,
    result_path,
)
from ctfs_harness.terminal import show, show_outcome
from ctfs_reports import bench as bench_report
from ctfs_reports import crash as crash_report
from ctfs_reports import history as history_report
from ctfs_reports import mutants as mutants_report
from ctfs_reports import promises as promises_report
from ctfs_reports.summary import render_text

_DERIVED = ("history", "comparison", "promises")
_ONE_CAMPAIGN = "--failure goes with the result of one crash campaign"

_PAGES: dict[str, Callable[[Any], str]] = {
    "mutants": mutants_report.render_html,
    "bench": bench_report.render_html,
    "history": history_report.render_html,
    "comparison": history_report.render_html,
    "promises": promises_report.render_html,
}


@click.command("report", short_help="Render a result again, merge shards, or compare results.")
@click.argument(
    "folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--compare", is_flag=True, help="Compare the runs even if they are shards.")
@click.option(
    "--promises",
    "by_promise",
    is_flag=True,
    help="Show which promises were kept, even if all the crash campaigns are of one target.",
)
@click.option(
    "--failure",
    "failures",
    metavar="ID",
    multiple=True,
    help="Put this failure first on a crash page, with its timeline. Repeatable.",
)
@out_option("DIR for one; else results/merged, comparison, history or promises")
def command(
    folders: tuple[Path, ...],
    compare: bool,
    by_promise: bool,
    failures: tuple[str, ...],
    out: Path | None,
) -> None:
    """Render a result again, merge the shards of a campaign, or compare runs or targets.

    Crash campaigns of different targets are set side by side, promise by promise. Shards are
    merged. Two other runs or nights are compared, the older first, and three or more make a
    history. The exit code is that of the verdict: the campaign's, the last run's, or 1 if a target
    broke a promise of its own guarantee.

    \b
    Examples:
      ctfs-harness report results/append
      ctfs-harness report results/seq2-*of4 --out results/seq2
      ctfs-harness report results/before results/after
      ctfs-harness report results/ctfs results/ext4 results/nova
    """
    if compare and len(folders) < 2:
        raise InputError("--compare needs two runs")
    if by_promise and compare:
        raise InputError("--promises does not go with --compare")
    if by_promise or (
        len(folders) > 1 and not compare and promises.are_of_several_targets(folders)
    ):
        if failures:
            raise InputError(_ONE_CAMPAIGN)
        sys.exit(report_promises(folders, out or Path("results", "promises")))
    if len(folders) > 1:
        crash = not compare and any(map(_is_part_of_a_campaign, folders))
    else:
        _spare_neighbour(result_path(folders[0]), out)
        crash = not site.is_site(folders[0]) and load_heading(folders[0]).kind == "crash"
    if crash:
        sys.exit(_report_crash(folders, failures, out))
    if failures:
        raise InputError(_ONE_CAMPAIGN)
    sys.exit(_report_series(folders, out) if len(folders) > 1 else _report_one(folders[0], out))


def _spare_neighbour(given: Path, out: Path | None) -> None:
    """A copy under another name, rendered in place, would replace the result.json beside it."""
    beside = given.parent / RESULT
    in_place = (out or given.parent).resolve() == given.parent.resolve()
    if in_place and given.is_file() and beside.exists() and not given.samefile(beside):
        raise InputError(f"{given} would replace {beside}; choose another folder with --out")


def _is_part_of_a_campaign(where: Path) -> bool:
    try:
        result = storage.load(where)
    except InputError:
        return False  # Whichever way it is read next will say why.
    return len(result.shares) < result.campaign.shards


def _report_one(where: Path, out: Path | None) -> Exit:
    home = result_path(where).parent
    kind = "site" if site.is_site(where) else load_heading(where).kind
    if kind in ("site", "night", *_DERIVED) and out and out.resolve() != home.resolve():
        raise InputError(f"{where}: its page has links to other folders, so it takes no --out")
    if kind == "site":
        with site.open_site(where) as folder:
            shown = site.write_index(folder).entries
        show(f"{history_report.render_text(shown)}\nReport: {home / INDEX}")
        return EXIT_CODES[shown[-1].verdict]

    with ResultsFolder(out or home) as folder:
        result = load(where)  # A run may have ended there before the lock was had.
        if result.kind == "night":
            entry = site.write_night_page(folder)
            show(f"{history_report.render_text([entry])}\nReport: {home / REPORT}")
            return EXIT_CODES[entry.verdict]
        if result.kind not in _PAGES:
            raise InputError(f"{result_path(where)} was replaced while it was read; try again")

        html = _PAGES[result.kind](result)
        with interrupts.deferred():
            if folder.path.resolve() != home.resolve():
                folder.clear()
            if not (folder.path / RESULT).exists():
                folder.write_result(result)
            show(f"Report: {folder.write(REPORT, html)}")
    return EXIT_CODES[result.verdict]


def spare_a_run(out: Path) -> None:
    """Only what was made from other results may be replaced by such."""
    kind = load_heading(out).kind if (out / RESULT).exists() else None
    if site.is_site(out) or kind not in (None, *_DERIVED):
        raise InputError(f"{out} holds the results of a run; choose another folder with --out")


def report_promises(folders: Sequence[Path], out: Path, left_out: Sequence[str] = ()) -> Exit:
    with ResultsFolder(out) as folder:
        spare_a_run(out)
        result = promises.side_by_side(folders, out, left_out)
        html = promises_report.render_html(result)
        with interrupts.deferred():
            folder.write_result(result)
            folder.write(REPORT, html)
    show_outcome(promises_report.render_text(result), out)
    return EXIT_CODES[result.verdict]


def _report_series(folders: Sequence[Path], out: Path | None) -> Exit:
    out = out or Path("results", "comparison" if len(folders) == 2 else "history")
    with ResultsFolder(out) as folder:
        spare_a_run(out)
        if len(folders) == 2:
            result = entries.comparison(folders[0], folders[1], out)
        else:
            result = entries.history(folders, out)
        if all(entry.problem for entry in result.entries):
            raise InputError(str(result.entries[0].problem))

        html = history_report.render_html(result)
        with interrupts.deferred():
            folder.write_result(result)
            folder.write(REPORT, html)
    show_outcome(history_report.render_text(result.entries), out)
    return EXIT_CODES[result.verdict]


def _report_crash(folders: Sequence[Path], failures: Sequence[str], out: Path | None) -> Exit:
    homes = [result_path(where).parent for where in folders]
    first = storage.load(folders[0])
    whole = len(folders) == 1 and (first.merged or first.campaign.shards == 1)
    out = out or (homes[0] if whole else Path("results", "merged"))
    with storage.open_folder(out) as folder:
        result = merge(folders, out)
        in_place = any(out.resolve() == home.resolve() for home in homes)
        if in_place and not whole:
            raise InputError(f"{out} holds one of the shards; choose another folder with --out")
        if unknown := set(failures) - {failure.id for failure in result.failures}:
            raise InputError(f"{result_path(folders[0])}: it has no failure {min(unknown)!r}")

        with interrupts.deferred():
            if not in_place:
                kept = storage.kept_for_replay(folders)
                recordings = Recordings()
                recordings.read(folders, result.replayable)
                folder.clear()
                recordings.write(folder, result)
                for path in kept:
                    shutil.copyfile(path, folder.claim(path.name))
            storage.save(folder, result)
            if failures:
                folder.write(REPORT, crash_report.render_html(result, first=failures))
    show_outcome(render_text(result), out)
    return EXIT_CODES[result.verdict]
