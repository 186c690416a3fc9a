"""A failure leads to its bug: names for bytes, callers, steps of recovery, and ids of its own."""

import re
import statistics
from collections import defaultdict
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctfs_harness import sources
from ctfs_harness.crash.worker import Worker, make_job
from ctfs_harness.mutants.catalogue import find_mutant, load_catalogue, mutate
from ctfs_harness.schema.crash import Settings
from ctfs_harness.schema.search import Frame
from ctfs_harness.schema.text import shortened
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.workloads import SUITES, parse
from ctfs_reports.origins import brief_callers

APPEND = "create /log\n---\nappend /log 100\n"

# Mutants that show in the very same way at times: a file grows over stale bytes, or a pswap takes
# effect and its transaction is not redone.
ALIKE = (
    {"hole-not-zeroed", "kept-pages-not-zeroed", "shrink-leaves-tail"},
    {"first-slot-only", "pswap-flag-outside"},
)


def planted(*mutants):
    tree = sources.read_ref_impl()
    for name in mutants:
        tree = mutate(tree, find_mutant(name))
    return tree


def search(tree, workloads, **settings):
    """The findings of each workload, in strict mode."""
    with closing(Worker(Ctfs(tree).engine())) as worker:
        jobs = (make_job(Settings(**settings), each, "strict") for each in workloads)
        return [worker.run(job).findings for job in jobs]


def findings(tree, *texts, **settings):
    return search(tree, [parse(text, "test") for text in texts], **settings)


@pytest.fixture
def shown(cli, result, tmp_path):
    """A mutant's first failure, and its text in the summary, `replay`, the page and junit.xml."""

    def run(mutant, workload):
        (tmp_path / "given.txt").write_text(workload)
        words = ("--workload", "given.txt", "--mutant", mutant, "--mode", "sync", "--out", "out")
        brief = cli("crash", *words, expect=1).stdout
        failure = result("out")["failures"][0]
        saves = ("--save-image", "img", "--save-workload", "saved.txt")
        full = cli("replay", "out", failure["id"], *saves, expect=1).stdout
        files = [(tmp_path / "out" / name).read_text() for name in ("report.html", "junit.xml")]
        return failure, [brief, full, *files]

    return run


def test_a_failure_names_its_bytes_and_callers_everywhere(cli, shown):
    failure, texts = shown("no-fence-data-size", APPEND)
    (crash,) = failure["finding"]["crashes"]
    (durable,), (lost,) = crash["durable"], crash["lost"]
    assert durable["what"] == "size of /log = 100"
    assert re.fullmatch(r"data of /log, bytes \d+\.\.\d+", lost["holds"])
    assert lost["lacks"] == "fence"
    assert lost["callers"][-1] == crash["callers"][-1]
    writer = next(frame for frame in lost["callers"] if "files/write.c" in frame["site"])
    for text in texts:
        assert durable["what"] in text and lost["holds"] in text and "not yet fenced" in text
        assert writer["site"].rpartition("/")[2] in text
    assert f"from {writer['site']} in {writer['function']}()" in texts[1]

    told = cli("inspect", "img", durable["offset"], expect=0).stdout
    assert told.startswith(f"{durable['offset']:#x}: {durable['what']}\n")


def test_a_long_name_is_shown_short_and_kept_whole(shown, tmp_path):
    name, short = f"/{'n' * 254}z", "/nnnnnnnnnnnnnnn...nnnnnnnnnnnnnnnz"
    failure, texts = shown("long-name-not-flushed", f"create /a\n---\nlink /a {name}\n")
    for text in texts:
        assert f"link /a {short}" in text and f"directory entry for {short}" in text
    assert not any("n" * 50 in text for text in (*texts, failure["message"]))
    assert f"link /a {name}\n" in failure["workload_text"] == (tmp_path / "saved.txt").read_text()


def test_bytes_are_named_when_they_mean_something():
    """The inode is free when it is stored, and the name has gone when the link count is."""
    create, unlink = findings(
        planted("inode-not-flushed", "log-retired-early"),
        "create /a\n",
        "create /a\nopen f /a\n---\nunlink /a\n",
        depth=1,
    )
    assert "inode of /a" in {store.what for each in create for store in each.crashes[0].lost}
    events = [event for each in unlink for event in each.crashes[0].timeline]
    assert "link count of /a = 0" in {event.what for event in events}


@pytest.mark.parametrize("depth", [1, 2])
def test_a_step_that_recovery_skips_is_named(depth):
    ((finding,),) = findings(
        planted("orphans-kept"), "create /a\nopen f /a\n---\nunlink /a\n", depth=depth
    )
    assert (finding.recovery.end, finding.recovery.step.function) == ("undone", "recover_inode")
    assert finding.recovery.found == "nameless inode 2 has no links, and is still in use"


