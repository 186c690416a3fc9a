"""How workloads and campaigns are fitted to a target's guarantee, and to what it lacks."""

import pytest

from ctfs_harness.crash.adapting import adapted
from ctfs_harness.crash.campaign import Run, suite_group, workload_group
from ctfs_harness.crash.lacks import lack_gaps
from ctfs_harness.crash.protocol import Outcome
from ctfs_harness.crash.tally import Tally
from ctfs_harness.errors import CannotRunError
from ctfs_harness.schema.crash import CampaignInfo, GroupInfo, Lack, Settings
from ctfs_harness.workloads import SUITES, WorkloadError, describe, load, parse, user_text
from ctfs_harness.workloads.abilities import Abilities, adapt, obstacle
from ctfs_harness.workloads.sequences import CORE, WIDER, setup_for
from ctfs_harness.workloads.variants import with_variant

FSYNC, STRICT = Abilities("fsync"), Abilities("strict")


def workload(text):
    return parse(text.replace("; ", "\n"), "mine")


def lines(calls):
    return "; ".join(map(describe, calls))


@pytest.mark.parametrize(
    ("calls", "variant", "added"),
    [
        ("append /A/f 5", "file", "fsyncat / /A/f"),
        ("pwrite a 0 5", "data", "fdatasync a"),
        ("truncateat d f 5", "data", "fdatasyncat d f"),
        ("rename /A/f /B/g", "dir", "fsyncat / /B; fsyncat / /A"),
        ("rename /A/f /A/g", "dir", "fsyncat / /A"),
        ("rename /A/f /B/g", "file", "fsyncat / /B/g"),
        ("link /A/f /B/g", "dir", "fsyncat / /B"),
        ("symlink /A/f /B/g", "dir", "fsyncat / /B"),
        ("unlinkat d f", "file", "fsyncat d ."),
        ("chmod /f 600", "file", "sync"),
        ("append /A/f 5; rename /A /B", "data", "fsyncat / /; fdatasyncat / /B/f"),
    ],
)
def test_a_variant_syncs_what_the_calls_changed(calls, variant, added):
    assert lines(with_variant(workload(calls), variant).calls) == f"{calls}; {added}"


def test_each_call_can_have_its_sync():
    calls = with_variant(workload("create /f; stat /f; append /f 1"), "each").calls
    assert lines(calls) == "create /f; fsyncat / /; stat /f; append /f 1; fsyncat / /f"


def test_seq1_stays_small_has_every_sync_and_loads_by_name():
    (group,) = adapted([suite_group(SUITES["seq1"], 0)], FSYNC)
    members = [group.make(index) for index in group.members]
    assert len(members) == 367
    ops = {member.calls[-1].op for member in members}
    assert ops >= {"fsync", "fdatasync", "fsyncat", "fdatasyncat", "sync"}
    for member in members[::7]:
        assert parse(user_text(member), member.name) == member
        assert adapt(load(member.name), STRICT) == member


def test_seq2_and_seq3_need_no_look_at_each_member():
    for choice in CORE + WIDER:
        assert obstacle(parse(setup_for([choice]) + choice.call, "one"), FSYNC) is None


def test_a_named_workload_runs_as_written_and_ends_synced():
    def run(text, abilities=FSYNC):
        (group,) = adapted([workload_group(workload(text))], abilities)
        return lines(group.make(0).calls)

    assert run("create /f; append /f 1") == "create /f; append /f 1; sync"
    assert run("create /f; fsyncat / f") == "create /f; fsyncat / f"
    assert run("create /f", STRICT) == "create /f"
    with pytest.raises(WorkloadError, match="no room"):
        run("repeat 1000 create /{}")


def test_what_a_guest_lacks_is_taken_out_or_leaves_the_workload_out():
    rest = adapt(workload("image 1M; fill /x; ---; mount small-pages; mkfs; create /f"), STRICT)
    assert (lines(rest.setup), lines(rest.calls)) == ("", "mount; create /f")
    assert rest.without_use_of == ("ctFS's mount options", "fill", "mkfs")
    for name in ("threads", "deaths", "pswap", "module"):
        with pytest.raises(CannotRunError, match="nothing can be tested"):
            adapted([workload_group(load(name))], FSYNC)
    groups = adapted([suite_group(SUITES["threads"], 0), workload_group(load("append"))], STRICT)
    assert (len(groups[0].members), groups[0].left_out) == (0, (("threads", 136),))


def test_lacks_are_counted_once_and_a_campaign_that_tested_nothing_has_a_gap():
    def gaps(groups, *runs):
        settings = Settings(modes=("fsync",))
        info = CampaignInfo(
            settings=settings, groups=groups, mutant=None, sources="", version="", shards=1
        )
        tally = Tally(info)
        for group, idle in runs:
            outcome = Outcome(True, lacks=("link",), only_lacks=idle)
            tally.add_run(Run(0, 0, group, workload("link /a /b"), "fsync"), outcome, str)
        assert Lack("link", len(runs), 0) in tally.lacks.rows(info)
        return " ".join(lack_gaps(info, tally.group_rows()))

    suite, named = GroupInfo("suite", 2, ""), GroupInfo("mine", 1, "", named=True)
    unfit = GroupInfo("unfit", 0, "", named=True, left_out=(("threads", 1),))
    assert gaps((suite,), ("suite", True), ("suite", False)) == ""
    assert "nothing was tested in 2 runs" in gaps((suite,), ("suite", True), ("suite", True))
    assert "mine tested nothing" in gaps((suite, named), ("suite", False), ("mine", True))
    assert "unfit was not run" in gaps((suite, unfit), ("suite", False))
