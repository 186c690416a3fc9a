"""What `crash --dump` saw. A worker answers in these same classes."""

from dataclasses import dataclass
from typing import Literal

from ctfs_harness.schema.common import Count
from ctfs_harness.schema.text import count


@dataclass(frozen=True, kw_only=True)
class Difference:
    """Where a state's output parts from that of the image at `against`.

    Both excerpts begin in line number `line`. If `is_cut`, they end before the differences do.
    If the dump failed on that image, `fault` says how, and there are none.
    """

    against: str
    line: Count = 1
    allowed: str = ""
    found: str = ""
    is_cut: bool = False
    fault: str = ""


@dataclass(frozen=True, kw_only=True)
class DumpOutcome:
    """One output, or one `fault`, and how many states gave it. It may be allowed only at times.

    `text` is the output, or an excerpt from line number `line`. It is `like` that of an image with
    no crash, if it was ever allowed.
    """

    allowed: Count
    failed: Count
    undecided: Count
    like: str = ""
    fault: str = ""
    text: str = ""
    line: Count = 1
    is_cut: bool = False
    lines: Count = 0
    bytes: Count = 0


@dataclass(frozen=True, kw_only=True)
class DumpSummary:
    """`outcomes` has the first of the `distinct` ones. `distinct_allowed` never failed.

    The other numbers count states. Of those `allowed`, the `pieced` match only an image that was
    put together from the operations of several threads.
    """

    basis: Literal["markers", "transactions", "syncs", "ends"]
    distinct: Count
    distinct_allowed: Count
    outcomes: tuple[DumpOutcome, ...]
    allowed: Count
    failed: Count
    undecided: Count
    pieced: Count
    always_prints: str = ""
    broken_reference: str = ""

    @property
    def gaps(self) -> list[str]:
        """Why a run with no failure is still no pass."""
        if self.failed:
            return []
        gaps = [self.broken_reference] if self.broken_reference else []
        if self.always_prints:
            where = {
                "markers": "at every marker, and before and after the run",
                "transactions": "around every transaction, and before and after the run",
                "syncs": "at every sync, and before and after the run",
                "ends": "before and after the run, and there is no marker between",
            }[self.basis]
            gaps.append(
                f"the dump prints {self.always_prints} {where}, so it may be blind: it must print "
                "the contents on its standard output, and some operation must change them"
            )
        if self.undecided:
            gaps.append(
                f"{count(self.undecided, 'state')} could be neither allowed nor blamed, since "
                "operations of several threads overlap there: judge them with --check"
            )
        return gaps
