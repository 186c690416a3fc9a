"""What the fuzzer writes and keeps, with no worker."""

import random
import zlib
from functools import cache

from hypothesis import given
from hypothesis import strategies as st

from ctfs_harness.crash.shrink import MAX_TRIALS_IN_A_GUEST, Example, shrink
from ctfs_harness.fuzz.author import Author
from ctfs_harness.fuzz.draft import read_draft
from ctfs_harness.fuzz.fuzzer import Fuzzer, Ledger
from ctfs_harness.fuzz.moves import IN_PROCESS, changed
from ctfs_harness.fuzz.scene import Scene
from ctfs_harness.fuzz.shape import shape_features, shape_of
from ctfs_harness.fuzz.terrain import GuestTerrain, Terrain
from ctfs_harness.schema.fuzz import Find
from ctfs_harness.schema.search import Finding
from ctfs_harness.workloads import builtin_names, load, parse, user_text
from ctfs_harness.workloads.abilities import Abilities
from ctfs_harness.workloads.calls import CALLS, CUTS
from ctfs_harness.workloads.corpus import read_corpus
from ctfs_harness.workloads.repeats import folded

LAG = Terrain.lag


def fuzz(count, seed=0, ahead=1, fuzzer=None, first=0):
    """Each call's name is a feature. `ahead` workloads are out at once."""
    fuzzer = fuzzer or Fuzzer(seed, ())
    made = []
    for start in range(first, count, ahead):
        batch = [fuzzer.make(position) for position in range(start, min(start + ahead, count))]
        for each in batch:
            features = {zlib.crc32(call.op.encode()) for call in each.workload.calls}
            fuzzer.learn(each, features, ["call 1"], 30 * len(each.workload.calls))
        made += batch
    return made


@cache
def many_drafts():
    return [read_draft(each.text) for each in fuzz(1500)]


def test_every_call_and_prefix_is_generated():
    lines = [line for draft in many_drafts() for line in draft.lines]
    crashed = {line.op for draft in many_drafts() for line in draft.calls}
    assert {line.op for line in lines} == set(CALLS)
    assert crashed == {op for op, signature in CALLS.items() if not signature.setup_only}
    assert {line.prefix for line in lines} == {"", *CUTS}
    assert {line.thread for line in lines} == {0, 1, 2}


def for_a_guest(guarantee, count, corpus=()):
    fuzzer = Fuzzer(0, corpus, terrain=GuestTerrain(abilities=Abilities(guarantee)))
    return fuzz(count, fuzzer=fuzzer)


def test_a_guest_gets_small_workloads_with_shared_files_and_unaligned_writes():
    made = for_a_guest("sync", 100)
    shared = unaligned = 0
    for each in made:
        calls = each.workload.setup + each.workload.calls
        assert not Abilities("sync").lacked_by(calls)
        assert parse(each.text, each.workload.name) == each.workload
        assert shape_of(read_draft(each.text)).written <= 2 << 20
        paths = {call.args[0]: call.args[1] for call in calls if call.op == "open"}
        used = {call.args[0] for call in calls if call.op in ("fwrite", "pwrite", "ftruncate")}
        files = [paths[fd] for fd in used & paths.keys()]
        shared += len(set(files)) < len(files)
        unaligned += any(call.op == "pwrite" and call.args[1] % 8 for call in calls)
    assert min(shared, unaligned) >= 10


def test_a_guest_that_promises_only_what_is_synced_gets_syncs():
    for each in for_a_guest("fsync", 40):
        if any(call.op in ("append", "pwrite", "rename") for call in each.workload.calls):
            assert any("sync" in call.op for call in each.workload.calls), each.text


def test_a_guest_starts_from_the_cheap_shipped_workloads_and_all_of_the_users(tmp_path):
    (tmp_path / "dear").write_text("---\nrepeat 500 create /f{}\n")
    (tmp_path / "cut").write_text("---\ndie create /f\n")
    corpus = read_corpus([tmp_path]).members
    seeds = GuestTerrain(abilities=Abilities("sync")).seeds(corpus)
    assert [each.file for each in seeds if str(tmp_path) in each.file] == [str(tmp_path / "dear")]
    assert 1 < len(seeds) < len(corpus) - 2


def test_a_guest_has_fewer_trials_to_shrink_in():
    workload = parse("---\n" + "".join(f"create /{'ab'[n % 2]}{n * n}\n" for n in range(30)), "w")
    finding = Finding("cause", "rule", "", "", True, "1:")
    tried = []
    shrink(Example(workload, finding), tried.append, in_guest=True)
    assert len(tried) == MAX_TRIALS_IN_A_GUEST


