"""Results folders that have lost their hidden manifest."""

import json
import shutil
import zipfile

import pytest

from ctfs_harness.crash import storage
from ctfs_harness.errors import InputError
from ctfs_harness.results import ResultsFolder

FILES = ["junit.xml", "ref-impl.zip", "report.html", "result.json"]


@pytest.fixture
def copy(fake, tmp_path):
    fake("out", count=4)
    return shutil.copytree(tmp_path / "out", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))


def test_a_copy_is_reported_again(cli, findings, copy):
    cli("report", "copy", expect=1)
    assert findings("copy") == findings("out")
    assert (copy / ".ctfs-harness").read_text().split() == FILES


def test_a_copy_is_resumed(fake, findings, copy):
    fake(copy.name, count=4, resume=True)
    assert findings("copy") == findings("out")


@pytest.mark.parametrize("name", FILES)
def test_a_foreign_file_in_a_copy_is_still_refused(copy, name):
    (copy / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} was not written by ctfs-harness"):
        storage.open_folder(copy)
    assert (copy / name).read_text() == "mine"


def pytests_own_junit(path):
    case = '<testcase classname="crash.test_mine" name="test_it" time="0.1" />'
    path.write_text(f'<?xml version="1.0"?><testsuites><testsuite>{case}</testsuite></testsuites>')


def page_about_the_harness(path):
    path.write_text("<!doctype html><title>Mine</title><svg><title>a · ctfs-harness</title></svg>")


def archive_with_a_file_added(path):
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("ref-impl/notes.txt", "mine")


def link_to_our_page(path):
    path.unlink()
    path.symlink_to("../out/report.html")


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("junit.xml", pytests_own_junit),
        ("report.html", page_about_the_harness),
        ("report.html", link_to_our_page),
        ("ref-impl.zip", archive_with_a_file_added),
    ],
)
def test_a_users_file_that_resembles_ours_is_neither_replaced_nor_removed(copy, name, make):
    make(copy / name)
    with pytest.raises(InputError, match=f"{name} was not written by ctfs-harness"):
        storage.open_folder(copy)
    with ResultsFolder(copy, ()) as folder:
        folder.remove()
    assert [path.name for path in copy.iterdir()] == [name]


@pytest.mark.parametrize(
    "change", [{"versions": {"other-tool": "1"}}, {"machine": None}, {"kind": "soup"}]
)
def test_only_a_result_of_ours_vouches(copy, result, change):
    (copy / "result.json").write_text(json.dumps({**result("copy"), **change}))
    with pytest.raises(InputError, match=r"result\.json was not written by ctfs-harness"):
        storage.open_folder(copy)


def test_a_result_vouches_only_for_its_own_kind_of_run(copy, root):
    shutil.copy(root / "tests/fixtures/results/bench/result.json", copy)
    with pytest.raises(InputError, match=r"junit\.xml was not written by ctfs-harness"):
        storage.open_folder(copy)
