"""Linux's less usual calls: each is served, refused, or known to have nothing to do with ctFS."""

import os
import re
import socket
import subprocess

import pytest

from ctfs_harness import native, sources

PRELOAD = sources.source_root() / "ref-impl/preload"


def test_every_call_has_a_row(run, tmp_path):
    """The kernel's headers have the older calls, and ours the newer, with no gap."""
    (tmp_path / "all.c").write_text("#include <asm/unistd.h>\n")
    macros = run([*native.compiler("CC"), "-dM", "-E", tmp_path / "all.c"]).stdout
    linux = {name: int(n) for name, n in re.findall(r"#define __NR_(\w+) (\d+)", macros)}
    header = (PRELOAD / "numbers.h").read_text()
    newer = {name: int(n) for name, n in re.findall(r"#define NR_(\w+) (\d+)", header)}
    limit = newer.pop("LIMIT")
    assert all(linux.get(name, number) == number for name, number in newer.items())
    numbers = linux | newer
    rows = re.findall(r"\[(?:SYS|NR)_(\w+)\] =", (PRELOAD / "table.c").read_text())
    assert sorted(numbers[name] for name in rows) == [*range(337), *range(424, limit)]
    assert max(linux.values()) < limit


def test_a_call_with_no_row_does_not_reach_the_kernel(image, build, python):
    """A filter stands in for a newer kernel, to which any unknown call is a success."""
    source = """#include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    int pretend(void) {
        struct sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, 400, 1, 0),
            BPF_JUMP(BPF_JMP | BPF_JGE, 600, 0, 1),
            BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, rules});
    }"""
    command = python("""
        assert ctypes.CDLL(sys.argv[1]).pretend() == 0
        print(*(syscall(number, os.open(".", 0), b"name") for number in (400, 600, 0x40000002)))
        """)
    command += (build(source, "-shared", "-fPIC"),)
    assert image.run(*command, "/ctfs").stdout.split() == ["ENOSYS"] * 3
    assert subprocess.check_output([*command, image.plain]).split() == [b"0"] * 3


def test_calls_for_other_kinds_of_descriptor_give_linuxs_errno(image, python):
    output = image.compare(
        *python("""
        write("file")
        fd, room = os.open("file", os.O_RDWR), ctypes.create_string_buffer(256)
        sockets = (42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 54, 55, 288, 307)
        print(*{syscall(number, fd, room, 16, 0, 0, 0) for number in sockets})
        print(syscall(299, fd, room, 1, 0, 0), syscall(232, fd, room, 1, 0), syscall(308, fd, 0))
        print(syscall(287, fd, room), syscall(255, fd, 1), syscall(289, fd, room, 8, 0))
        print(syscall(424, fd, 0, 0, 0), syscall(276, fd, os.pipe()[1], 1, 0))
        print(syscall(278, fd, struct.pack("PN", ctypes.addressof(room), 1), 1, 0))
        """)
    )
    assert output.split()[:3] == ["ENOTSOCK", "ENOTSOCK", "EINVAL"]


