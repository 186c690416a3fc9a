"""The charts of a benchmark result, in the shapes of the ctFS paper's figures."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ctfs_harness.schema.bench import GUARANTEES, PORT, STRICT, BenchResult, Row
from ctfs_harness.schema.estimate import estimate
from ctfs_reports.bench_view import Group, Section, value
from ctfs_reports.plotting import INK, PALETTE, Chart, figure, finish, label, panels
from ctfs_reports.units import format_rate, format_time

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PAGE = 4096
_WIDTH = 10
_BLUE, _ORANGE, _GREEN, _PINK, _SKY, _RED, _GREY = PALETTE
_OURS = {"ctfs-sync": _BLUE, "ctfs-strict": _SKY, "floor": _GREY, "pswap": _BLUE, "memcpy": _GREY}
_PEERS = (_ORANGE, _GREEN, _PINK, _RED, "#8c6bb1", "#a6a633", "#8c564b", "#44aa99", "#aa4499")
_MARKERS = "os^vDP<>X*"
_MEDIANS = "Medians, with a line from the lowest sample to the highest."

Colours = Mapping[str, str]


def draw(result: BenchResult, section: Section) -> Chart:
    names = dict.fromkeys([*(t.target for t in result.targets), *section.targets])
    peers = [name for name in names if name not in _OURS]
    colours = {**{name: _PEERS[i % len(_PEERS)] for i, name in enumerate(peers)}, **_OURS}
    # The other shapes divide by a time, or take its logarithm.
    if section.timed and all(row.min > 0 and row.median > 0 for row in section.rows):
        if section.suite == "pswap" and all(row.bytes_per_op >= _PAGE for row in section.rows):
            return _swap_curves(section, colours)
        if section.suite == "ycsb":
            strict = {
                t.target for t in result.targets if GUARANTEES.get(t.guarantee or "") == STRICT
            }
            return _normalised(section, colours, strict | {STRICT})
        if section.suite == "fxmark" and len({g.workload.threads for g in section.groups}) > 1:
            return _thread_curves(section, colours)
    return _bars(section, colours)


def _finish(drawn: "Figure", section: Section, title: str, caption: str) -> Chart:
    """The lab is part of the picture, so that a copy of it still says where it was measured."""
    title = f"{section.suite}: {title.removesuffix(', emulated')}. Lab: {section.where}"
    return finish(drawn, f"{section.suite}-{section.metric}", title, caption)


def _bars(section: Section, colours: Colours) -> Chart:
    """A panel for each workload. With the time spent copying, it is the paper's Figure 1."""
    groups = [group for group in section.groups if group.rows]
    split = any(row.copy is not None for row in section.rows)
    height = 0.6 + 0.3 * split + math.ceil(len(groups) / 3) * (0.6 + 0.27 * len(section.targets))
    with figure(_WIDTH, height) as drawn:
        for axes, group in zip(panels(drawn, len(groups), sharey=True), groups, strict=True):
            _bar_panel(axes, group, section.targets, colours)
        if split:
            from matplotlib.patches import Patch

            parts = [Patch(color=INK, alpha=alpha, linewidth=0) for alpha in (0.2, 0.6)]
            words = ["pale: copying the data, as the floor does", "solid: everything else"]
            drawn.legend(parts, words, loc="outside lower center", ncols=2)
        caption = f"{_MEDIANS} Each panel has its own scale, from zero."
        caption += " Less is better." if section.metric.endswith("_per_op") else ""
        return _finish(drawn, section, section.title.lower(), caption)


def _bar_panel(axes: "Axes", group: Group, targets: Sequence[str], colours: Colours) -> None:
    longest = max(max(row.max, row.median) for row in group.rows.values()) or 1
    for place, name in enumerate(targets):
        if row := group.rows.get(name):
            copy = min(row.copy or 0, row.median)
            axes.barh(place, copy, height=0.7, color=colours[name], alpha=0.4)
            axes.barh(place, row.median - copy, left=copy, height=0.7, color=colours[name])
        if row and len(row.samples) > 1:
            axes.plot([row.min, row.max], [place] * 2, "|-", color=INK, linewidth=1)
        text = value(row) if row else group.absence(name)
        axes.text((row.max if row else 0) + longest * 0.03, place, text, va="center")
    axes.set_title(label(group.label), loc="left", fontsize=10, fontweight="bold")
    axes.set_xlim(0, longest * 1.4)
    axes.set_ylim(len(targets) - 0.2, -0.5)
    axes.set_yticks(range(len(targets)), [label(name) for name in targets])
    axes.set_xticks([])
    axes.tick_params(axis="y", length=0)
    axes.spines["bottom"].set_visible(False)


