"""Fills workloads/corpus/ with the few workloads that add most to the suite `standard`.

It chooses among that folder's own files and those of the folders given. New code counts for more
than a new store pattern. Sizes do not count, but a file there that has more inodes than the rest of
`standard` is kept.
"""

import argparse
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ctfs_harness import sources
from ctfs_harness.crash.fuzzing import features_of
from ctfs_harness.crash.options import choose_groups
from ctfs_harness.crash.worker import JobError, Worker, make_job
from ctfs_harness.errors import InputError
from ctfs_harness.fuzz.draft import Draft, read_draft
from ctfs_harness.fuzz.shape import shape_of
from ctfs_harness.schema.crash import MODES, Settings
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.workloads import Workload, parse
from ctfs_harness.workloads.corpus import file_name, read_corpus, shipped_folder

CODE_WORTH = 10  # patterns
MANY_INODES = 1000
FILE_COST = 500  # so that one workload is preferred to several


@dataclass(frozen=True)
class Measured:
    draft: Draft
    features: frozenset[int]
    cost: int


class Chooser:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.known: set[int] = set()
        self.code: set[int] = set()

    def run(self, workload: Workload) -> tuple[frozenset[int], int]:
        """Its features and its mean number of states. It must pass."""
        jobs = [make_job(Settings(), workload, mode, patterns=True) for mode in MODES]
        outcomes = [self.worker.run(job) for job in jobs]
        if any(outcome.findings for outcome in outcomes):
            raise InputError(f"{workload.name} fails")
        features = frozenset(each for outcome in outcomes for each in features_of(outcome))
        self.code |= features.difference(*(outcome.patterns for outcome in outcomes))
        states = sum(row.states_checked for outcome in outcomes for row in outcome.coverage)
        return features, states // len(MODES)

    def measure(self, drafts: Iterable[Draft]) -> Iterable[Measured]:
        for draft in drafts:
            try:
                features, states = self.run(parse(draft.text(), "a candidate"))
            except (InputError, JobError):
                continue
            yield Measured(draft, features, shape_of(draft).cost(states) + FILE_COST)

    def worth(self, candidate: Measured) -> float:
        new = candidate.features - self.known
        return (len(new) + (CODE_WORTH - 1) * len(new & self.code)) / candidate.cost

    def trimmed(self, candidate: Measured) -> Measured:
        """Without each line that its new features do not need."""
        needed = candidate.features - self.known
        for index in reversed(range(len(candidate.draft.lines))):
            for shorter in self.measure([candidate.draft.with_line(index)]):
                if needed <= shorter.features and shorter.cost <= candidate.cost:
                    candidate = shorter
        return candidate

    def choose(self, candidates: list[Measured], budget: int, most: int) -> list[Draft]:
        chosen: list[Draft] = []
        while len(chosen) < most:
            best = max((c for c in candidates if c.cost <= budget), key=self.worth, default=None)
            if not best or not self.worth(best):
                break
            best = self.trimmed(best)
            new = best.features - self.known
            print(f"{file_name(best.draft.text())}: {len(new)} new, {len(new & self.code)} of code")
            chosen.append(best.draft)
            self.known |= new
            budget -= best.cost
        return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--beside", default="standard", help="the suite that it is to add to")
    parser.add_argument("--cost", type=int, default=50_000, help="of all, as fuzz/shape.py counts")
    parser.add_argument("--files", type=int, default=24)
    args = parser.parse_args()
    corpus = read_corpus(args.folders)
    if corpus.damaged:
        parser.error("\n".join(corpus.damaged))

    with closing(Worker(Ctfs(sources.read_ref_impl()).engine())) as worker:
        chooser = Chooser(worker)
        for group in choose_groups([], [args.beside], 0):
            for workload in map(group.make, group.members):
                if workload and not workload.name.startswith("corpus-"):
                    chooser.known |= chooser.run(workload)[0]
        drafts = (read_draft(member.text) for member in corpus.members)
        fitting = (draft for draft in drafts if shape_of(draft).cost(0) < args.cost // 10)
        chosen = chooser.choose(list(chooser.measure(fitting)), args.cost, args.files)

    shipped = (read_draft(member.text) for member in read_corpus().members)
    chosen += [draft for draft in shipped if shape_of(draft).inodes > MANY_INODES]
    texts = {file_name(draft.text()): draft.text() for draft in chosen}
    for name, text in texts.items():
        (shipped_folder() / name).write_text(text, "utf-8")
    for path in shipped_folder().glob("*.txt"):
        if path.name not in texts:
            path.unlink()


if __name__ == "__main__":
    main()
