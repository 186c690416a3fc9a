"""`ctfs-harness report`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import jinja2

from ctfs_harness import interrupts
from ctfs_harness.crash import storage
from ctfs_harness.crash.merge import merge
from ctfs_harness.errors import Exit, InputError
from ctfs_harness.mutants.result import MutantsResult
from ctfs_harness.options import out_option
from ctfs_harness.reports import mutants as mutants_report
from ctfs_harness.reports.summary import render_text
from ctfs_harness.results import REPORT, ResultsFolder, decode_result, load_result, result_path
from ctfs_harness.terminal import show, show_outcome
from ctfs_harness.verdicts import EXIT_CODES


def _mutants_page(result: dict[str, Any], where: Path) -> str:
    return mutants_report.render_html(decode_result(result, MutantsResult, where))


def _bench_page(result: dict[str, Any], where: Path) -> str:
    from ctfs_harness.reports import bench

    try:
        return bench.render_html(result)
    except (KeyError, TypeError, ValueError, ArithmeticError, jinja2.UndefinedError) as error:
        raise InputError(f"{result_path(where)}: a damaged result: {error!r}") from error


_PAGES: dict[str, Callable[[dict[str, Any], Path], str]] = {
    "mutants": _mutants_page,
    "bench": _bench_page,
}


@click.command("report", short_help="Merge shards, or render a result again.")
@click.argument(
    "folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@out_option("results/merged for shards, else DIR")
def command(folders: tuple[Path, ...], out: Path | None) -> None:
    """Merge the shards of a crash campaign, or render any one result again.

    The exit code is that of the verdict. With a shard missing, a campaign is incomplete.

    \b
    Examples:
      ctfs-harness report results/seq2-*of4 --out results/seq2
      ctfs-harness report results/append
    """
    first = load_result(folders[0])
    if first["kind"] == "crash" or len(folders) > 1:
        sys.exit(_report_crash(folders, out))
    if first["kind"] not in _PAGES:
        raise InputError(f"{result_path(folders[0])}: an unknown kind of result: {first['kind']!r}")

    page = _PAGES[first["kind"]](first, folders[0])
    folder = ResultsFolder(out or result_path(folders[0]).parent)
    with interrupts.deferred():
        folder.write_result(first)
        show(f"Report: {folder.write(REPORT, page)}")
    sys.exit(EXIT_CODES.get(first.get("verdict", "pass"), Exit.OK))


def _report_crash(folders: tuple[Path, ...], out: Path | None) -> Exit:
    homes = [result_path(where).parent for where in folders]
    first = storage.load(folders[0])
    whole = len(folders) == 1 and (first.merged or first.campaign.shards == 1)
    out = out or (homes[0] if whole else Path("results", "merged"))
    result, ref_impl = merge(folders, out)
    in_place = any(out.resolve() == home.resolve() for home in homes)
    if in_place and not whole:
        raise InputError(f"{out} holds one of the shards; choose another folder with --out")

    folder = storage.open_folder(out)
    with interrupts.deferred():
        if not in_place:
            folder.clear()
        storage.save(folder, result, ref_impl)
    show_outcome(render_text(result), out)
    return EXIT_CODES[result.verdict]
