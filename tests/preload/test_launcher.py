"""`ctfs-harness exec` and ctfs-run: exit codes, signals, and what they refuse."""

import contextlib
import itertools
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ctfs_harness import launcher, native

MAKES_A_FILE = "#include <fcntl.h>\nint main(int n, char **v) { return creat(v[n - 1], 0644) < 0; }"


def test_exec_passes_on_words_streams_and_the_exit_code(cli, image):
    script = 'echo "$1" > /ctfs/file; cat /ctfs/file; echo complaint >&2; exit 42'
    image.prefix()  # A first use builds the launcher, and says so on standard error.
    argv = ["exec", "--image", image.path, "--mode", "STRICT", "--keys", "off"]
    done = cli(*argv, "--", "sh", "-c", script, "sh", "--mode a  b", expect=42)
    assert (done.stdout, done.stderr) == ("--mode a  b\n", "complaint\n")
    assert cli("exec", "--image", image.path, "cat", "-n", "/ctfs/file").stdout.startswith("     1")
    image.fsck()


@pytest.mark.parametrize("ignored", ["USR1", "INT TERM HUP"])
def test_exec_leaves_signals_as_a_shell_would(image, ignored):
    def status(*prefix):
        shell = ["sh", "-c", f'trap "" {ignored}; exec "$@"', "sh"]
        argv = [*shell, *prefix, "grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout

    harness = (sys.executable, "-m", "ctfs_harness")
    assert status(*harness, "exec", "--image", image.path, "--") == status()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV, signal.SIGPIPE])
def test_the_programs_signal_is_the_launchers(image, tmp_path, number):
    image.run("sh", "-c", f"ulimit -c 0; kill -{number} $$", expect=-number, cwd=tmp_path)
    image.fsck()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_program_once(image, send):
    """Real-time signals queue, so a second copy would come before the later signal."""
    script = """import signal as s
s.pthread_sigmask(s.SIG_BLOCK, both := [s.SIGRTMIN, s.SIGRTMIN + 1])
print(flush=True)
print(*(s.sigwait(both) - s.SIGRTMIN for _ in both))"""
    argv = [*image.prefix(), sys.executable, "-Sc", script]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        send(process.pid, signal.SIGRTMIN)
        process.send_signal(signal.SIGRTMIN + 1)
        assert process.stdout.read() == b"0 1\n"


def wait_until_unmounted(image):
    for _ in range(1200):
        if subprocess.run([native.program("fsck.ctfs"), image.path], check=False).returncode != 3:
            break
        time.sleep(0.05)
    image.fsck()


def test_killing_the_launcher_kills_the_program(image):
    argv = [*image.prefix(), "sh", "-c", "echo; exec sleep 1000"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
        assert process.stdout.read() == b""
    wait_until_unmounted(image)


def segments_made_by(pid):
    rows = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
    return [row for row in rows if int(row[4]) == pid]


@pytest.mark.parametrize(
    "order", [("group",), *itertools.permutations(("launcher", "keeper", "program"))], ids="-".join
)
def test_a_killed_exec_leaves_no_segment(image, order):
    """All are stopped first, so that none can tidy up after another."""
    argv = [*image.prefix(), "sh", "-c", "echo $PPID $$; exec sleep 1000"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as process:
        keeper, program = map(int, process.stdout.readline().split())
        pids = {"launcher": process.pid, "keeper": keeper, "program": program}
        assert len(segments_made_by(keeper)) == 1
        handles = {name: os.pidfd_open(pid) for name, pid in pids.items()}
        os.killpg(process.pid, signal.SIGSTOP)
        for name in order:
            if name == "group":
                os.killpg(process.pid, signal.SIGKILL)
                continue
            with contextlib.suppress(ProcessLookupError):  # An orphaned group gets SIGHUP.
                signal.pidfd_send_signal(handles[name], signal.SIGKILL)
        for handle in handles.values():
            assert select.select([handle], [], [], 60)[0]
            os.close(handle)
    assert not segments_made_by(keeper)


def test_the_next_exec_removes_a_segment_whose_maker_died_at_once(image, build, run):
    """The one gap is between making the segment and marking it."""
    source = """#include <signal.h>
    #include <stdio.h>
    #include <unistd.h>
    void shmat(void) { dprintf(1, "%d", getpid()); raise(SIGKILL); }"""
    env = {"LD_PRELOAD": str(build(source, "-shared", "-fPIC", "-w"))}
    keeper = int(run([*image.prefix(), "true"], expect=3, env=env).stdout)
    assert len(segments_made_by(keeper)) == 1
    image.run("true")
    assert not segments_made_by(keeper)


@pytest.mark.parametrize("scratch", [False, True])
def test_only_a_scratch_image_on_a_disk_is_left_dirty(run, python, tmp_path, scratch):
    if run(["stat", "-fc%T", tmp_path]).stdout.strip() in ("tmpfs", "ramfs"):
        pytest.skip("needs a temporary directory on a disk")
    run([native.program("mkfs.ctfs"), tmp_path / "image", "--size", "4M"])
    script = """
        def dirty():
            ours, found = False, 0
            for name, *rest in map(str.split, open("/proc/self/smaps")):
                ours = ours if name.endswith(":") else rest[-1].endswith("/image")
                found += int(rest[0]) if ours and name.endswith("_Dirty:") else 0
            return found > 0

        fd = os.open("file", os.O_WRONLY | os.O_CREAT)
        for finish in (lambda: None, lambda: os.fsync(fd), lambda: syscall(306, fd),
                       lambda: os.write(os.open("file", os.O_WRONLY | os.O_SYNC), b"x")):
            os.write(fd, bytes(50_000))
            finish()
            print(dirty())
        """
    prefix = launcher.prefix(tmp_path / "image", scratch=scratch)
    found = run([*prefix, "env", "-i", *python(script), "/ctfs"]).stdout.split()
    assert found == [str(scratch), "False", "False", "False"]


def test_a_child_that_outlives_the_program_keeps_its_files(image, tmp_path):
    os.mkfifo(go := tmp_path / "go")
    image.run("sh", "-c", f"cd /ctfs; (read x < '{go}'; exec /bin/echo late) > file 2>&1 &")
    go.write_text("\n")
    wait_until_unmounted(image)
    assert image.run("cat", "/ctfs/file").stdout == "late\n"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(b"text" * (1 << 19)), "not a ctFS image"),
        (lambda path: os.truncate(path, 1 << 20), "damaged"),
    ],
)
def test_a_bad_image_stops_exec_before_the_program(cli, image, tmp_path, damage, cause):
    damage(image.path)
    message = cli("exec", "--image", image.path, "--", "touch", "ran", expect=2).stderr
    assert str(image.path) in message
    assert cause in message
    assert not list(tmp_path.iterdir())