def test_a_crash_in_recovery_and_a_refusal_name_their_steps(cli, result, tmp_path):
    (tmp_path / "link.txt").write_text("create /a\n---\nlink /a /b\n")
    words = ("crash", "--workload", "link.txt", "--mode", "sync", "--out", "out", "--mutant")
    step = "redo_replay(), redoing committed transactions"

    output = cli(*words, "log-cleared-before-repair", expect=1).stdout
    first, second = result("out")["failures"][0]["finding"]["crashes"]
    assert (first["step"], second["step"]["function"]) == (None, "redo_replay")
    assert all(store["holds"] for store in second["durable"] + second["lost"])
    assert f"in the step {step}" in output

    output = cli(*words, "no-fence-log-commit", expect=1).stdout
    assert f"  recovery  refused the image, and had not finished {step}: log slot" in output


@pytest.mark.parametrize(
    "wrong",
    [
        "memset((void *)image, 1, size); __builtin_trap();",
        pytest.param('for (;;) __asm__ volatile("");', marks=pytest.mark.slow),
        pytest.param(None, marks=pytest.mark.slow),
    ],
)
def test_a_broken_atlas_costs_only_the_names(wrong):
    tree = dict(planted("no-fence-data-size"))
    ((sound,),) = findings(tree, APPEND)
    start = rb"^(int atlas_read)(\(.*\)\n\{)"
    edit = rb"\1\2" + wrong.encode() if wrong else rb"\1_otherwise\2"
    path = "libctu/atlas/atlas.c"
    tree[path] = re.sub(start, edit, tree[path], flags=re.MULTILINE)

    for (finding,) in findings(tree, APPEND, APPEND):
        assert (finding.cause, finding.state, finding.confirmed) == (sound.cause, sound.state, True)
        assert re.fullmatch(r"8 bytes at 0x\w+ = 100", finding.crashes[0].durable[0].what)


def test_two_bugs_that_lose_nothing_have_causes_of_their_own():
    """Both show at the fence after a transaction's commit word, with a name missing."""
    tree = planted("rename-removes-target-first", "exchange-in-two-steps")
    setup = "create /a\ncreate /b\nappend /b 5\n"
    renames, exchanges, in_company = findings(
        tree,
        f"{setup}---\nrename /a /b\n",
        f"{setup}---\nexchange /a /b\n",
        f"{setup}mkdir /d\n---\nlink /a /d/c\nrename /d/c /b\n",
    )
    assert renames[0].crashes[0].site == exchanges[0].crashes[0].site
    assert {f.cause for f in renames}.isdisjoint(f.cause for f in exchanges)
    assert {f.cause for f in renames} == {f.cause for f in in_company}


@pytest.mark.slow
def test_mutants_share_few_ids_and_each_has_few():
    suite = SUITES["seq1"].with_seed(0)
    workloads = [suite[index] for index in range(len(suite))]
    owners, counts = defaultdict(set), []
    for name, mutant in load_catalogue().items():
        if mutant.expected == "fail" and not mutant.needs:
            causes = {f.cause for found in search(planted(name), workloads) for f in found}
            counts += [len(causes)] if causes else []
            for cause in causes:
                owners[cause].add(name)
    shared = [names for names in owners.values() if len(names) > 1]
    assert [names for names in shared if not any(names <= kin for kin in ALIKE)] == []
    assert len(counts) >= 50 and statistics.median(counts) <= 4 and max(counts) <= 25


@given(st.text(), st.integers(1, 600))
def test_shortening_bounds_each_word_and_leaves_short_ones(text, length):
    assert shortened(text[:40]) == text[:40]
    assert len(shortened(f"rename /{'é' * length} '/{'a b' * length}'")) < 100
    assert len(shortened("/d" * length)) < 170
    assert shortened(f"/{'n' * length}1") != shortened(f"/{'n' * length}2")


def test_brief_callers_keep_the_first_and_the_outermost():
    frames = [Frame(f"lib/{name}.c:{line}") for line, name in enumerate("aabcdefg")]
    assert brief_callers(frames[:3]) == "from a.c:0 < a.c:1 < b.c:2"
    assert brief_callers(frames[:6]) == "from a.c:0 < b.c:2 < c.c:3 < d.c:4 < e.c:5"
    assert brief_callers(frames) == "from a.c:0 < ... < d.c:4 < e.c:5 < f.c:6 < g.c:7"
