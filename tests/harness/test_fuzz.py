"""Campaigns with the fuzzer: on a made-up worker, and a few short ones on ctFS."""

import signal
from dataclasses import replace

import pytest
from click.testing import CliRunner

from ctfs_harness.commands.crash import command
from ctfs_harness.crash import storage
from ctfs_harness.crash.campaign import corpus_group, fuzz_group
from ctfs_harness.crash.merge import merge
from ctfs_harness.errors import CannotRunError
from ctfs_harness.fuzz.keeping import save_corpus
from ctfs_harness.fuzz.terrain import Terrain
from ctfs_harness.workloads import corpus as corpora
from ctfs_harness.workloads.corpus import file_name, read_corpus

LAG = Terrain.lag
FUZZ = ("crash", "--suite", "fuzz")
QUICK = ("--depth", 1, "--budget", 4, "--mode", "strict")
PASSES = "create /a\n---\nunlink /a\n"
FAILS = "create /a\n---\ntick\nlink /a /b\nrename /b /c\n"  # on the made-up worker


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """Adds files to a corpus, which stands in for the shipped one."""
    folder = tmp_path / "corpus"
    folder.mkdir()
    monkeypatch.setattr(corpora, "shipped_folder", lambda: folder)

    def add(text, name=None):
        path = folder / (name or file_name(text))
        path.write_text(text)
        return path

    return add


@pytest.fixture
def fuzz(fake, corpus):
    def run(out, tries=None, seconds=None, count=0, **options):
        return fake(out, count=count, more=[fuzz_group(read_corpus(), seconds, tries)], **options)

    return run


def progress(result):
    return [replace(share.fuzz, seconds=0) for share in result.shares]


def test_neither_jobs_nor_resuming_change_what_is_tried(fuzz, findings):
    whole = fuzz("whole", LAG + 30, count=2)
    assert whole.totals.workloads == LAG + 32
    assert progress(fuzz("jobs", LAG + 30, count=2, jobs=3)) == progress(whole)
    fuzz("parts", LAG + 5, count=2)
    assert progress(fuzz("parts", LAG + 30, count=2, resume=True)) == progress(whole)
    assert findings("whole") == findings("jobs") == findings("parts")
    assert progress(fuzz("other", LAG + 30, count=2, seed=1)) != progress(whole)


def test_time_only_decides_where_it_stops(fuzz):
    timed = fuzz("timed", seconds=1e-9)
    assert (timed.verdict, timed.totals.workloads) == ("pass", 1)
    assert progress(timed) == progress(fuzz("counted", 1))


def test_shards_divide_the_corpus_and_the_count(fuzz, corpus, tmp_path):
    corpus(PASSES)
    corpus(FAILS)
    shards = [fuzz(f"s{n}", 9, shard=(n, 2)) for n in (1, 2)]
    assert sorted(shard.verdict for shard in shards) == ["fail", "pass"]
    one, two = ({find.text for find in shard.shares[0].fuzz.finds} for shard in shards)
    assert not one & two
    merged = merge([tmp_path / "s1", tmp_path / "s2"], tmp_path)
    assert (merged.totals.workloads, merged.incomplete, merged.adds_up()) == (9, (), True)
    assert merge([tmp_path / "s1"], tmp_path).incomplete == ("shard 2 of 2 is missing",)


def test_a_failure_is_shrunk_is_no_parent_and_can_end_the_run(fuzz, corpus):
    path = corpus(FAILS)
    result = fuzz("out", 50, fail_fast=True)
    assert {(f.workload, f.calls) for f in result.failures} == {(f"corpus-{path.stem}", 2)}
    assert result.incomplete == ("the fuzzer was stopped early, after 1 workload",)
    assert not result.shares[0].fuzz.finds


def test_a_refused_guess_is_discarded_but_an_error_is_no_pass(fuzz, corpus, tmp_path):
    result = fuzz("refused", 4, faults="input input")
    assert (result.verdict, result.totals.workloads) == ("pass", 3)
    assert result.shares[0].fuzz.discarded == 1
    assert "were refused" in fuzz("all", seconds=1e-9, faults="input " * 999).incomplete[0]

    result = fuzz("error", 4, faults="none internal")
    assert result.incomplete == ("fuzz-0-0: planted error",)
    assert "\n---\n" in result.shares[0].fuzz.unchecked[0].text
    with pytest.raises(CannotRunError, match="gave up"):
        fuzz("errors", 50, faults="internal " * 99)
    assert storage.load(tmp_path / "errors").verdict == "incomplete"

    path = corpus(PASSES)
    assert fuzz("member", 4, faults="input").incomplete == (f"{path}: planted error",)


