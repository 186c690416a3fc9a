"""The charts of a benchmark result."""

import math
from typing import TYPE_CHECKING

from markupsafe import Markup

from ctfs_harness.reports.bench_view import Group, Section, format_time
from ctfs_harness.reports.plotting import INK, PALETTE, figure, to_svg
from ctfs_harness.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PAGE = 4096
_COLUMNS = 3
_CTFS_AND_FLOOR = {"ctfs-sync": PALETTE[0], "ctfs-strict": PALETTE[4], "floor": PALETTE[6]}
_PEERS = [colour for colour in PALETTE if colour not in _CTFS_AND_FLOOR.values()]


def draw(section: Section) -> Markup:
    return _curves(section) if section.suite == "pswap" else _bars(section)


def _title(section: Section) -> str:
    """It is part of the picture, so that a copy of the picture still says where it was measured."""
    return printable(f"{section.title}, in {section.lab}; less is better")


def _curves(section: Section) -> Markup:
    """Cost by the pages swapped, on log axes, over the pairs of entries that pswap exchanged."""
    groups = [group for group in section.groups if group.entries]
    pages = [next(iter(group.entries.values())).call_size // _PAGE for group in groups]
    with figure(10, 6.5) as drawn:
        cost, pairs = drawn.subplots(2, sharex=True, height_ratios=(3, 1))
        for number, name in enumerate(section.targets):
            found = zip(pages, (group.entries.get(name) for group in groups), strict=True)
            points = [(x, entry) for x, entry in found if entry]
            xs, colour = [x for x, _ in points], PALETTE[number % len(PALETTE)]
            cost.plot(xs, [e.median for _, e in points], ".-", color=colour, label=printable(name))
            cost.vlines(xs, [e.low for _, e in points], [e.high for _, e in points], color=colour)
        pairs.plot(pages, [group.pairs or math.nan for group in groups], ".-", color=INK)
        cost.set(yscale="log", ylabel="time a swap")
        pairs.set(yscale="log", ylim=(0.5, 4000), ylabel="pairs of entries")
        pairs.set(xscale="log", xlabel="4 KiB pages in each range")
        ticks = [8**power for power in range(8) if min(pages) <= 8**power <= max(pages)]
        pairs.set_xticks(ticks or pages, [f"{tick:,}" for tick in ticks or pages])
        cost.yaxis.set_major_formatter(lambda value, _: format_time(value))
        pairs.yaxis.set_major_formatter("{x:,.0f}")
        for axes in (cost, pairs):
            axes.minorticks_off()
            axes.grid()
        cost.legend()
        drawn.suptitle(_title(section))
        return to_svg(drawn)


def _bars(section: Section) -> Markup:
    """A panel for each workload. Bars start at zero, so their lengths compare as the times do."""
    groups = [group for group in section.groups if group.entries]
    columns = min(len(groups), _COLUMNS)
    rows = -(-len(groups) // columns)
    with figure(10, 0.5 + rows * (0.8 + 0.3 * len(section.targets))) as drawn:
        panels = list(drawn.subplots(rows, columns, sharey=True, squeeze=False).flat)
        for axes, group in zip(panels, groups, strict=False):
            _panel(axes, group, section.targets)
        for axes in panels[len(groups) :]:
            axes.set_visible(False)
        drawn.suptitle(_title(section))
        return to_svg(drawn)


def _panel(axes: "Axes", group: Group, targets: tuple[str, ...]) -> None:
    longest = max(entry.high for entry in group.entries.values()) or 1
    peers = [name for name in targets if name not in _CTFS_AND_FLOOR]
    for place, name in enumerate(targets):
        entry = group.entries.get(name)
        if entry:
            colour = _CTFS_AND_FLOOR.get(name) or _PEERS[peers.index(name) % len(_PEERS)]
            axes.barh(place, entry.median, height=0.7, color=colour)
        if entry and entry.samples > 1:
            axes.plot([entry.low, entry.high], [place] * 2, "|-", color=INK, linewidth=1)
        label = entry.value if entry else "failed" if name in group.failed else "not run"
        axes.text((entry.high if entry else 0) + longest * 0.03, place, label, va="center")
    # With a blank line above it, to part the rows of panels.
    axes.set_title(f"\n{printable(group.label)}", loc="left", fontsize=10, fontweight="bold")
    axes.set_xlim(0, longest * 1.35)
    axes.set_ylim(len(targets) - 0.5, -0.5)
    axes.set_yticks(range(len(targets)), [printable(name) for name in targets])
    axes.set_xticks([])
    axes.tick_params(axis="y", length=0)
    axes.spines["bottom"].set_visible(False)
