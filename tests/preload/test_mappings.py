"""Mappings of files on /ctfs. mapped.c's cases also run on the host, which shows they are right."""

import signal
import subprocess
import sys

import pytest

from ctfs_harness import native


@pytest.mark.parametrize("mode", ["sync", "strict"])
def test_c_cases(image, build, cases_of, mode):
    cases = cases_of("mapped.c")
    script = f"""for case in {" ".join(cases)}; do
        mkdir $case; '{build("mapped.c")}' $case $case; echo $case; done"""
    assert image.compare_script(script, mode=mode).split() == cases


def test_the_c_cases_hold_on_the_hosts_disk(run, build, cases_of, tmp_path):
    for case in ("holes", "times"):
        assert case in cases_of("mapped.c")
        (tmp_path / case).mkdir()
        run([build("mapped.c"), case, tmp_path / case])


def test_a_file_in_more_pieces_than_a_process_can_map(image, run, python):
    """Written backwards, each page is a physical run of its own."""
    run([native.program("mkfs.ctfs"), image.path, "--size", "300M", "--force"])
    output = image.compare(
        *python("""
        import concurrent.futures, mmap, random, zlib
        pages = 70_000
        fd = os.open("f", os.O_RDWR | os.O_CREAT)
        for page in reversed(range(pages)):
            os.pwrite(fd, page.to_bytes(4096, "little"), page * 4096)
        shared = mmap.mmap(fd, 0)
        def check(seed):
            chosen = random.Random(seed).choices(range(pages), k=20_000)
            view = memoryview(shared)
            return all(bytes(view[n * 4096 :][:4]) == n.to_bytes(4, "little") for n in chosen)
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            print(all(pool.map(check, range(2))), set(pool.map(zlib.crc32, [shared] * 2)))
        shared[-4096::4096] = b"*"
        host = os.memfd_create("host")
        print(os.write(host, shared), zlib.crc32(mmap.mmap(host, 0)))
        private = mmap.mmap(fd, 0, flags=mmap.MAP_PRIVATE)
        private[-4096::4096] = b"!"
        print(private[-4096], shared[-4096], private[:-4096] == shared[:-4096])
        private.madvise(mmap.MADV_DONTNEED)
        print(private[-4096])
        """)
    )
    assert output.split()[0] == "True"
    assert output.split()[-4:] == [str(ord("!")), str(ord("*")), "True", str(ord("*"))]


@pytest.mark.parametrize(
    "change",
    [
        "for page in random.Random(1).sample(range(pages), pages): memory[page * 4096] = 1",
        "memory[::4096] = bytes(pages)\n"
        "for page in range(0, pages, 2): memory.madvise(mmap.MADV_REMOVE, page * 4096, 4096)",
    ],
    ids=["scattered stores", "punches"],
)
def test_a_mapping_leaves_the_program_room_for_others(image, run, python, change):
    run([native.program("mkfs.ctfs"), image.path, "--size", "330M", "--force"])
    script = f"""
        import mmap, random
        pages = 70_000
        fd = os.open("f", os.O_RDWR | os.O_CREAT)
        os.ftruncate(fd, pages * 4096)
        memory = mmap.mmap(fd, 0)
        exec({change!r})
        print(len(open("/proc/self/maps").readlines()), sum(memory[::4096]) in (0, pages))
        """
    pieces, right = image.run(*python(script), "/ctfs").stdout.split()
    assert right == "True"
    assert int(pieces) < (40_000 if "REMOVE" in change else 20_000)


@pytest.mark.parametrize(
    ("reader", "writer"),
    [
        ("threading.Thread(target=look).start(); syscall(60, 0)", "pass"),
        ("look()", "resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))"),
    ],
    ids=["the reader's first thread has ended", "the writer has no descriptor to spare"],
)
def test_a_hole_that_another_program_has_read_can_be_written(image, python, reader, writer):
    script = f"""
        import mmap, resource, subprocess, threading, time
        fd = os.open("f", os.O_RDWR | os.O_CREAT)
        os.ftruncate(fd, 4096)
        def look():
            memory = mmap.mmap(fd, 0)
            time.sleep(0.1)
            print(memory[0], flush=True)
            os.read(0, 1)
            print(memory[0], flush=True)
            os._exit(0)
        if "READER" in os.environ:
            {reader}
        os.environ["READER"] = ""
        child = subprocess.Popen(sys.orig_argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        before = child.stdout.readline()
        {writer}
        os.write(fd, b"*")
        child.stdin.close()
        print(int(before), int(child.stdout.readline()))
        """
    assert image.run(*python(script), "/ctfs").stdout == f"0 {ord('*')}\n"


def test_a_store_to_a_hole_of_a_full_image_raises_sigbus(image, python):
    script = """
        import mmap
        fd = os.open("sparse", os.O_RDWR | os.O_CREAT)
        os.ftruncate(fd, 1 << 30)
        memory = mmap.mmap(fd, 0)
        filler = os.open("filler", os.O_WRONLY | os.O_CREAT)
        for size in (1 << 20, 4096):
            while not attempt(os.posix_fallocate, filler, os.fstat(filler).st_size, size):
                pass
        print(memory[5], flush=True)
        memory[5] = 1
        """
    assert image.run(*python(script), "/ctfs", expect=-signal.SIGBUS).stdout == "0\n"
    image.fsck()


def test_holes_are_right_in_an_image_that_other_users_may_write(image, build):
    """They could not reach what stands in for a hole, so one that is read gets a page."""
    image.path.chmod(0o666)
    image.run(build("mapped.c"), "stopped", "/ctfs")
    image.fsck()


def test_a_backup_has_a_late_store(image, python, tmp_path):
    script = f"""
        import mmap, subprocess
        def back_up():
            subprocess.run(["rsync", "-a", "--modify-window=-1", "f", "{tmp_path}"], check=True)
            print(read("{tmp_path}/f"))
        write("f", "old")
        memory = mmap.mmap(os.open("f", os.O_RDWR), 0)
        for text in (b"old", b"new", b"end"):
            memory[:] = text
            subprocess.run(["sleep", "0.03"])
            back_up()
        """
    assert image.run(*python(script), "/ctfs").stdout.split() == ["old", "new", "end"]


def test_code_runs_from_an_image_that_lies_where_none_may(image, run, build):
    """Containers mount /dev/shm so."""
    isolated = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    library = build("int answer(void) { return 42; }", "-shared", "-fPIC")
    code = "import ctypes; print(ctypes.CDLL('/ctfs/library').answer())"
    folder = image.path.parent
    script = f'mount --bind {folder} {folder} && mount -o remount,bind,noexec {folder} && exec "$@"'
    image.run("cp", library, "/ctfs/library")
    argv = [*isolated, "sh", "-c", script, "sh", *image.prefix(), sys.executable, "-c", code]
    assert run(argv).stdout == "42\n"