def test_bad_arguments(image):
    assert "no-such-program: No such file" in image.run("no-such-program", expect=2).stderr
    assert "at /ctfs already" in image.run(*image.prefix(), "true", expect=2).stderr
    for option in (["--mode", "fast"], ["--keys", "yes"], ["--preload", "/nowhere"]):
        argv = [*image.prefix()[:-1], *option, "--", "true"]
        done = subprocess.run(argv, capture_output=True, text=True, check=False)
        assert (done.returncode, option[1] in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        (MAKES_A_FILE, ["-static"], "statically linked"),
        (MAKES_A_FILE, ["-static-pie"], "statically linked"),
        (MAKES_A_FILE, ["-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1"], "does not use glibc"),
    ],
    ids=["static", "static-pie", "musl"],
)
def test_a_binary_that_escapes_is_refused(image, build, tmp_path, source, flags, cause):
    program, made, script = build(source, *flags), tmp_path / "made", tmp_path / "script"
    script.write_text(f"#!{program}\n")
    script.chmod(0o755)
    assert cause in image.run(program, made, expect=3).stderr
    assert cause in image.run(script, made, expect=3).stderr
    as_child = (
        f"cp '{program}' /ctfs/copy; env -i /ctfs/copy '{made}' 2> /ctfs/log || cat /ctfs/log"
    )
    assert cause in image.run("sh", "-c", as_child).stdout
    assert not made.exists()


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")


@needs_root
def test_a_setuid_binary_is_refused(image, tmp_path):
    program = shutil.copy("/bin/true", tmp_path)
    os.chown(program, 1234, 0)
    (tmp_path / "true").chmod(0o4755)
    assert "set-user-ID" in image.run(program, expect=3).stderr


@needs_root
def test_permissions_follow_the_user(image):
    image.path.chmod(0o666)
    library = Path(shutil.copy(native.library("ctfs-preload"), image.path.parent))
    script = """cd /ctfs; mkdir -m 777 open; echo secret > own; chmod 600 own
        setpriv --reuid 1234 --regid 99 --clear-groups sh -c \\
            'cat own; touch new; touch open/new; stat -c "%u %g" open/new' 2>&1"""
    argv = [*image.prefix()[:-1], "--preload", library, "--", "sh", "-c", script]
    output = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    assert (output.count("Permission denied"), output.splitlines()[-1]) == (2, "1234 99")

    library.chmod(0o700)
    output = subprocess.run(argv, capture_output=True, text=True, check=False).stdout
    assert "cannot read" in output


def test_the_launcher_works_from_an_awkward_folder(image, tmp_path):
    folder = tmp_path / "a b:c"
    folder.mkdir()
    shutil.copy(native.library("ctfs-preload"), folder)
    program = shutil.copy(native.program("ctfs-run"), folder)
    script = "echo text > /ctfs/file; env -i cat /ctfs/file; exec 3< /dev/null; ls /proc/self/fd"
    argv = [program, "--image", image.path, "sh", "-c", script]
    words = subprocess.run(argv, capture_output=True, text=True, check=True).stdout.split()
    assert [word for word in words if len(word) < 3 or word == "text"] == ["text", *"01234"]


def test_the_mode_reaches_every_child(image):
    """Only a strict overwrite needs room for a second copy."""
    overwrite = "env -i dd if=/dev/zero of=/ctfs/file bs=80M count=1 conv=notrunc"
    image.run("sh", "-c", f"{overwrite} && {overwrite}")
    assert "No space left" in image.run("sh", "-c", overwrite, mode="strict", expect=1).stderr


def test_no_child_starts_on_an_image_that_has_replaced_its_parents(image, run):
    other = image.path.with_name("other")
    run([native.program("mkfs.ctfs"), other, "--size", "1M"])
    done = image.run("sh", "-c", 'mv "$0" "$1" && touch /ctfs/file', other, image.path, expect=3)
    assert "the image was moved or replaced while in use" in done.stderr
    assert "Files: 0" in image.fsck()