def _swap_curves(section: Section, colours: Colours) -> Chart:
    """Figure 6: cost by the pages swapped, over the pairs of entries that pswap exchanged."""
    groups = [group for group in section.groups if group.rows]
    pages = [next(iter(group.rows.values())).bytes_per_op // _PAGE for group in groups]
    with figure(_WIDTH, 6) as drawn:
        cost, pairs = drawn.subplots(2, sharex=True, height_ratios=(3, 1))
        for number, name in enumerate(section.targets):
            rows = [row for row in section.rows if row.target == name]
            points = [(row.bytes_per_op // _PAGE, row.median, row.min, row.max) for row in rows]
            _curve(cost, points, name, number, colours)
        pairs.plot(pages, [group.pairs or math.nan for group in groups], ".-", color=INK)
        cost.set(yscale="log", ylabel="time a swap")
        pairs.set(ylim=(0.5, 4000), yscale="log", ylabel="pairs of entries")
        pairs.set(xscale="log", xlabel="4 KiB pages in each range")
        ticks = [8**power for power in range(8) if min(pages) <= 8**power <= max(pages)]
        pairs.set_xticks(ticks or pages, [f"{tick:,}" for tick in ticks or pages])
        cost.yaxis.set_major_formatter(lambda ns, _: format_time(ns))
        pairs.yaxis.set_major_formatter("{x:,.0f}")
        for axes in (cost, pairs):
            axes.minorticks_off()
            axes.grid()
        cost.legend()
        caption = f"{_MEDIANS} Both axes are logarithmic. Less is better."
        return _finish(drawn, section, section.title.lower(), caption)


def _thread_curves(section: Section, colours: Colours) -> Chart:
    """Throughput by the number of threads, in a panel for each pattern."""
    patterns: dict[str, list[Group]] = {}
    for group in section.groups:
        if group.rows:
            name = group.name.removesuffix(f"-{group.workload.threads}")
            patterns.setdefault(name, []).append(group)
    with figure(_WIDTH, 1.2 + 2 * math.ceil(len(patterns) / 3)) as drawn:
        every = panels(drawn, len(patterns))
        for axes, (pattern, groups) in zip(every, patterns.items(), strict=True):
            for number, name in enumerate(section.targets):
                points = [
                    (group.workload.threads, *_rates(group.rows[name]))
                    for group in groups
                    if name in group.rows
                ]
                _curve(axes, sorted(points), name, number, colours)
            axes.set_title(label(pattern), loc="left", fontsize=10, fontweight="bold")
            axes.set_xticks([group.workload.threads for group in groups])
            axes.set(ylim=(0, None), xlabel="threads")
            axes.locator_params(axis="y", nbins=4)
            axes.yaxis.set_major_formatter(lambda rate, _: format_rate(rate) if rate else "0")
            axes.grid(axis="y")
        drawn.legend(*every[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
        return _finish(drawn, section, "operations a second", f"{_MEDIANS} More is better.")


def _curve(
    axes: "Axes",
    points: Sequence[tuple[int, float, float, float]],
    name: str,
    number: int,
    colours: Colours,
) -> None:
    xs, medians, lows, highs = ([point[part] for point in points] for part in range(4))
    marker = _MARKERS[number % len(_MARKERS)]
    axes.plot(xs, medians, marker=marker, markersize=4, color=colours[name], label=label(name))
    axes.vlines(xs, lows, highs, color=colours[name])


def _rates(row: Row) -> tuple[float, float, float]:
    """Operations a second: the median, the lowest and the highest."""
    return 1e9 / row.median, 1e9 / max(row.max, row.median), 1e9 / row.min


def _normalised(section: Section, colours: Colours, strict: set[str]) -> Chart:
    """Figure 7: throughput over a baseline's, with like beside like."""
    measured = [name for name in section.targets if any(r.target == name for r in section.rows)]
    kinds = [
        ("Sync and POSIX", [name for name in measured if name not in strict], "ext4-dax"),
        ("Strict", [name for name in measured if name in strict], "nova-strict"),
    ]
    # ctfs-strict with no peer of its kind would only be compared with itself.
    kinds = (
        kinds if all(len(names) > 1 for _, names, _ in kinds) else [("All", measured, "ext4-dax")]
    )
    with figure(_WIDTH, 0.5 + 3.2 * len(kinds)) as drawn:
        every = drawn.subplots(len(kinds), squeeze=False).flat
        for axes, (kind, names, wanted) in zip(every, kinds, strict=True):
            peers = [name for name in names if not name.startswith("ctfs-")]
            usual = [name for name in names if name.removesuffix(PORT) == wanted]
            baseline = (usual or peers or names)[0]
            _normalised_panel(axes, section.groups, names, baseline, colours)
            title = f"{kind} targets, over {label(baseline)}"
            axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        caption = (
            "Lines are 95% intervals. On top is the baseline's own throughput. More is better."
        )
        return _finish(drawn, section, "normalised throughput", caption)


def _normalised_panel(
    axes: "Axes", groups: Sequence[Group], names: Sequence[str], baseline: str, colours: Colours
) -> None:
    width, bars, tallest = 0.8 / len(names), {}, 1.0
    for place, group in enumerate(groups):
        base = group.rows.get(baseline)
        above = format_rate(_rates(base)[0]) if base else "no baseline"
        axes.text(place, 1, above, ha="center", va="top", transform=axes.get_xaxis_transform())
        for number, name in enumerate(names):
            x = place - 0.4 + width * (number + 0.5)
            row = group.rows.get(name)
            if base and row and (found := estimate((base.samples, row.samples))):
                bars[label(name)] = axes.bar(x, found.ratio, width * 0.9, color=colours[name])
                tallest = max(tallest, found.ratio)
                if found.low and found.high and row is not base:
                    axes.vlines(x, found.low, found.high, color=INK, linewidth=1)
            elif not row:
                axes.text(x, 0, f" {group.absence(name)}", rotation=90, ha="center", va="bottom")
    axes.axhline(1, color=INK, linewidth=0.6, linestyle="--")
    top = min(axes.get_ylim()[1], 2 * tallest)  # One wide interval must not flatten every bar.
    axes.set(xlim=(-0.5, len(groups) - 0.5), ylim=(0, top * 1.12))
    axes.set_xticks(range(len(groups)), [label(group.name) for group in groups])
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.legend(bars.values(), bars, loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=6)
