"""`mutants --generated`: what the operators make, and what becomes of a mutant."""

import subprocess
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctfs_harness import native, sources
from ctfs_harness.errors import InputError
from ctfs_harness.mutants.choice import Choice, choose
from ctfs_harness.mutants.generated.making import generate
from ctfs_harness.mutants.generated.operators import OPERATORS
from ctfs_harness.mutants.generated.reach import PlainRun, most_telling_first
from ctfs_harness.mutants.generated.reasons import load_reasons, shipped_file

TOY = b"""
static void publish(uint64_t *data, uint64_t *size)
{
    pm_store64(data,
        1);
    pm_drain(); /* data before size */
    pm_store64(size, 2);
    pm_drain();
}

static int mend(int slot)
{
    pm_store64(&slots[slot], 0);
    return 0;
}

int recover_all(int count)
{
    for (int slot = 0; slot < count; slot++) {
        if (mend(slot))
            return -1;
    }
    return 0;
}

void ordinary(struct tx *tx, int count)
{
    for (int i = 0; i < count; i++)
        tx_set(tx, i * 8, 1);
    publish(a, b);
}
"""
PATH = "libctu/calls/toy.c"
# Recovery is what the ordinary calls do not reach, so it needs a folder of its own.
_START, _END = TOY.index(b"static int mend"), TOY.index(b"void ordinary")
TREE = {PATH: TOY[:_START] + TOY[_END:], "libctu/recovery/toy.c": TOY[_START:_END]}

APPEND = "create /log\n---\nappend /log 100\nchmod /log 600\nappend /log 4k\n"


@pytest.fixture(scope="module")
def shipped():
    return generate(sources.read_ref_impl())


def name_of(made, start, text=""):
    return next(
        n for n, each in made.items() if n.startswith(start) and text in each.mutant.summary
    )


@pytest.mark.parametrize(
    ("start", "code"),
    [
        ("drop-fence.publish", "1); ({ }); /* data before size */"),
        ("unflushed.publish", "({ *(volatile uint64_t *)data = (1); }) ; pm_drain();"),
        (
            "swap.publish",
            "pm_store64(size, 2); pm_drain(); /* data before size */ pm_store64(data,",
        ),
        ("in-place.ordinary", "space_at(tx->fs, (i * 8)); if (to_) pm_store64(to_, (1));"),
        ("skip-step.recover_all", "if (0) return -1;"),
        ("skip-last.recover_all", "slot + 1 < count"),
        ("stop-at-1.recover_all", "slot++) { if (rounds_++) break; { if (mend(slot))"),
    ],
)
def test_an_operator_makes_its_change_and_moves_no_later_line(start, code):
    made = generate(TREE)
    each = made[name_of(made, start)]
    planted = each.planted_in(TREE)[each.path]
    assert code in " ".join(planted.decode().split())
    assert planted.count(b"\n") == TREE[each.path].count(b"\n")


def test_only_the_steps_and_loops_of_recovery_are_cut():
    cut = {n.split(".")[1] for n, each in generate(TREE).items() if each.mutant.kind == "recovery"}
    assert cut == {"mend", "recover_all"}


def test_a_name_outlives_layout_comments_and_another_fence():
    def fences(data):
        made = generate({PATH: data})
        return {n: each.mutant.site for n, each in made.items() if n.startswith("drop-fence")}

    before = fences(TOY)
    assert len(before) == 2
    moved = b"\n\n" + TOY.replace(b"(size, 2);", b"( size,2 /* two */ );")
    assert list(fences(moved)) == list(before)
    assert fences(moved) != before
    more = fences(TOY.replace(b"*size)\n{\n", b"*size)\n{ pm_drain();\n"))
    assert len(more) == 3
    assert before.items() <= more.items()


@given(st.integers(0, len(TOY)), st.integers(0, 40), st.binary(max_size=3))
def test_damaged_source_gives_mutants_or_none(start, length, noise):
    tree = {PATH: TOY[:start] + noise + TOY[start + length :]}
    assert all(each.planted_in(tree) != tree for each in generate(tree).values())


def test_ctfs_gives_many_of_each_kind_and_no_reason_is_stale(shipped):
    assert len(shipped) >= 200
    assert {name.partition(".")[0] for name in shipped} == set(OPERATORS)
    assert {each.path.partition("/")[0] for each in shipped.values()} == {"ctk", "libctu"}
    assert load_reasons(shipped_file()).keys() - shipped.keys() == set()


@pytest.mark.slow
def test_each_of_them_compiles(shipped, ref_impl_copy):
    tree = sources.read_ref_impl()
    flags = ["-fsyntax-only", "-std=gnu11", "-D_GNU_SOURCE", "-I.", "-Ilibctu/include", "-xc"]
    for name, each in shipped.items():
        (ref_impl_copy / each.path).write_bytes(each.planted_in(tree)[each.path])
        argv = [*native.compiler("CC"), *flags, "-Werror=implicit-function-declaration", each.path]
        done = subprocess.run(argv, cwd=ref_impl_copy, capture_output=True, text=True)
        assert done.returncode == 0, f"{name}: {done.stderr}"
        (ref_impl_copy / each.path).write_bytes(tree[each.path])


