"""A user's fio job files, and the reading of fio's output."""

import json

import pytest

from ctfs_harness.bench import fio
from ctfs_harness.bench.model import TargetFailedError, TargetUnavailableError
from ctfs_harness.errors import InputError

TINY = ("--size", "400k", "--repeat", "1")


def test_a_users_fio_job_runs_on_each_target(bench, tmp_path):
    job = "\ufeff[global]\r\nsize=64k\r\nbs=8k\r\nio_size=512m\r\n"
    job += "[a]\r\nrw=write\r\n[b]\r\nstonewall\r\nrw=read"
    (tmp_path / "My Job.fio").write_text(job)
    _, result = bench(*TINY, "--fio-job", "My Job.fio", expect=0)
    rows = {(row["workload"], row["ops"], row["bytes_per_op"]) for row in result["rows"]}
    assert rows == {("my job", 131_072, 8192)}


@pytest.mark.parametrize(
    ("job", "said"),
    [
        *(
            (f"[job]\nfilename=fine\n  {line}", "3: .* off the target")
            for line in (
                *("filename=/x", "filename = a:/x", "filename=../x", "filename=${HOME}"),
                *("Directory=x", "[/x]", "name=/x", "include x"),
            )
        ),
        ("[global]\nioengine=null\n[a]", "2: the engine null"),
        ("[a]\nioengine = libaio ; fast", "2: the engine libaio"),
        ("[a]\nrw=randwrite\nverify=md5", "3: .* reads that verify"),
        ("[global]\nverify=md5\n[a]\nreadwrite=rw:8", "2: .* reads that verify"),
        ("[a]\n[b]\nnew_group", "3: .* stonewall"),
        ("[a]\n[b]\nwait_for=a", "3: .* stonewall"),
        ("[fill]\nrw=write\n[a]", "3: .* stonewall"),
        ("[a]\nstonewall\n[b]\nname=check", "3: .* stonewall"),
        ("[global]\nrw=write", " it has no job"),
        ("[fill]\nrw=write", " it has no job"),
    ],
)
def test_a_job_whose_time_would_mean_nothing_is_refused(tmp_path, job, said):
    (tmp_path / "j.fio").write_text(job)
    with pytest.raises(InputError, match=rf"j\.fio:{said}"):
        fio.suite([1], [tmp_path / "j.fio"])


@pytest.mark.parametrize(
    "job",
    [
        "[a]\nfilename_format=$jobname.$jobnum",
        "[a]\nrw=write\nverify=md5\ndo_verify=0\n[check]\nstonewall\nverify=md5",
        "[global]\nioengine=mmap # mapped\nverify=md5\nstonewall\n[fill]\nrw=write\n[a]\nrw=read",
    ],
)
def test_a_sound_job_is_taken(tmp_path, job):
    (tmp_path / "j.fio").write_text(job)
    assert list(fio.suite([1], [tmp_path / "j.fio"]).workloads) == ["j"]


@pytest.mark.parametrize(
    ("job", "said"),
    [
        ("[a]\nrw=wirte\nsize=64k", "failed parsing rw=wirte"),
        ("[a]\nrw=write\nsize=1g", "j.fio:3: its files need --size 1 GiB"),
        ("[a]\nsize=256k\nnumjobs=4", "j.fio:2: its files need --size 1 MiB"),
    ],
)
def test_a_mistake_in_a_job_is_not_blamed_on_the_targets(bench, tmp_path, job, said):
    (tmp_path / "j.fio").write_text(job)
    done, result = bench(*TINY, "--fio-job", "j.fio", expect=2)
    assert said in done.stderr
    assert result is None


def _fio_output(*jobs):
    def job(name, group, calls, ms, error=0):
        idle = {"total_ios": 0, "short_ios": 0, "runtime": 0, "io_bytes": 0}
        busy = {**idle, "total_ios": calls, "runtime": ms, "io_bytes": calls * 512}
        busy |= {"clat_ns": {"percentile": {"50.000000": calls}}, "lat_ns": {}}
        return {
            "jobname": name,
            "groupid": group,
            "error": error,
            "read": busy,
            "write": idle,
            "trim": idle,
        }

    document = {"fio version": "3", "jobs": [job(*each) for each in jobs]}
    return f"fio: a warning {{\n{json.dumps(document, indent=2)}\ngoodbye"


def test_fios_jobs_overlap_and_its_groups_add_up():
    taken = fio.parse(
        _fio_output(("fill", 0, 99, 99), ("a", 1, 10, 4), ("b", 1, 30, 6), ("c", 2, 10, 4))
    )
    assert (taken.calls, taken.call_size, taken.ns) == (50, 512, 10_000_000)
    assert taken.measures == {"latency_p50_ns": 30}
    for output, said in [
        (_fio_output(("a", 0, 1, 1), ("check", 1, 1, 1, 84)), "error 84"),
        (_fio_output(("a", 0, 0, 0)), "no I/O"),
        (_fio_output(("a", 0, 1, 1))[:-30], "no result"),
    ]:
        with pytest.raises(TargetFailedError, match=said):
            fio.parse(output)
    with pytest.raises(TargetUnavailableError, match="too little for fio's clock"):
        fio.parse(_fio_output(("a", 0, 9, 4)))
