"""What a results folder keeps of a guest's failures. The worker is fake_worker.py."""

import zipfile

import pytest
from click.testing import CliRunner

from ctfs_harness.cli import cli as harness
from ctfs_harness.crash import runner, storage
from ctfs_harness.crash.failures import workload_of
from ctfs_harness.crash.recordings import Recordings
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.workloads import worker_text


@pytest.fixture(autouse=True)
def records(monkeypatch):
    monkeypatch.setenv("FAKE_RECORDS", "1")


def assert_has_its_recordings(folder):
    """Each failure's is that of the very run that it shows, and there is no other."""
    failures = storage.load(folder).failures
    assert failures
    for failure in failures:
        expected = (worker_text(workload_of(failure)) + failure.mode) * 1000
        assert Recordings().text(failure, folder) == expected
        assert len(failure.finding.recording) < 100
    with zipfile.ZipFile(folder / "recordings.zip") as archive:
        assert len(archive.namelist()) == len(failures)
    assert (folder / "recordings.zip").stat().st_size < 5000


def test_only_those_of_the_shrunk_failures_stay(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    assert all(each.calls < each.original_calls for each in fake("out", count=9).failures)
    assert_has_its_recordings(tmp_path / "out")

    (tmp_path / "out/.ctfs-harness").unlink()  # as in a copy
    assert fake("out", count=1).verdict == "pass"
    assert not (tmp_path / "out/recordings.zip").exists()


def test_merged_shards_have_them(fake, tmp_path):
    for shard, mode in ((1, "a"), (2, "b")):
        fake(mode, count=6, shard=(shard, 2))
    assert not (tmp_path / "a/recordings.zip").exists()
    words = ["report", *(str(tmp_path / name) for name in "ab"), "--out", str(tmp_path / "all")]
    assert CliRunner().invoke(harness, words, catch_exceptions=False).exit_code == 1
    assert_has_its_recordings(tmp_path / "all")


def test_an_interrupted_campaign_keeps_them(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_AHEAD", 2)

    def make(index):
        if index == 7:
            raise KeyboardInterrupt
        return fake.workload(index)

    with pytest.raises(KeyboardInterrupt):
        fake("out", count=9, make=make)
    fake("out", count=1, seed=1)
    assert_has_its_recordings(tmp_path / "out/interrupted-1")
    # Shrinking, which would make new ones, gets no worker.
    fake("out/interrupted-1", count=9, resume=True, faults="none " * 10 + "input " * 400)
    assert_has_its_recordings(tmp_path / "out/interrupted-1")


@pytest.mark.parametrize("content", [None, b"", b"PK\5\6" + bytes(18)])
def test_a_lost_recording_is_named(fake, tmp_path, content):
    failure, path = fake("out", count=4).failures[0], tmp_path / "out/recordings.zip"
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=r"recordings\.zip"):
        Recordings().text(failure, path.parent)


def test_a_target_that_cannot_be_set_up_is_reported_once(fake, result):
    with pytest.raises(CannotRunError, match="planted error"):
        fake("out", faults="target " * 54)
    assert [gap for gap in result("out")["incomplete"] if "planted" in gap] == ["planted error"]