def test_every_argument_varies_and_takes_each_of_its_flags():
    for op, signature in CALLS.items():
        rng = random.Random(op)
        lines = [Author(rng, Scene()).call(op) for _ in range(150)]
        for index, parameter in enumerate(signature.parameters):
            words, kind = {line.words[index] for line in lines}, parameter.kind
            assert set(kind.words) <= words.union(*(word.split(",") for word in words)), op
            assert len(set(map(kind.read, words))) > 1 or kind.is_descriptor or kind.words, op


def test_workloads_grow_large_in_every_way_and_most_stay_cheap():
    shapes = [shape_of(draft) for draft in many_drafts()]
    assert max(shape.names for shape in shapes) > 1024
    assert max(shape.image for shape in shapes) > 256 << 20
    assert max(shape.reach for shape in shapes) > 1 << 30
    assert max(shape.written for shape in shapes) > 2 << 20
    assert 0 in {shape.left_free for shape in shapes}
    assert sum(shape.cost(100) < 1000 for shape in shapes) > len(shapes) / 2


def test_the_sequence_depends_on_the_seed_and_not_on_how_many_run_at_once():
    texts = [each.text for each in fuzz(2 * LAG + 9)]
    assert texts == [each.text for each in fuzz(2 * LAG + 9, ahead=LAG)]
    assert texts[:5] != [each.text for each in fuzz(5, seed=1)]

    stopped = Fuzzer(0, ())
    fuzz(LAG + 20, fuzzer=stopped)
    resumed = fuzz(len(texts), fuzzer=Fuzzer(0, (), finds=stopped.finds), first=LAG + 20)
    assert [each.text for each in resumed] == texts[LAG + 20 :]
    # With no finds to go on from, it would have been another sequence.
    assert [each.text for each in fuzz(len(texts), first=LAG + 20)] != texts[LAG + 20 :]


def test_the_cheapest_find_has_each_feature():
    def find(cost, *features):
        features = "".join(f"{each:08x}" for each in features)
        return Find(position=0, text="", states=1, cost=cost, features=features)

    dear, cheap, cheaper = find(100, 1, 2), find(50, 2), find(20, 1)
    ledger = Ledger([dear])
    assert (ledger.gains([1, 3], 51), ledger.gains([1, 3], 50)) == ([3], [1, 3])
    assert Ledger([dear, cheap]).best() == [dear, cheap]
    assert Ledger([cheaper, dear, cheap]).best() == [cheaper, cheap]


def test_only_files_that_can_be_made_count_as_size():
    def features(setup):
        return shape_features(read_draft(f"{setup}\n---\ncreate /a\n"), ["recovery 2"])

    assert features("repeat 70 create /f{}") == features("repeat 200 create /f{}")
    assert features("repeat 70 create /f{}") != features("repeat 1030 create /f{}")
    assert features("repeat 1030 create /no/f{}") == features("repeat 1030 unlink /f{}")
    assert features("repeat 1030 rename /a /f{}") == features("tick")
    assert features("repeat 1030 link /a /f{}") != features("repeat 1030 create /f{}")


def test_any_workload_can_be_a_parent():
    for name in builtin_names():
        workload, rng = load(name), random.Random(name)
        draft = read_draft(user_text(workload))
        assert parse(draft.text(), name) == workload
        assert {changed(rng, draft, IN_PROCESS.fresh(rng), IN_PROCESS) for _ in range(5)} != {draft}


@given(st.lists(st.tuples(st.sampled_from(["/a1-{}", "/b", "'/{} {}'"]), st.integers(1, 12))))
def test_repeats_are_written_as_such_and_mean_the_same(parts):
    lines = [f"repeat {times} create {path}" for path, times in parts]
    workload = parse("\n".join([*lines, "create '/{}'", "---", "tick"]), "w")
    assert parse(user_text(workload), "w") == workload
    assert folded([f"create /{n}x" for n in range(1, 12)]) == ["repeat 11 create /{}x"]


def test_a_crowd_its_names_and_an_image_shrink_to_what_the_failure_needs():
    finding = Finding("cause", "rule", "", "", True, "state", call=2)
    text = "image 1G\nrepeat 3000 create /f{}\nrepeat 99 mkdir /d{}\n---\ntick\nunlink /f1\ntick"
    text = text.replace("/f", "/f" + "x" * 99)
    trials = []

    def search(workload):
        trials.append(workload)
        ops = [call.op for call in workload.setup + workload.calls]
        large = ops.count("create") >= 1023 and workload.image_size > 20 << 20
        return finding if large and "unlink" in ops else None

    small = shrink(Example(parse(text, "w"), finding), search).workload
    assert user_text(small) == "image 32M\nrepeat 1023 create /f{}\n---\nunlink /f1\n"
    assert len(trials) < 30


def test_the_shipped_corpus_is_whole():
    corpus = read_corpus()
    assert corpus.members
    assert not corpus.damaged
