"""Who keeps which promise, for the terminal and as a page."""

from dataclasses import dataclass

from ctfs_harness.schema.promises import PROMISES, Cell, Column, CounterExample, PromisesResult
from ctfs_harness.schema.text import count, printable
from ctfs_reports.page import render_page
from ctfs_reports.summary import table

_BRIEF_CALLS = 8

MEANINGS = {
    "kept": "no counter-example in so many crash states, of workloads that put it to the test",
    "kept in part": "the same, but other such workloads failed otherwise, which may hide one",
    "BROKEN": "the target's guarantee makes this promise, and there is a counter-example",
    "broken, unpromised": "there is a counter-example, but the target's guarantee allows it",
    "hidden": "each workload that put it to the test failed on another promise",
    "not tested": "no workload put it to the test, under a guarantee that makes it",
}
_LABELS = {"kept": "kept", "partly": "kept in part", "masked": "hidden", "untested": "not tested"}
_TONES = {"kept": "pass", "BROKEN": "fail", "broken, unpromised": "plain", "not tested": "muted"}


@dataclass(frozen=True)
class _Shown:
    """A counter-example, with all the promises that it is shown for."""

    number: int
    column: Column
    example: CounterExample
    cells: list[Cell]

    @property
    def title(self) -> str:
        return f"{self.column.name} ({self.column.guarantee})"

    @property
    def notes(self) -> list[str]:
        notes = [] if self.example.confirmed else ["no fresh process has confirmed this failure"]
        if not self.example.exact:
            notes.append("the failure that broke this promise has the same cause as this one")
        return notes


def label(cell: Cell) -> str:
    return _LABELS.get(cell.status) or ("BROKEN" if cell.promised else "broken, unpromised")


def extent(cell: Cell) -> str:
    """How much a cell rests on."""
    if cell.broken:
        return f"in {count(cell.broken, 'run')}"
    states = [count(cell.states, "state")] if cell.states else []
    kept = [" of ".join([*states, count(cell.kept, "run")])] if cell.kept else []
    return "; ".join([*kept, *([f"{cell.masked:,} failed otherwise"] if cell.masked else [])])


def outcome(result: PromisesResult) -> str:
    targets = count(len(result.targets), "target")
    breaking = [f"{each.name} ({each.guarantee})" for each in result.targets if each.breaches]
    if breaking:
        return f"of {targets}, a promise of its own was broken by {', '.join(breaking)}"
    return f"of {targets}, none was seen to break a promise of its own"


def _counter_examples(result: PromisesResult) -> dict[tuple[Column, CounterExample], _Shown]:
    """Those of promises that were made come first."""
    shown: dict[tuple[Column, CounterExample], _Shown] = {}
    pairs = [(column, cell) for column in result.targets for cell in column.cells]
    for column, cell in sorted(pairs, key=lambda pair: not pair[1].promised):
        if example := cell.example:
            first = _Shown(len(shown) + 1, column, example, [])
            shown.setdefault((column, example), first).cells.append(cell)
    return shown


def _meanings(result: PromisesResult) -> dict[str, str]:
    used = {label(cell) for column in result.targets for cell in column.cells}
    return {word: meaning for word, meaning in MEANINGS.items() if word in used}


def render_text(result: PromisesResult) -> str:
    """The table comes after the counter-examples, where a terminal leaves it in view."""
    shown = _counter_examples(result)

    def text(column: Column, cell: Cell) -> str:
        if cell.example:
            return f"{label(cell)} [{shown[column, cell.example].number}]"
        return f"{label(cell)} {cell.states:,}" if cell.states else label(cell)

    rows = [["", *(_one_line(column.name) for column in result.targets)]]
    rows.append(["Guarantee", *(column.guarantee for column in result.targets)])
    for cells in zip(*(column.cells for column in result.targets), strict=True):
        rows.append([PROMISES[cells[0].promise].text, *map(text, result.targets, cells)])
    ending = [f"{result.verdict.upper()} promises: {outcome(result)}"]
    ending += [f"  {gap}" for gap in result.incomplete]
    blocks = [*map(_example_text, shown.values()), table(rows, left=len(rows[0]))]
    blocks.append(table([[f"{word}:", text] for word, text in _meanings(result).items()], left=2))
    return printable("\n\n".join([*blocks, "\n".join(map(_one_line, ending))]))


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _example_text(shown: _Shown) -> str:
    example = shown.example
    calls = [line.strip() for line in example.workload if not line.startswith("image ")]
    rows = [("breaks", PROMISES[cell.promise].text) for cell in shown.cells]
    rows += [("expected", example.expected), ("found", example.found)]
    rows += [("workload", "; ".join(calls))] if len(calls) <= _BRIEF_CALLS else []
    rows += [*(("note", note) for note in shown.notes), ("replay", example.replay)]
    lines = [f"[{shown.number}] {shown.title}: {example.headline}"]
    return "\n".join(map(_one_line, lines + [f"  {name:<9} {text}" for name, text in rows]))


def render_html(result: PromisesResult) -> str:
    return render_page(
        "promises.html",
        result,
        promises=PROMISES,
        shown=_counter_examples(result),
        meanings=_meanings(result),
        outcome=outcome(result),
        label=label,
        extent=extent,
        tone=lambda word: _TONES.get(word, "incomplete"),
    )
