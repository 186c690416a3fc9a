"""System calls on /ctfs. Each case also runs on a plain directory, which shows that it is right."""

import errno

import pytest


@pytest.mark.parametrize("from_ctfs", [False, True], ids=["preloaded", "early"])
@pytest.mark.parametrize("source", ["interception.c", "processes.c", "own_calls.c", "blocked.c"])
def test_c_cases(image, build, cases_of, source, from_ctfs):
    cases = cases_of(source)
    assert len(cases) >= 8
    program = "./program" if from_ctfs else build(source)
    script = f"""cp '{build(source)}' program; export LD_LIBRARY_PATH={"$PWD" * from_ctfs}
        for case in {" ".join(cases)}; do mkdir $case; '{program}' $case $case; echo $case; done"""
    assert image.compare_script(script).split() == cases


def test_linuxs_errnos(image, python):
    output = image.compare(
        *python("""
        show(write, "n" * 255)
        show(write, "n" * 256)
        show(os.stat, "a/" * 2048)
        show(os.link, "n" * 255, "a/" * 2048)
        os.symlink("loop", "loop")
        show(read, "loop")
        os.symlink(top + "/absolute-loop", "absolute-loop")
        show(read, "absolute-loop")
        show(os.chdir, "n" * 255)
        show(os.mkdir, top)
        """)
    )
    assert output.split() == ["4", *["ENAMETOOLONG"] * 3, "ELOOP", "ELOOP", "ENOTDIR", "EEXIST"]


def test_a_file_past_the_largest_partition(image, python):
    """It earns no SIGXFSZ, which would end the script."""
    script = """
        import signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        fd = os.open("big", os.O_RDWR | os.O_CREAT)
        most = max(1 << bits for bits in range(62) if not attempt(os.ftruncate, fd, 1 << bits))
        show(os.pwrite, fd, b"x", most - 1)
        show(os.pwrite, fd, b"x", most)
        show(os.ftruncate, fd, most + 1)
        show(os.posix_fallocate, fd, most, 1)
        print(os.fstat(fd).st_size == most >= 64 << 30)
        """
    found = image.run(*python(script), "/ctfs").stdout.split()
    assert found == ["1", "EFBIG", "EFBIG", "EFBIG", "True"]
    image.fsck()


def test_attributes_and_at_calls(image, python):
    output = image.compare(
        *python("""
        os.umask(0o027)
        os.mkdir("dir")
        at = os.open("dir", os.O_PATH)
        write("file", dir_fd=at)
        os.symlink("file", "link", dir_fd=at)
        os.link("file", "other", src_dir_fd=at)
        os.rename("other", "moved", dst_dir_fd=at)
        os.utime("dir/file", ns=(1, 2_000_000_003))
        os.mknod("node", 0o100666)
        for name in "dir/file", "dir/link", "node":
            status = os.lstat(name)
            print(oct(status.st_mode), status.st_nlink, status.st_size)
        print(os.stat("link", dir_fd=at).st_mtime_ns, sorted(os.listdir("dir")))
        fd = os.open("dir/file", os.O_RDWR | os.O_APPEND)
        os.unlink("file", dir_fd=at)
        os.unlink("dir/moved")
        print(os.writev(fd, [b"ab", b"cd"]), os.preadv(fd, [bytearray(3), bytearray(9)], 1))
        print(os.fstat(fd).st_nlink, read(f"/proc/self/fd/{fd}"), os.isatty(fd))
        os.set_inheritable(fd, True)
        os.set_blocking(fd, False)
        print(os.get_inheritable(fd), os.get_blocking(fd))
        show(os.read, at, 1)
        copy = os.open("copy", os.O_RDWR | os.O_CREAT)
        print(os.copy_file_range(fd, copy, 99, 2), os.copy_file_range(copy, copy, 2, 0, 9))
        print(os.lseek(copy, 0, os.SEEK_CUR), os.pread(copy, 99, 0))
        show(os.copy_file_range, copy, copy, 4, 0, 2)
        show(os.copy_file_range, copy, fd, 1, 0)
        os.mkdir("gone"); os.chdir("gone"); os.rmdir("../gone")
        show(os.getcwd)
        show(write, "file")
        """)
    )
    assert "0o100640 2 4" in output
    assert "0 textabcd False" in output


