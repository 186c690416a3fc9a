"""Programs that make system calls without libc either work on /ctfs or are refused aloud."""

import os
import shutil
import sys
from pathlib import Path

import pytest

LINKER = "/lib64/ld-linux-x86-64.so.2"
MAKES_A_FILE = "#include <fcntl.h>\nint main(int n, char **v) { return creat(v[n - 1], 0644) < 0; }"
OWN_CALL = """long own(long n, long a, long b, long c) {
    __asm__ volatile("syscall" : "+a"(n) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return n;
}"""
GO_PROGRAM = """package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Each depth leaves the goroutine's stack with another amount of room for the call.
func deep(depth int, file *os.File) int {
	if depth > 0 {
		return deep(depth-1, file) + 1
	}
	return must(file.WriteString("x"))
}

func main() {
	must(0, os.Chdir(os.Args[1]))
	var group sync.WaitGroup
	for i := 0; i < 400; i++ {
		group.Add(1)
		go func(i int) {
			defer group.Done()
			file := must(os.Create(fmt.Sprint("file", i)))
			deep(i, file)
			must(0, file.Close())
			if i%50 == 0 {
				runtime.GC()
			}
		}(i)
	}
	group.Wait()
	fmt.Println(len(must(os.ReadDir("."))), must(os.Getwd()))
	fmt.Println(len(must(exec.Command("sh", "-c", "cat file*").Output())))
	defer func() { fmt.Println(recover() != nil) }()
	var nowhere *int
	*nowhere = 1
}
"""


def test_a_library_with_its_own_calls(image, build):
    script = """import ctypes, os, sys
own, buffer = ctypes.CDLL(sys.argv[1]).own, ctypes.create_string_buffer(4)
os.chdir(sys.argv[2])
fd = own(2, b"file", os.O_RDWR | os.O_CREAT, 0o644)
print(own(1, fd, b"text", 4), own(0, own(2, b"/dev/fd/%d" % fd, 0, 0), buffer, 4), buffer.raw)
print(own(83, sys.argv[2].encode() + b"/made", 0o755, 0), sorted(os.listdir()))"""
    output = image.compare(sys.executable, "-Sc", script, build(OWN_CALL, "-shared", "-fPIC"))
    assert output == "4 4 b'text'\n0 ['file', 'made']\n"


def test_a_32_bit_call_ends_the_program(image, build, tmp_path):
    source = """static char name[] = "made";
    int main(void) { int n = 8; __asm__ volatile("int $0x80" : "+a"(n) : "b"(name), "c"(0644)); }"""
    done = image.run(build(source, "-no-pie"), expect=3, cwd=tmp_path)
    assert "32-bit system call 8" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["-static", "-static-pie"])
def test_the_dynamic_linker_starts_no_static_program(image, build, tmp_path, kind):
    program, made, script = build(MAKES_A_FILE, kind), tmp_path / "made", tmp_path / "script"
    script.write_text(f"#!{LINKER} {program}\n")
    script.chmod(0o755)
    disguised = shutil.copy(program, tmp_path / Path(LINKER).name)
    for words in (
        [LINKER, program],
        [LINKER, "--inhibit-cache", "--argv0", "--list", program],
        [shutil.copy(LINKER, tmp_path / "linker"), program],
        [script],
        [disguised],
    ):
        assert "statically linked" in image.run(*words, made, expect=3).stderr
    assert not made.exists()


def test_the_dynamic_linker_starts_other_programs(image, build):
    program = build(MAKES_A_FILE)
    output = image.compare_script(
        f"{LINKER} '{program}' made; ls; ldd '{program}' | grep -c libc.so"
    )
    assert output == "made\n1\n"
    refused = image.run("sh", "-c", f"cp /bin/true /ctfs; exec {LINKER} /ctfs/true", expect=126)
    assert "Run it directly" in refused.stderr


def test_a_kernel_without_the_net_is_refused(image, build, run, tmp_path):
    """A filter stands in for a kernel before 5.11."""
    source = """#include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <unistd.h>
    int main(int n, char **v) {
        struct sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, 157, 0, 3),
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16), BPF_JUMP(BPF_JMP | BPF_JEQ, 59, 0, 1),
            BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 22), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){6, rules});
        return execv(v[1], v + 1);
    }"""
    done = run([build(source), *image.prefix(), "touch", tmp_path / "ran"], expect=3)
    assert "Linux 5.11" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_a_thread_from_before_the_net_is_refused(image, build):
    source = """#include <pthread.h>
    #include <unistd.h>
    static void *idle(void *unused) { for (;;) pause(); }
    __attribute__((constructor)) static void start(void) {
        pthread_t thread;
        pthread_create(&thread, 0, idle, 0);
    }"""
    library = build(source, "-shared", "-fPIC", "-Wl,-z,initfirst")
    program = build(MAKES_A_FILE, "-Wl,--no-as-needed", library)
    assert "LD_LIBRARY_PATH=/ctfs" in image.run(program, "/ctfs/made", expect=3).stderr
    image.run("env", "LD_LIBRARY_PATH=/ctfs", program, "/ctfs/made")
    assert "Files: 1" in image.fsck()


def test_a_bare_thread_has_the_hosts_files_only(image, build, tmp_path):
    source = f"""#include <sched.h>
    #include <stdio.h>
    #include <sys/wait.h>
    {OWN_CALL}
    static char stack[65536];
    static long results[3];
    static int work(void *paths) {{
        for (int i = 0; i < 3; i++) results[i] = own(83, ((long *)paths)[i], 0755, 0);
        return 0;
    }}
    int main(int n, char **v) {{
        own(80, (long)"/ctfs", 0, 0);
        waitpid(clone(work, stack + sizeof(stack), CLONE_VM | CLONE_FS, v + 1), 0, __WALL);
        printf("%ld %ld %ld %ld", results[0], results[1], results[2], own(83, (long)"a", 0755, 0));
    }}"""
    done = image.run(build(source), tmp_path / "host", "/ctfs/a", "a")
    assert (done.stdout, done.stderr.count("pthread_create")) == ("0 -1 -1 0", 2)
    assert (tmp_path / "host").is_dir()


@pytest.fixture(scope="module")
def go_build(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    (folder / "main.go").write_text(GO_PROGRAM)

    def build(name, cgo, *flags):
        env = {"CGO_ENABLED": cgo, "GOCACHE": os.fspath(folder / "cache"), "GOFLAGS": "-p=2"}
        run(["go", "build", *flags, "-o", name, "main.go"], env=env, cwd=folder)
        return folder / name

    return build


@pytest.mark.slow
def test_go_works_when_built_as_advised(image, go_build):
    program = go_build("advised", "1", "-ldflags=-linkmode=external")
    assert image.compare(program).split() == ["400", "/ctfs", "400", "true"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"), [([], "statically linked"), (["-buildmode=pie"], "thread-local storage")]
)
def test_go_without_cgo_is_refused_with_advice(image, go_build, tmp_path, flags, cause):
    message = image.run(go_build("plain", "0", *flags), tmp_path, expect=3).stderr
    assert cause in message
    assert "CGO_ENABLED=1 go build -ldflags=-linkmode=external" in message
    assert not list(tmp_path.iterdir())