def test_hidden_paths_and_descriptors_are_refused(image, python, tmp_path):
    refusals = {
        "syscall(165, b'/ctfs/file', host + b'/missing', 0, 4096, 0)": "EPERM",  # bind mount
        "syscall(431, -1, 3, b'key', b'file', os.open('.', 0))": "EPERM",  # fsconfig
        "syscall(431, -1, 5, b'key', 0, fd)": "EPERM",
        "syscall(433, -100, b'.', 0)": "EPERM",  # fspick
        "syscall(321, 7, struct.pack('PII', ctypes.addressof(name), 0, 0), 16)": "EPERM",  # bpf
        "syscall(179, 0, b'file', 0, 0)": "ENOTBLK",  # quotactl
        "syscall(445, -1, 1, struct.pack('=Qi', 1, fd), 0)": "EBADFD",  # landlock_add_rule
        "syscall(312, os.getpid(), os.getpid(), 0, fd, os.open('.', 0))": "EPERM",  # kcmp
        "syscall(438, os.pidfd_open(os.getpid()), fd, 0)": "EPERM",  # pidfd_getfd
        "syscall(209, aio.value, 1, ctypes.byref(ctypes.c_char_p(request)))": "EBADF",  # io_submit
        "syscall(30, segment, mapped, 0o40000)": "EINVAL",  # shmat over a mapping
        "syscall(440, os.pidfd_open(os.getpid()), struct.pack('PN', mapped, 4), 1, 4, 0)": "EINVAL",
        "attempt(unix.sendto, b'x', 'file')": "ECONNREFUSED",
        "attempt(unix.sendmsg, [b'x'], [], 0, '/ctfs/file')": "ECONNREFUSED",
        "syscall(272, 0x400)": "EINVAL",  # unshare of descriptors, with a second thread
        "syscall(157, 59, 0, 0, 0, 0)": "EINVAL",  # taking the net away
    }
    setup = """import _thread, mmap, time
write("file"); fd, host = os.open("file", os.O_RDWR), os.fsencode(sys.argv[1])
name, aio = ctypes.create_string_buffer(b"file"), ctypes.c_ulong()
assert syscall(206, 1, ctypes.byref(aio)) == 0 == syscall(272, 0x400)
request = struct.pack("QIIHhIQQq16x", 0, 0, 0, 0, 0, fd, ctypes.addressof(name), 1, 0)
unix = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
mapping = mmap.mmap(fd, 4)
mapped, segment = ctypes.addressof(ctypes.c_char.from_buffer(mapping)), syscall(29, 0, 4096, 0o600)
syscall(30, segment, 0, 0); syscall(31, segment, 0, 0)
_thread.start_new_thread(time.sleep, (600,))
"""
    script = setup + "\n".join(f"print({call})" for call in refusals)
    found = image.run(*python(script), tmp_path, "/ctfs").stdout.split()
    assert dict(zip(refusals, found, strict=True)) == refusals


def test_a_datagram_follows_a_link_out_of_ctfs(image, python):
    script = """
        path = f"{sys.argv[1]}/{os.getpid()}"
        server, client = (socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in "ab")
        server.bind(path); os.symlink(path, "link")
        client.sendto(b"one", "link"); client.sendmsg([b"two"], [], 0, top + "/link")
        print(server.recv(9), server.recv(9))
        """
    assert image.compare(*python(script), image.path.parent) == "b'one' b'two'\n"


def test_descriptors_pass_through_sockets(image, python):
    output = image.compare(
        *python("""
        near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        if not os.fork():
            fd = os.open("file", os.O_RDWR | os.O_CREAT)
            os.write(fd, b"sent text"); os.lseek(fd, 5, 0); fcntl.flock(fd, fcntl.LOCK_EX)
            socket.send_fds(near, [b"x"], [fd, os.open(".", 0), os.pipe()[0], fd])
            os._exit(0)
        os.wait()
        rival = os.open("file", os.O_RDONLY)
        os.unlink("file")
        show(fcntl.flock, rival, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for flags in socket.MSG_PEEK, socket.MSG_CMSG_CLOEXEC:
            fds = struct.unpack("4i", far.recvmsg(1, 64, flags)[1][0][2])
            print(fds, os.read(fds[0], 2), os.lseek(fds[3], 0, 1), os.get_inheritable(fds[0]))
            print(os.listdir(fds[1]), os.read(fds[2], 1))
            for fd in fds:
                os.close(fd)
        show(fcntl.flock, rival, fcntl.LOCK_EX | fcntl.LOCK_NB)

        def messages(*controls):
            address = ctypes.addressof
            rows = (struct.pack("PIPNPNi4xI4x", 0, 0, 0, 0, address(c), len(c), 0, 9)
                    for c in controls)
            return ctypes.create_string_buffer(b"".join(rows))

        rights = [ctypes.create_string_buffer(struct.pack("Niii", 20, 1, 1, fd), 24)
                  for fd in (0, rival, -1)]
        print(syscall(307, near.fileno(), messages(*rights), 3, 0))
        print(syscall(299, far.fileno(), messages(*rights), 2, 0, 0))
        print(os.pread(struct.unpack("Niii4x", rights[1])[3], 4, 0))
        """)
    )
    assert output.split()[0] == "EAGAIN"
    assert "b'te' 7 True" in output
    assert output.endswith("None\n2\n2\nb'sent'\n")
    assert "Files: 0" in image.fsck()


