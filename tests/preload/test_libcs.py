"""The patcher: against objdump, on a libc that it cannot decode, and on other versions of glibc."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from ctfs_harness import launcher, native, sources
from ctfs_harness.cache import cache_dir

LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")
LINKER = Path("/lib64/ld-linux-x86-64.so.2")
CASES = ("interception.c", "processes.c", "own_calls.c", "blocked.c")

DUMP_CODE = """import sys
for line in open("/proc/self/maps"):
    span, rights, offset, _, _, *name = line.split()
    if "x" in rights and name == [sys.argv[1]]:
        start, end = (int(address, 16) for address in span.split("-"))
        with open("/proc/self/mem", "rb") as memory, open(sys.argv[2], "r+b") as copy:
            memory.seek(start)
            copy.seek(int(offset, 16))
            copy.write(memory.read(end - start))
"""


@pytest.mark.parametrize("library", [LIBC, LINKER], ids=["libc", "linker"])
def test_the_patches_agree_with_objdump(image, run, tmp_path, library):
    copy = Path(shutil.copy(library, tmp_path))
    image.run(sys.executable, "-Sc", DUMP_CODE, library.resolve(), copy)
    before, after = library.read_bytes(), copy.read_bytes()
    listing = run(["objdump", "-d", "--no-show-raw-insn", library]).stdout
    code = [(int(at, 16), text) for at, text in re.findall(r"(?m)^ +([0-9a-f]+):\t(.*)", listing)]
    targets = {int(at, 16) for at in re.findall(r"\t(?:j\w+|call) +([0-9a-f]+) ", listing)}

    restored, patched = bytearray(after), 0
    for index, (at, text) in enumerate(code):
        if text.strip() != "syscall":
            continue
        near = [place for place, _ in code[index - 2 : index + 4]]
        start = next((at for at in near[:3] if (after[at], before[at] == 0xE9) == (0xE9, False)), 0)
        if not start or after[at : at + 2] == before[at : at + 2]:
            assert re.fullmatch(r"mov +\$0xf,%rax", code[index - 1][1]), f"{at:#x} is not patched"
            continue
        end = next(place for place in near[3:] if place >= start + 5 and after[place] != 0xCC)
        assert not targets & set(range(start + 1, end))
        restored[start:end] = before[start:end]
        patched += 1
    assert patched > 10
    assert restored == before, "something other than a site has changed"


def test_a_site_that_cannot_be_patched_is_left_to_the_net(image, run, tmp_path):
    data = bytearray(LIBC.read_bytes())
    mkdir = int(re.search(r"(?m)^(\w+) . mkdir@", run(["nm", "-D", LIBC]).stdout)[1], 16)
    data[data.index(b"\xc3", mkdir) + 1] = 0x06  # on the way of errors; not an instruction
    build_id = re.search(r"Build ID: (\w+)", run(["readelf", "-n", LIBC]).stdout)
    data[data.index(bytes.fromhex(build_id[1]))] ^= 1
    (tmp_path / LIBC.name).write_bytes(data)
    copy = Path(shutil.copy(tmp_path / LIBC.name, tmp_path / "as-loaded"))
    script = f"import os; os.mkdir('/ctfs/made'); print(os.listdir('/ctfs'))\n{DUMP_CODE}"
    argv = ["env", f"LD_LIBRARY_PATH={tmp_path}", sys.executable, "-Sc", script]
    assert image.run(*argv, tmp_path / LIBC.name, copy).stdout == "['made']\n"
    assert copy.read_bytes() != data
    assert copy.read_bytes()[mkdir : mkdir + 16] == data[mkdir : mkdir + 16]


def run_cases(image, run, build, cases_of, version, folder, *flags, library=None):
    flags += (
        "-ldl",
        f"-Wl,--dynamic-linker={folder / LINKER.name},--disable-new-dtags,-rpath,{folder}",
    )
    prefix = [*image.prefix()[:-1], *(["--preload", library] if library else []), "--"]
    says_version = "#include <stdio.h>\n#include <gnu/libc-version.h>\n"
    says_version += "int main(void) { return puts(gnu_get_libc_version()) < 0; }"
    assert run([*prefix, build(says_version, *flags)]).stdout.strip() == version
    for source in CASES:
        for case in cases_of(source):
            folder = f"{launcher.MOUNT_POINT}/{case}"
            run([*prefix, "mkdir", folder])
            run([*prefix, build(source, *flags), case, folder])
    run([*prefix, "cp", build("processes.c", *flags), "/ctfs/early"])
    for case in ("offsets", "threads"):
        run([*prefix, "/ctfs/early", case, "/ctfs"])
    image.fsck()


def newer_debian_libc(run):
    """Debian 13's, from the mirror that this machine uses."""
    folder = cache_dir("glibc-trixie")
    if not (folder / "tree").exists():
        if not shutil.which("apt-get"):
            pytest.skip("needs apt-get")
        asked = ["--no-release-info", "--format", "$(REPO_URI) $(COMPONENT)"]
        lines = run(["apt-get", "indextargets", *asked]).stdout.splitlines()
        mirrors = [line.split()[0] for line in lines if line.endswith("/debian/ main")]
        if not mirrors:
            pytest.skip("needs a Debian mirror among apt's sources")
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        (folder / "sources.list").write_text(f"deb {mirrors[0]} trixie main\n")
        (folder / "status").touch()
        settings = {
            "Dir::Etc::SourceList": folder / "sources.list",
            "Dir::Etc::SourceParts": folder / "none",
            "Dir::State::lists": folder / "lists",
            "Dir::State::status": folder / "status",
            "Dir::Cache": folder,
        }
        apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
        run([*apt, "update"], env=os.environ)
        run([*apt, "download", "libc6"], env=os.environ, cwd=folder)
        run(["dpkg-deb", "-x", next(folder.glob("libc6_*.deb")), folder / "partial"])
        shutil.rmtree(folder / "lists")
        (folder / "partial").rename(folder / "tree")
    return folder / "tree/usr/lib/x86_64-linux-gnu"


def conda_sysroot(run, version):
    folder = cache_dir("glibc-conda") / version
    if not list(folder.glob("conda-meta/libgcc-*")):
        if not shutil.which("micromamba"):
            pytest.skip("needs micromamba, for conda-forge's sysroot_linux-64")
        create = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge"]
        run([*create, f"sysroot_linux-64={version}", "libgcc"], env=os.environ)
    return folder / "x86_64-conda-linux-gnu/sysroot"


@pytest.mark.slow
def test_glibc_2_41(image, run, build, cases_of):
    """It cancels threads in a new way, and spawns with clone3."""
    run_cases(image, run, build, cases_of, "2.41", newer_debian_libc(run))


@pytest.mark.slow
def test_glibc_2_28(image, run, build, cases_of, tmp_path):
    """Its libpthread makes system calls too. The library must be built for so old a glibc."""
    root = conda_sysroot(run, "2.28")
    flags = (f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64")
    env = {"CFLAGS": " ".join(flags)}
    cmake, ninja = native.build_tool("cmake"), native.build_tool("ninja")
    configure = [cmake, "-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}", "-B", tmp_path]
    run([*configure, "-S", sources.source_root()], env=env)
    run([cmake, "--build", tmp_path, "--target", "ctfs-preload"])
    library = tmp_path / "lib/libctfs-preload.so"
    unwinder = root.parents[1] / "lib"  # Debian's libgcc_s needs a newer glibc.
    flags += (str(unwinder / "libgcc_s.so.1"), f"-Wl,-rpath,{unwinder}")
    run_cases(image, run, build, cases_of, "2.28", root / "lib64", *flags, library=library)