@given(st.integers(1, 7), st.sampled_from([None, 0.01, 0.5]), st.integers(0, 3))
def test_shards_divide_the_sample(shards, sample, seed):
    choice = Choice((), tuple(generate(TREE).values()))
    whole = choice.share(sample, seed, (1, 1)).mutants
    parts = [m for i in range(shards) for m in choice.share(sample, seed, (i + 1, shards)).mutants]
    assert sorted(m.name for m in parts) == sorted(m.name for m in whole)
    assert whole
    assert (whole == choice.mutants) == (sample is None)


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(1, 9))))
def test_the_order_of_runs_loses_none(shapes):
    runs = [PlainRun(number, marks, cost) for number, (marks, cost) in enumerate(shapes)]
    assert sorted(most_telling_first(runs), key=lambda each: each.run) == runs


def test_a_run_with_new_code_comes_before_a_cheaper_repeat():
    cheap = PlainRun("cheap", 0b011, 1)
    runs = [PlainRun("other", 0b100, 5), cheap, replace(cheap, run="again")]
    assert [each.run for each in most_telling_first(runs)] == ["cheap", "other", "again"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[other]", "unknown"),
        ("[[harmless]]\nmutants = ['a']", "reason"),
        ("[[harmless]]\nmutants = ['a']\nreason = ' '", "needs one reason"),
        ("[[harmless]]\nmutants = ['a', 'a']\nreason = 'x'", "needs one reason"),
    ],
)
def test_a_bad_file_of_reasons_is_refused(tmp_path, text, cause):
    (tmp_path / "why.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_reasons(tmp_path / "why.toml")


def test_a_wrong_name_gets_the_nearest():
    with pytest.raises(InputError, match=r"did you mean 'drop-fence\.publish\."):
        choose(TREE, ["drop-fence.publish"], generated=False, reasons=None)


@pytest.fixture
def run(cli, result, tmp_path):
    """Runs some mutants on one append. Gives the output, and each one's row."""
    (tmp_path / "small.txt").write_text(APPEND)

    def run(names, *more, harmless=(), kind="harmless", expect):
        (tmp_path / "why.toml").write_text(f"[[{kind}]]\nmutants = {[*harmless]}\nreason = '<x>'")
        words = ["--workload", "small.txt", "--mode", "sync", "--reasons", "why.toml", *more]
        words += [word for name in names for word in ("--mutant", name)]
        done = cli("mutants", *words, "--out", "out", expect=expect)
        return done.stdout, result("out")["mutants"]

    return run


@pytest.fixture(scope="module")
def bug(shipped):
    return name_of(shipped, "drop-fence.file_publish.")


@pytest.fixture(scope="module")
def survivor(shipped):
    return name_of(shipped, "stop-at-16.ctk_pool_init.", "FIXED_PAGES")


def test_survivors_are_listed_by_line_and_are_no_pass(run, shipped, bug, survivor, tmp_path):
    unreached = name_of(shipped, "in-place.rename_commit.")
    output, (caught, lived, idle) = run([bug, survivor, unreached], expect=1)
    assert (caught["verdict"], caught["caught_by"]) == ("fail", "small/sync")
    assert (lived["verdict"], lived["runs"], lived["runs_in_reach"]) == ("pass", 1, 1)
    assert (idle["verdict"], idle["runs"], idle["runs_in_reach"]) == ("pass", 0, 0)
    assert "1 of 3 generated mutants caught, 1 survived, 1 not reached" in output
    page = (tmp_path / "out/report.html").read_text()
    for row in (lived, idle):
        assert f"\n{row['site']}: {row['summary']}\n" in output
        assert row["site"] in page


@pytest.mark.slow
def test_a_survivor_with_a_reason_passes(run, survivor, tmp_path):
    _, (row,) = run([survivor], harmless=[survivor], expect=0)
    assert (row["reason"], row["runs"]) == ("<x>", 1)
    assert "&lt;x&gt;" in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
def test_a_known_gap_is_no_pass_unless_it_is_left_out(run, bug, survivor):
    known = {"harmless": [survivor], "kind": "missed"}
    output, _ = run([bug, survivor], **known, expect=3)
    assert "1 of 2 generated mutants caught, 1 missed for a known reason" in output
    _, rows = run([bug, survivor], "--skip-known-gaps", **known, expect=0)
    assert [row["name"] for row in rows] == [bug]


@pytest.mark.slow
def test_a_wrong_or_stale_reason_is_no_pass(run, bug, survivor):
    output, _ = run([bug], harmless=[bug], expect=1)
    assert "1 caught though explained as harmless" in output
    output, _ = run([survivor], harmless=[survivor, "swap.gone.0000"], expect=3)
    assert "explains what is no mutant: swap.gone.0000" in output


@pytest.mark.slow
def test_a_copy_that_fails_as_it_is_catches_nothing(run, shipped, bug, survivor, ref_impl_copy):
    path = shipped[bug].path
    (ref_impl_copy / path).write_bytes(shipped[bug].planted_in(sources.read_ref_impl())[path])
    output, (row,) = run([survivor], "--source", ref_impl_copy, expect=3)
    assert "small/sync fails without a mutant" in output
    assert row["verdict"] == "incomplete"


@pytest.mark.slow
def test_crash_plants_one_by_its_name(cli, result, bug, tmp_path):
    (tmp_path / "small.txt").write_text(APPEND)
    words = ("--workload", "small.txt", "--mode", "sync", "--mutant", bug.upper(), "--out", "out")
    cli("crash", *words, expect=1)
    assert result("out")["campaign"]["mutant"] == bug
