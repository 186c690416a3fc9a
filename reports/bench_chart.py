"""The chart of a benchmark result."""

from typing import TYPE_CHECKING

from markupsafe import Markup

from ctfs_harness.reports.bench_view import Group, View
from ctfs_harness.reports.plotting import INK, PALETTE, figure, to_svg
from ctfs_harness.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = 3
_CTFS_AND_FLOOR = {"ctfs-sync": PALETTE[0], "ctfs-strict": PALETTE[4], "floor": PALETTE[6]}
_PEERS = [colour for colour in PALETTE if colour not in _CTFS_AND_FLOOR.values()]


def times(view: View) -> Markup:
    """A panel for each workload. Bars start at zero, so their lengths compare as the times do."""
    groups = [group for group in view.groups if group.entries]
    columns = min(len(groups), _COLUMNS)
    rows = -(-len(groups) // columns)
    with figure(10, 0.5 + rows * (0.8 + 0.3 * len(view.targets))) as drawn:
        panels = list(drawn.subplots(rows, columns, sharey=True, squeeze=False).flat)
        for axes, group in zip(panels, groups, strict=False):
            _panel(axes, group, view.targets)
        for axes in panels[len(groups) :]:
            axes.set_visible(False)
        # The title is part of the picture, so that a copy of it still says where it was measured.
        drawn.suptitle(printable(f"{view.heading}: time a call; shorter is faster"))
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
        label = entry.time if entry else "failed" if name in group.failed else "not run"
        axes.text((entry.high if entry else 0) + longest * 0.03, place, label, va="center")
    # With a blank line above it, to part the rows of panels.
    axes.set_title(f"\n{printable(group.label)}", loc="left", fontsize=10, fontweight="bold")
    axes.set_xlim(0, longest * 1.35)
    axes.set_ylim(len(targets) - 0.5, -0.5)
    axes.set_yticks(range(len(targets)), [printable(name) for name in targets])
    axes.set_xticks([])
    axes.tick_params(axis="y", length=0)
    axes.spines["bottom"].set_visible(False)