@pytest.mark.parametrize(
    "content", [b"", b"\xff\0\xfe", b"frobnicate /a\n", PASSES.encode()[:-2]], ids=repr
)
def test_a_damaged_file_is_named_and_skipped(fuzz, fake, corpus, content):
    damaged = corpus(PASSES)
    damaged.write_bytes(content)
    corpus("# Mine\r\nMKDIR /d\r\n", "mine.txt")
    corpus(PASSES + "tick\n").write_bytes(f"{PASSES}tick\n".replace("\n", "\r\n").encode())
    for result in (fuzz("fuzz", 4), fake("as-is", count=0, more=[corpus_group(read_corpus())])):
        (gap,) = result.incomplete
        assert (result.verdict, str(damaged) in gap) == ("incomplete", True)
    assert result.totals.workloads == 2


def test_saving_removes_only_what_ran_and_was_outdone(fake, corpus, tmp_path):
    dear = "create /a\n" + "repeat 9000 tick\n" + "---\nunlink /a\n"
    texts = [dear, PASSES, FAILS, "mkdir /never-run\n"]
    paths = [corpus(text) for text in texts]
    mine = corpus(dear.replace("9000", "8000"), "mine.txt")
    members = {member.file: member for member in read_corpus().members}
    ordered = tuple(members[str(path)] for path in (mine, *paths))
    group = fuzz_group(corpora.Corpus(ordered), None, 8)
    result = fake("out", count=0, more=[group])

    save_corpus(result, tmp_path / "corpus")
    assert [path.exists() for path in (mine, *paths)] == [True, False, True, True, True]
    grown = read_corpus()
    assert len(grown.members) > 4
    assert not grown.damaged


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--suite seq1 --time 1m", "--time goes with --suite fuzz"),
        ("--suite fuzz --time 10", "such as 90m"),
        ("--suite fuzz --sample 5%", "--time or --count"),
        ("--suite fuzz --fence-audit", "does not go with"),
        ("--suite fuzz --corpus nowhere", "nowhere"),
        ("--suite fuzz --save-corpus /dev/null", "not a folder"),
        ("--suite fuzz --save-corpus {}", "ships with the harness"),
    ],
)
def test_wrong_options_are_refused(words, cause):
    words = [word.format(corpora.shipped_folder()) for word in words.split()]
    done = CliRunner().invoke(command, words)
    assert cause in done.output + str(done.exception)


def test_ctfs_is_fuzzed_until_ctrl_c_and_goes_on_from_there(cli, start, wait_for, result, tmp_path):
    run = start(*FUZZ, *QUICK, "--time", "1h", "--jobs", 1, "--out", "out")
    wait_for(lambda: run.workers() and result("out")["shares"][0]["fuzz"]["tried"])
    run.send_signal(signal.SIGINT)
    assert run.wait(120) == 3
    assert "--resume" in run.stdout.read()

    tried = result("out")["shares"][0]["fuzz"]["tried"]
    words = ("--count", tried + 2, "--resume", "--out", "out", "--save-corpus", "kept")
    assert (
        f"the fuzzer tried {tried + 2:,} workloads" in cli(*FUZZ, *QUICK, *words, expect=0).stdout
    )
    assert any((tmp_path / "kept").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("limit", [64, 1024])
def test_it_finds_a_recovery_that_stops_short(cli, result, ref_impl_copy, limit):
    path = ref_impl_copy / "libctu/recovery/crash.c"
    loop = "ino; ino = inode_next(fs, ino + 1)"
    assert loop in path.read_text()
    path.write_text(path.read_text().replace(loop, f"ino < {limit} && {loop}"))
    words = ("--source", ref_impl_copy, "--count", 20_000, "--fail-fast", "--out", "out")
    cli(*FUZZ, *words, expect=1)
    failure = result("out")["failures"][0]
    assert limit - 8 < failure["calls"] < limit + 8
    assert "repeat" in failure["workload_text"]
    cli("replay", "out", failure["id"], expect=1)


def test_space_that_another_thread_frees_too_late_is_no_failure(cli, tmp_path):
    threads = "thread 1\npwrite a 0 16k\nthread 2\nunlinkat p filler\n"
    setup = "image 1M\nopen a /f creat\nfill /filler\nopen p / rdonly\n"
    (tmp_path / "race.txt").write_text(f"{setup}---\n{threads}")
    cli("crash", "--workload", "race.txt", "--seed", 6, "--depth", 1, "--mode", "sync", expect=0)