def test_a_receiver_outside_exec_can_neither_read_nor_write(image, python):
    near, far = socket.socketpair()
    script = """
        write("file")
        socket.send_fds(socket.socket(fileno=int(sys.argv[1])), [b"x"], [os.open("file", 2)])
        """
    with near, far:
        image.run(*python(script), near.fileno(), "/ctfs", pass_fds=[near.fileno()])
        with os.fdopen(socket.recv_fds(far, 1, 1)[1][0], "r+b", buffering=0) as received:
            with pytest.raises(OSError, match="Invalid argument"):
                received.read(1)
            with pytest.raises(OSError, match="not connected"):
                received.write(b"x")
    assert image.run("cat", "/ctfs/file").stdout == "text"


def test_sendfile_and_splice(image, python):
    output = image.compare(
        *python("""
        import zlib
        data = bytes(range(251)) * 2000
        new = lambda name, flags=0: os.open(name, os.O_RDWR | os.O_CREAT | flags)
        tell = lambda fd: os.lseek(fd, 0, os.SEEK_CUR)
        source, host = new("source"), os.memfd_create("host")
        os.write(source, data)
        for out, into in (new("a"), source), (host, source), (new("b"), host):
            os.lseek(into, 7, 0)
            print(os.sendfile(out, into, None, 1 << 30), os.sendfile(out, into, 1, 5))
            print(tell(into), tell(out), zlib.crc32(os.pread(out, 1 << 20, 0)))

        near, far = socket.socketpair()
        for reader, writer in os.pipe(), (far.fileno(), near.fileno()):
            os.set_blocking(writer, writer != near.fileno())
            got = b""
            os.lseek(source, 0, 0)
            while len(got) < len(data):
                if isinstance(sent := attempt(os.sendfile, writer, source, None, 1 << 30), int):
                    assert tell(source) == len(got) + sent
                while len(got) < tell(source):
                    got += os.read(reader, 1 << 20)
            print(got == data)

        reader, writer = os.pipe()
        out = new("spliced")
        print(os.splice(source, writer, 10, 3), os.splice(reader, out, 4))
        print(os.splice(reader, out, 99, None, 8), tell(out), os.pread(out, 99, 0))
        show(os.splice, reader, out, 1, flags=os.SPLICE_F_NONBLOCK)
        os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        show(os.splice, source, writer, 1, 0, flags=os.SPLICE_F_NONBLOCK)
        show(os.splice, source, out, 1)
        show(os.splice, reader, out, 1, 0)
        show(os.splice, reader, os.open("a", os.O_RDONLY), 1)
        show(os.sendfile, new("a", os.O_APPEND), source, 0, 1)
        show(os.sendfile, out, os.open("a", os.O_WRONLY), 0, 1)
        show(os.sendfile, out, reader, None, 1)
        show(os.sendfile, out, os.open(".", 0), 0, 1)
        show(os.sendfile, out, source, 1 << 30, 1)
        """)
    )
    assert output.startswith("501993 5\n")
    assert "True\nTrue\n10 4\n6 4 " in output


