"""In words: what a recording cannot show, and what a trace alone warns of."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ctfs_harness.errors import CannotRunError
from ctfs_harness.schema.crash import Program, Recording, TraceWarning
from ctfs_harness.schema.text import count, listed

# By the trait of docs/crashgen.md that a trace lacks.
_BLIND_SPOTS = {
    1: "streaming stores count as cached unless they are marked",
    2: "every flush needs a fence",
    4: "all threads count as one",
    8: "locked instructions are not seen",
    16: "the kernel's stores are not seen",
}

_OF_PMEMCHECK = (
    "rdtscp counts as a fence",
    "80-bit and fxsave stores are not seen",
    "other files are seen only where their mappings are registered",
)
# libpmemobj hides the run-time part of its pools from pmemcheck.
_PMEMOBJ_SIGNATURE = b"PMEMOBJ\0"

TAKE_TURNS = "the checker writes to the pool or a copy beside it, so the checks ran one at a time"


def describe_recording(
    program: Program, answer: Mapping[str, Any], outputs: Sequence[Path]
) -> Recording:
    """From crashgen-external's `recording` answer."""
    recorder, missed = answer["recorder"], answer["missed_bytes"]
    limits = []
    spots = [text for trait, text in _BLIND_SPOTS.items() if not answer["traits"] & trait]
    spots += _OF_PMEMCHECK if recorder == "pmemcheck" else ()
    if spots:
        limits.append(f"the {recorder} recorder is lossy: {', '.join(spots)}")
    if program.trace is not None:
        limits.append("the trace is unverified: it was not compared with the pool that it left")
    if answer["ends_as_it_began"]:
        limits.append("the trace ends with the image that it began with")
    if missed:
        ranges = listed([f"{at:#x}..{at + length - 1:#x}" for at, length in answer["missed"]])
        gap = f"the trace does not rebuild {count(missed, 'byte')} of the pool: {ranges}"
        if recorder != "pmemcheck":
            raise CannotRunError(gap)
        limits.append(gap)
    if not answer["markers_fit"]:
        limits.append("CTFS_MARKERS holds only the newest markers; CTFS_MARKERS_FILE has them all")
    if outputs:
        names = listed([str(path) for path in outputs])
        limits.append(f"the program also changed {names}, which no crash image holds")
    if answer["threads"] > 1:
        limits.append(f"{answer['threads']:,} threads stored to the pool, in one schedule only")
    limits.append("the checker's own recovery was not crashed")
    return Recording(
        recorder=recorder,
        verified=program.trace is None and not missed,
        stores=answer["stores"],
        markers=answer["markers"],
        limits=tuple(limits),
        missed=tuple((at, length) for at, length in answer["missed"]),
    )


def doubt_first_image(program: Program, answer: Mapping[str, Any]) -> str | None:
    """Over the pool that a run left, a lost store finds its value in place, and cannot show."""
    if answer["changes_a_byte"] and (program.trace is None or not answer["already_written"]):
        return None
    return (
        f"{program.image} already holds all that the trace stores; "
        "--image must be the pool as it was before the run"
    )


def doubt_trace(first_image: Path, answer: Mapping[str, Any]) -> str | None:
    """A store that the recorder missed is in no crash image, so none of its bugs can show."""
    with first_image.open("rb") as file:
        if not answer["missed_bytes"] or file.read(8) == _PMEMOBJ_SIGNATURE:
            return None
    return f"{answer['recorder']} missed some of the program's stores; use --recorder valgrind"


def describe_warning(answer: Mapping[str, Any], source_line: str) -> TraceWarning:
    """From a `warning` answer."""
    share = f"{answer['count']:,} of {answer['executions']:,}"
    first = f"the first at {answer['offset']:#x}"
    size = count(answer["bytes"], "byte")
    message = {
        "not-durable": f"{share} stores never made durable: {size}, {first}",
        "redundant-flush": f"{share} flushes had nothing to write back, {first}",
        "redundant-fence": f"{share} fences had no flush or streaming store to wait for",
    }[answer["kind"]]
    if answer["phase"].startswith("lib"):
        message += f" (inside {answer['phase']})"
    facts = ("kind", "site", "function", "phase", "count", "executions", "bytes", "offset")
    return TraceWarning(
        **{name: answer[name] for name in facts}, message=message, source_line=source_line
    )