def test_paths_cross_the_mount_point_both_ways(image, python, tmp_path):
    script = """
        host = sys.argv[1]
        write("inside", "ctfs"); write(host + "/outside", "host")
        os.makedirs("a/b")
        os.symlink(host, "to-host"); os.symlink("/ctfs", host + "/to-ctfs")
        os.symlink("../.." + host + "/outside", "a/relative")
        os.symlink("/ctfs/made", host + "/dangling")
        os.symlink("to-ctfs/ping", host + "/pong"); os.symlink(host + "/pong", "ping")
        root, here = os.open("/", os.O_RDONLY), os.open(".", os.O_RDONLY)
        up = "../" * host.count("/")
        for path in ("//ctfs/inside", "/./ctfs/../ctfs/inside", f"{host}/{up}ctfs/inside",
                     host + "/to-ctfs/inside", "to-host/to-ctfs/a/b/../../inside",
                     f"/proc/self/fd/{here}/inside", f"/dev/fd/{root}/ctfs/inside",
                     "/proc/self/cwd/inside", "/proc/self/root/ctfs/inside"):
            assert read(path) == "ctfs", path
        assert read("ctfs/inside", dir_fd=root) == "ctfs"
        for path in (f"..{host}/outside", f"a/b/../../../..{host}/outside", "to-host/outside",
                     "a/relative", f"{host}/to-ctfs/..{host}/outside"):
            assert read(path) == "host", path
        assert attempt(read, "ping") == "ELOOP"
        assert os.path.samestat(os.stat(".."), os.stat("/")) and os.path.ismount("/ctfs")

        write(host + "/dangling", "through")
        assert read("made") == "through"
        os.rename("to-host/outside", "to-host/renamed")
        os.rename(host + "/to-ctfs/made", "renamed")
        for call in os.rename, os.link:
            assert attempt(call, "inside", host + "/new") == "EXDEV"
            assert attempt(call, "to-host/renamed", "new") == "EXDEV"
        assert attempt(os.rmdir, "/ctfs") == "EBUSY"

        assert os.readlink(f"/proc/self/fd/{os.open('a/../inside', 0)}") == "/ctfs/inside"
        os.chdir("a/b")
        assert os.getcwd() == os.readlink("/proc/self/cwd") == "/ctfs/a/b"
        os.chdir("../../to-host")
        assert os.getcwd() == host and read("renamed") == "host"
        os.fchdir(here)
        print(*sorted(os.listdir()))
        """
    found = image.run(*python(script), tmp_path.resolve(), "/ctfs").stdout
    assert found.split() == ["a", "inside", "ping", "renamed", "to-host"]
    assert {path.name for path in tmp_path.iterdir()} == {"dangling", "pong", "renamed", "to-ctfs"}
    image.fsck()


def test_nothing_is_made_at_the_hosts_ctfs(image, python, tmp_path):
    """The fixture looks at the host afterwards."""
    script = """
        host = sys.argv[1]
        write(host + "/file")
        os.symlink("/", host + "/top"); os.symlink("/ctfs", host + "/dangling")
        os.chdir("/")
        for path in "/ctfs", "ctfs", "//ctfs/", "/proc/../ctfs", host + "/top/ctfs":
            for call in (os.mkdir, os.mkfifo, write, socket.socket(socket.AF_UNIX).bind,
                         lambda path: os.symlink("x", path),
                         lambda path: os.link(host + "/file", path),
                         lambda path: os.rename(host + "/file", path)):
                show(call, path)
        show(write, host + "/dangling")
        """
    found = image.run(*python(script), tmp_path, "/ctfs").stdout.split()
    each = ["EEXIST", "EEXIST", "EISDIR", "EADDRINUSE", "EEXIST", "EXDEV", "EXDEV"]
    assert found == [*each * 5, "EISDIR"]


def test_what_is_not_supported_gives_its_errno(image, python):
    refusals = {
        'os.mkfifo("fifo")': errno.EPERM,
        'socket.socket(socket.AF_UNIX).bind("socket")': errno.EPERM,
        'os.setxattr("file", "user.a", b"")': errno.EOPNOTSUPP,
        'os.getxattr(fd, "user.a")': errno.EOPNOTSUPP,
        'os.getxattr("missing", "user.a")': errno.ENOENT,
        'os.copy_file_range(fd, os.memfd_create("m"), 1)': errno.EXDEV,
        "fcntl.ioctl(fd, 0x40049409, fd)": errno.EOPNOTSUPP,
        "fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)": errno.EINVAL,
        "select.epoll().register(fd)": errno.EPERM,
    }
    lines = ['write("file"); fd = os.open("file", os.O_RDWR)']
    lines += [f"show(lambda: {call})" for call in refusals]
    found = image.run(*python("\n".join(lines)), "/ctfs").stdout.split()
    assert [getattr(errno, name) for name in found] == list(refusals.values())


def test_writers_are_killed_while_others_work(image, python):
    """Each appends numbered records, and then tells the parent. One record may be untold."""
    script = """
        import mmap, random, signal, time
        told, chance = memoryview(mmap.mmap(-1, 32)).cast("q"), random.Random(6)
        record = lambda number: b"%08d" % number * 25

        def start(writer):
            if pid := os.fork():
                return pid
            log = os.open(f"log{writer}", os.O_RDWR | os.O_CREAT | os.O_APPEND)
            scratch = os.open(f"scratch{writer}", os.O_RDWR | os.O_CREAT)
            os.unlink(f"scratch{writer}")
            os.write(scratch, bytes(100_000))
            for number in range(os.fstat(log).st_size // 200, 20_000):
                fcntl.lockf(log, fcntl.LOCK_EX)
                os.write(log, record(number))
                told[writer] = number + 1
                for _ in range(10):
                    os.close(os.open(f"new{writer}", os.O_CREAT))
                    os.rename(f"new{writer}", "shared")
            os._exit(0)

        pids = [start(writer) for writer in range(4)]
        for kill in range(204):
            time.sleep(chance.random() / 300)
            writer = chance.randrange(4) if kill < 200 else kill - 200
            os.kill(pids[writer], signal.SIGKILL)
            assert os.waitpid(pids[writer], 0)[1] in (0, signal.SIGKILL)
            if kill < 200:
                pids[writer] = start(writer)
        for writer in range(4):
            with open(f"log{writer}", "rb") as log:
                data = log.read()
            assert len(data) // 200 >= told[writer] > 0
            assert data == b"".join(map(record, range(len(data) // 200)))
        for name in os.listdir():
            os.unlink(name)
        """
    empty = image.fsck()
    image.run(*python(script), "/ctfs")
    assert image.fsck() == empty