def test_openat2_keeps_its_rules(image, python):
    """Seeded paths over a small tree, under each rule."""
    output = image.compare(
        *python("""
        import random
        os.makedirs("in/dir"); write("file", "outer"); write("in/file", "inner")
        links = dict(up="..", down="dir", slash="/", far="/file", near="./file", loop="loop",
                     gone="none")
        for name, target in links.items():
            os.symlink(target, "in/" + name)
        start, chance = os.open("in", os.O_PATH), random.Random(1)
        known = {os.stat(name)[1:3]: name for name in (".", "in", "in/dir", "file", "in/file")}

        def openat2(dir, path, flags=0, rules=0, mode=0):
            fd = syscall(437, dir, path.encode(), struct.pack("QQQ", flags, mode, rules), 24)
            if isinstance(fd, str):
                return fd
            status = os.fstat(fd)
            os.close(fd)
            return known.get(status[1:3], "other")

        for _ in range(1500):
            rules = chance.choice([8, 16, 8 | 4, 16 | 4, 16 | 1, 4])
            names = [*links, "dir", "file", "none", ".", *([] if rules == 4 else ["..", ""])]
            path = "/".join(chance.choices(names, k=chance.randint(1, 4)))
            flags = chance.choice([0, 0, os.O_NOFOLLOW, os.O_PATH | os.O_NOFOLLOW])
            print(path, rules, flags, openat2(start, path, flags, rules))

        print(openat2(-100, top + "/in/near"), openat2(-100, top + "/in/near", rules=4))
        print(openat2(-100, top + "/file", rules=1), openat2(start, "slash", rules=1))
        print(openat2(start, "slash/dev/null"), openat2(start, "file", mode=1))
        print(openat2(-100, f"/proc/self/fd/{start}/file", rules=2))
        print(openat2(os.open("/", 0), top + "/file", rules=16))
        print(openat2(start, "slash/../gone", os.O_CREAT, 16, 0o600), read("in/none"))
        """)
    )
    assert {"in/file", "in/dir", "EXDEV", "ELOOP", "ENOTDIR", "ENOENT"} <= set(output.split())


def test_old_getdents_cachestat_and_linking_a_temporary_file(image, python):
    output = image.compare(
        *python("""
        os.mkdir("dir"); os.symlink("dir", "link" * 9)
        fd = os.open(".", os.O_TMPFILE | os.O_RDWR, 0o600)
        os.write(fd, b"linked")
        print(syscall(265, -100, b"/proc/self/fd/%d" % fd, -100, b"file", 0x400), read("file"))
        room, entries, at = ctypes.create_string_buffer(4096), [], 0
        size = syscall(78, os.open(".", 0), room, len(room))
        while at < size:
            end = at + struct.unpack_from("H", room, at + 16)[0]
            entries.append((room.raw[at + 18 : end].split(b"\\0")[0], room.raw[end - 1]))
            at = end
        print(sorted(entries), os.sync())
        print(syscall(451, fd, bytes(16), room, 0) in (0, "ENOSYS"))
        """)
    )
    assert output.startswith("0 linked\n[(b'.', 4), (b'..', 4), (b'dir', 4), (b'file', 8), ")
    script = "write('a'); print(*(syscall(451, 3, bytes(16), bytes(40), n) for n in (0, 1)))"
    assert image.run(*python(script), "/ctfs").stdout.split() == ["0", "EINVAL"]


def test_the_limit_on_a_files_size(image, python):
    output = image.compare(
        *python("""
        import resource, signal
        signal.signal(signal.SIGXFSZ, lambda *_: os.write(1, b"SIGXFSZ "))
        fd, other = (os.open(name, os.O_RDWR | os.O_CREAT) for name in "ab")
        os.write(other, bytes(5000))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, -1))
        for call, *args in [
            (os.write, fd, bytes(1500)), (os.write, fd, b"x"), (os.write, fd, b""),
            (os.pwrite, fd, b"xy", 999), (os.pwrite, other, b"x", 2000), (os.writev, fd, [b"x"]),
            (os.ftruncate, fd, 1001), (os.truncate, "a", 1001), (os.ftruncate, other, 4000),
            (os.posix_fallocate, fd, 0, 1001), (os.sendfile, fd, other, 0, 1),
            (os.copy_file_range, other, fd, 1, 0), (os.copy_file_range, other, fd, 99, 0, 990),
        ]:
            print(attempt(call, *args), flush=True)
        print(os.system("exec head -c 2000 /dev/zero > c") & 127, os.stat("c").st_size)
        resource.prlimit(os.getpid(), resource.RLIMIT_FSIZE, (-1, -1))
        print(os.write(fd, b"x"))
        """)
    )
    assert output.startswith("1000\nSIGXFSZ EFBIG\n0\n1\n")
    assert output.endswith("25 1000\n1\n")


def test_a_low_limit_on_size_stops_no_program(image, run):
    image.run("cp", "/bin/echo", "/ctfs")
    script = 'ulimit -S -f 0; exec "$@" bash -c "/ctfs/echo one; ulimit -f"'
    assert run(["bash", "-c", script, "bash", *image.prefix()]).stdout == "one\n0\n"
