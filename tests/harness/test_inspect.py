"""`inspect`, on sound, crashed, damaged and foreign images."""

import lzma
import re
import subprocess

import pytest

from ctfs_harness import native


@pytest.fixture
def image(root, tmp_path):
    def unpack(name="format-1"):
        data = lzma.decompress((root / f"tests/fixtures/{name}.img.xz").read_bytes())
        (tmp_path / "img").write_bytes(data)
        return tmp_path / "img"

    return unpack


@pytest.fixture(scope="module")
def ask():
    """The program alone, which starts much sooner than the harness."""
    program = native.program("inspect.ctfs")

    def run(path, *words, expect=0):
        before = path.read_bytes() if path.is_file() else None
        done = subprocess.run([program, path, *words], capture_output=True, text=True, timeout=60)
        assert done.returncode == expect, done.stdout + done.stderr
        assert before is None or path.read_bytes() == before
        return done.stderr if expect else done.stdout

    return run


def rows(output):
    found = re.findall(r"^  (0x\w+)\.\.(0x\w+) +(.+)$", output, re.MULTILINE)
    return [(int(first, 16), int(last, 16) + 1, what) for first, last, what in found]


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def test_the_command_takes_a_path_and_an_offset_in_each_form(cli, image):
    image().chmod(0o444)
    assert "page tables" in cli("inspect", "img", expect=0).stdout
    assert "a regular file of 100 bytes" in cli("inspect", "img", "/small", expect=0).stdout
    for offset in ("0x1F000", "124k"):
        assert cli("inspect", "img", offset, expect=0).stdout.startswith("0x1f000: data of /small")


@pytest.mark.parametrize("name", ["format-1", "format-1-crashed", "format-1-kept"])
def test_the_layout_accounts_for_each_byte_once(ask, image, name):
    path = image(name)
    layout = rows(ask(path))
    assert [first for first, _, _ in layout] == [0, *(end for _, end, _ in layout[:-1])]
    assert layout[-1][1] == path.stat().st_size


def test_a_path_leads_to_all_of_its_file(ask, image):
    path = image()
    data = path.read_bytes()
    pages = rows(ask(path, "dir/./inner/../pages"))
    held = b"".join(data[first:end] for first, end, what in pages if what.startswith("data"))
    assert held[:40_000] == bytes(i * 7 % 251 for i in range(40_000))

    small = ask(path, "/dir/hard")
    assert [what for _, _, what in rows(small)] == [
        "directory entry for /small",
        "directory entry for /dir/hard",
        "inode of /small",
        "data of /small, bytes 0..4095",
    ]
    mode = int(re.search(r"(0x\w+) +mode = 0100604", small)[1], 16)
    assert ask(path, str(mode + 3)).startswith(f"{mode + 3:#x}: mode of /small = 0100604\n")
    assert re.search(r"a hole +bytes 0\.\.1048575", ask(path, "/sparse"))
    assert "entry for /nnnnnnnnnnnnnnn...nnnnnnnnnnnnnnnn\n" in ask(path, "/" + "n" * 255)


def test_a_crashed_image_is_shown_as_it_lies_and_as_recovery_leaves_it(ask, image):
    path = image("format-1-crashed")
    layout = ask(path)
    assert "not unmounted" in layout and "replaying the page table's log" in layout
    before, after = ask(path, "0x1000").split("\nAfter recovery:\n")
    assert before.startswith("0x1000: commit word of the page table's log = 0x")
    assert after == "0x1000: commit word of the page table's log = 0\n"


def test_a_damaged_image_still_has_its_names(ask, image):
    path = image()
    inode = next(first for first, _, what in rows(ask(path, "/small")) if what.startswith("inode"))
    overwrite(path, inode + 32, b"\xff" * 8)
    overwrite(path, 120, b"wrong")
    output = ask(path, "/small")
    assert "damaged: its mode is of no known type" in output and "data of /small" in output
    assert "A mount would fail: the image is damaged: the superblock's checksum" in output

    path.write_bytes(path.read_bytes()[:0x30000])
    assert "data of /dir/pages" in ask(path)
    path.write_bytes(path.read_bytes()[:100])
    assert "cut short" in ask(path)


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("/dir/absent/x", "/dir/absent: no such file in the image"),
        ("/small/x", "/small is not a directory"),
        ("/soft/x", "/soft is a symbolic link"),
        ("", "the path is empty"),
        ("0xg", "0xg: no such file"),
        ("/\x1b[2J", "/\\x1b[2J: no such file"),
        ("8388608", "past its end: it has 8388608 (0x800000) bytes"),
        ("9" * 30, "past its end"),
    ],
)
def test_a_place_that_is_not_there_is_refused(ask, image, word, said):
    assert said in ask(image(), word, expect=2)


def test_what_is_no_image_is_refused(ask, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("no image\n" * 5000)
    for name in ("empty", "text", "."):
        assert "not a ctFS image" in ask(tmp_path / name, expect=2)
    assert "No such file" in ask(tmp_path / "absent", expect=2)


def test_a_mounted_image_is_refused(cli, image):
    image()
    asking = (native.program("inspect.ctfs"), "img")
    assert "mounted" in cli("exec", "--image", "img", "--", *asking, expect=3).stderr


@pytest.mark.slow
def test_a_copy_of_ctfs_names_its_own_fields(cli, image, ref_impl_copy):
    image()
    fields = ref_impl_copy / "libctu/atlas/fields.c"
    fields.write_text(fields.read_text().replace('"link count"', '"names"'))
    assert "names = 2" in cli("inspect", "img", "/small", "--source", ref_impl_copy).stdout
