"""Real programs give the same results on /ctfs as in a plain directory, and leave fsck clean."""

import json
import os
import sys
import textwrap
from pathlib import Path

import pytest

from ctfs_harness import native

# A directory's size and blocks are each file system's own.
TREE = r"""
listing() { find "$1" \( -type d -printf '%p %m %T@\n' \) -o -printf '%p %y %m %n %s %l %T@\n' |
    sort; find "$1" -type f -exec cksum {} + | sort; }
mkdir -p tree/a/b 'tree/with space' tree/empty
seq 100000 > tree/numbers; : > tree/a/nothing; echo text > 'tree/with space/é'
for i in $(seq 150); do echo $i > tree/a/b/file$i; done
truncate -s 3M tree/sparse; echo end >> tree/sparse
ln tree/numbers tree/a/hard; ln -s ../numbers tree/a/soft; ln -s nowhere tree/dangling
chmod 640 tree/numbers; chmod 1750 tree/a
find tree -exec touch -h -d '2020-02-03 04:05:06' {} +
"""


def test_bash_with_redirections_and_pipelines(image):
    output = image.compare_script(r"""
        echo one > f; echo two >> f; { echo three; /bin/echo four; (echo five); } >> f
        sort < f | tr a-z A-Z | tee g | wc -l > count
        { read -r first; head -n 1 > second; cat > rest; } < f
        exec 3<> both 4>&3; printf abc >&3; sh -c 'printf def >&4'; exec 3>&- 4>&-
        ls missing f &> out || echo "ls gave $?"
        (set -C; echo again > f) 2> /dev/null || echo "not clobbered"
        TMPDIR=$PWD; cat <<< "$(seq 30000)" | tail -n 1
        cat /dev/stdin < g > /dev/fd/1; echo by-name 5> five > /dev/fd/5
        diff <(cat f) f && cat [b-f]* && echo "$first" && cat second rest out
        mkdir sub; (cd sub; env -i /bin/sh -c '/bin/pwd; echo cleared > ../cleared'); cat cleared
        umask 027; touch masked; stat -c '%a %s %F' masked
        """)
    assert "abcdef" in output
    assert "/ctfs/sub\ncleared\n640 0" in output


def test_cp_mv_rm_ls_and_find(image, tmp_path):
    output = image.compare_script(rf"""{TREE}
        cp -a tree copy; listing copy; diff -r --no-dereference tree copy
        mv copy/a copy/empty; mv copy/numbers copy/sparse; mv -n copy/sparse copy/dangling || :
        ls -lR tree | grep -v '^total' | sed -E 's/^(d[^ ]*) +[0-9]+/\1/' |
            awk '/^d/ {{ $4 = "" }} {{ $1 = $1; print }}'
        find copy -name 'file1?' -size -2 | sort
        mv tree '{tmp_path}/away'; mv '{tmp_path}/away' back; listing back
        rm -r copy back; ls -A
        """)
    assert "back/a/hard f 640 2 588895  1580702706.0000000000" in output
    assert "Files: 0, directories: 1," in image.fsck()


def test_uutils(image, tmp_path):
    """CTFS_TEST_UUTILS may name the folder of a newer release's programs."""
    folder = os.environ.get("CTFS_TEST_UUTILS", "/usr/lib/cargo/bin/coreutils")
    assert Path(folder, "ls").exists(), "needs Debian's rust-coreutils"
    output = image.compare_script(rf"""{TREE}
        PATH='{folder}':$PATH; hash -r
        mkdir -p made/a; touch made/a/new; ln -s new made/a/link; chmod 600 made/a/new; rm -r made
        cp -R tree/a/b copy; cp -p tree/numbers tree/sparse copy; ls copy | wc -l
        cat tree/numbers | tee copy/piped | tail -n 1; cat < copy/piped > copy/again
        cmp copy/again tree/numbers; wc -c < copy/again; sort -rn copy/again -o copy/again
        head -n 1 copy/again; split -l 40000 copy/again part; sha256sum part*
        dd if=tree/numbers of=block bs=4k skip=3 count=2 status=none
        mkdir in; install -m 600 block in/block
        ls -ln --time-style=long-iso tree/numbers tree/a/soft; stat -c '%a %s %F' in/block
        realpath tree/a/soft; (cd tree/a; env pwd)
        mv copy/again '{tmp_path}/away'; mv '{tmp_path}/away' back; mv copy moved; cksum back
        rm -r tree moved in back block part*; ls -A
        """)
    assert output.split()[:4] == ["152", "100000", "588895", "100000"]
    assert "/ctfs/tree/numbers\n/ctfs/tree/a\n" in output
    assert "Files: 0, directories: 1," in image.fsck()


def test_tar_out_and_back(image, tmp_path):
    output = image.compare_script(f"""{TREE}
        tar --sort=name -cf '{tmp_path}/out.tar' tree; tar -czSf in.tgz tree
        cksum < '{tmp_path}/out.tar'
        mkdir one two; tar -xpf '{tmp_path}/out.tar' -C one; tar -xpzf in.tgz -C two
        tar -df '{tmp_path}/out.tar' -C two; listing one/tree; listing two/tree
        """)
    assert "two/tree/a/soft l 777 1 10 ../numbers" in output


def test_git(image):
    person = {"NAME": "Test", "EMAIL": "test@example.org", "DATE": "2020-01-01T00:00:00Z"}
    env = {f"GIT_{who}_{key}": person[key] for who in ("AUTHOR", "COMMITTER") for key in person}
    output = image.compare_script(
        rf"""{TREE}
        git init -q -b main tree; cd tree
        printf '#!/bin/sh\necho "hook in $PWD" >> ../hooked\n' > .git/hooks/pre-commit
        chmod +x .git/hooks/pre-commit
        git add .; git commit -qm first; seq 5 >> numbers; git mv a/b c; git commit -qam second
        git gc -q; git fsck --strict; git status --short; git log --format='%H %s'
        git clone -q . ../clone; git -C ../clone checkout -q HEAD~; cksum ../clone/numbers
        cat ../hooked
        """,
        env=env,
    )
    assert output.count("hook in /ctfs/tree") == 2


@pytest.mark.parametrize("mode", ["sync", "strict"])
@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite_with_two_writers(image, journal, mode):
    """Each adds to one counter, so a lock that does not hold loses an update."""
    output = image.compare_script(
        f"""
        sqlite3 db 'PRAGMA journal_mode={journal}; CREATE TABLE t(who, n, filler);
            CREATE TABLE counter(n); INSERT INTO counter VALUES (0)'
        writer() {{
            for i in $(seq 300); do echo "BEGIN IMMEDIATE; UPDATE counter SET n = n + 1;
                INSERT INTO t SELECT $1, n, zeroblob(3000) FROM counter; COMMIT;"; done |
                sqlite3 -bail -cmd '.timeout 300000' db
        }}
        writer 1 & first=$!; writer 2; wait $first
        sqlite3 db 'PRAGMA mmap_size=100000000; PRAGMA integrity_check; SELECT n FROM counter;
            SELECT who, count(DISTINCT n) FROM t GROUP BY who; VACUUM'; ls
        """,
        mode=mode,
    )
    assert output.split() == [journal, "100000000", "ok", "600", "1|300", "2|300", "db"]


def test_leveldb(image, build):
    program = build("leveldb.c", "-lleveldb")
    output = image.compare_script(f"'{program}' fill .; '{program}' list .")
    assert len(output.splitlines()) == 16000


AGE = """import os
os.mkdir("/ctfs/old")
count = 0
try:
    while True:
        with open(f"/ctfs/old/{count}", "wb", buffering=0) as file:
            file.write(bytes(4096))
        count += 1
except OSError:
    for number in range(0, count, 2):
        os.unlink(f"/ctfs/old/{number}")
"""


@pytest.mark.parametrize(
    ("size", "batches"), [("32M", 8), pytest.param("800M", 300, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("way", ["write", "writemap"])
def test_lmdb_loads_on_an_aged_image(image, build, run, way, size, batches):
    """No two free pages are neighbours. The larger has more pieces than Linux maps at once."""
    run([native.program("mkfs.ctfs"), image.path, "--size", size, "--force"])
    image.run(sys.executable, "-Sc", AGE)
    program = build("lmdb.c", "-llmdb")
    output = image.compare_script(f"'{program}' . {way} {batches}; '{program}' . write 0")
    assert output.split() == [str(batches * 256)] * 2


@pytest.mark.parametrize("way", ["write", "writemap"])
def test_lmdb_is_backed_up_while_it_is_written(image, build, tmp_path, way):
    """Each copy must be whole, on ctFS, on the host or through a pipe."""
    output = image.compare_script(f"""
        lmdb() {{ '{build("lmdb.c", "-llmdb")}' "$@"; }}
        mkdir live; lmdb live {way} 2
        for round in $(seq 6); do lmdb live {way} 2; done > /dev/null & writer=$!
        host=$(mktemp -d -p '{tmp_path}'); mkdir plain compact piped
        mdb_copy live plain; mdb_copy live "$host"; mdb_copy -c live compact
        mdb_copy live | cat > piped/data.mdb
        wait $writer
        for copy in plain "$host" compact piped; do test $(lmdb "$copy" write 0) -ge 512; done
        mkdir last loaded; mdb_copy live last; lmdb last write 0
        mdb_dump plain > dump; mdb_load -f dump loaded; mdb_dump loaded | cmp - dump
        """)
    assert output.split() == ["512", "3584"]


def test_pythons_pathlib_shutil_tempfile_and_mmap(image):
    script = """
        import mmap, os, shutil, subprocess, sys, tempfile
        from pathlib import Path

        top = Path(sys.argv[1])
        (top / "a/b").mkdir(parents=True)
        (top / "a/b/text").write_text("text")
        (top / "a/link").symlink_to(top / "a/b")
        print((top / "a/link/text").resolve(), (top / "a/link/text").read_text())
        shutil.copytree(top / "a", top / "copy", symlinks=True)
        shutil.move(top / "copy/b", top / "moved")
        shutil.unpack_archive(shutil.make_archive(top / "zipped", "zip", top / "a/b"), top / "out")
        shutil.rmtree(top / "a")
        print(sorted(map(str, top.rglob("*"))), shutil.disk_usage(top).free > 0)

        with tempfile.TemporaryDirectory(dir=top) as folder:
            with tempfile.NamedTemporaryFile(dir=folder) as named:
                subprocess.run(["pwd"], cwd=top / "moved", stdout=named, check=True)
                print(Path(named.name).read_text(), oct(os.stat(named.name).st_mode))
            with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
                file.write(b"." * 10000)
                shared = mmap.mmap(file.fileno(), 0)
                private = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
                shared[4090:4100], private[:3] = b"0123456789", b"own"
                shared.flush()
                shared.resize(3 << 20)
                shared[-3:] = b"end"
                os.pwrite(file.fileno(), b"written", 5000)
                print(os.pread(file.fileno(), 12, 4089), shared[5000:5007], private[:4], shared[:3])
                print(os.pread(file.fileno(), 9, (3 << 20) - 3), os.listdir(folder))

        (top / "module.py").write_text("print('imported')")
        sys.path.insert(0, str(top))
        import module
        """
    output = image.compare(sys.executable, "-c", textwrap.dedent(script))
    assert "b'.0123456789.' b'written' b'own.' b'...'" in output


@pytest.mark.parametrize("jobs", ["forked", "threaded"])
@pytest.mark.parametrize(
    ("engine", "mode"), [("psync", "sync"), ("psync", "strict"), ("mmap", "sync")]
)
def test_fio_verifies(image, engine, mode, jobs):
    output = image.compare_script(
        f"""
        job="--name=job --ioengine={engine} --rw=randwrite --bsrange=4k-64k --size=4M --numjobs=2
            --verify=crc32c --verify_fatal=1 --verify_state_save=0 --randseed=1 --fsync=16
            {"--thread" if jobs == "threaded" else ""} --output-format=json"
        for pass in "" --verify_only; do
            fio $job $pass --output=report > /dev/null
            '{sys.executable}' -Sc 'import json; print(json.dumps([
                [job["error"], job["read"]["io_bytes"]]
                for job in json.load(open("report"))["jobs"]]))'
        done
        """,
        mode=mode,
    )
    assert [json.loads(line) for line in output.splitlines()] == [[[0, 4 << 20]] * 2] * 2


def test_start_up_libraries_on_ctfs_come_before_the_hosts(image, build, tmp_path):
    main = "#include <stdio.h>\nchar *zlibVersion(void); int main(void) { puts(zlibVersion()); }"
    fake = 'char *zlibVersion(void) { return "own"; }'
    library = build(fake, "-shared", "-fPIC", "-Wl,-soname,libz.so.1")
    (tmp_path / "link").symlink_to("/ctfs")
    beside, plain = build(main, library, "-Wl,-rpath,$ORIGIN/lib"), build(main, library)
    by_rpath = build(main, library, f"-Wl,-rpath,{tmp_path}/link/lib")
    output = image.compare_script(f"""
        mkdir lib; cp '{library}' lib/libz.so.1; cp '{beside}' beside; ./beside
        LD_LIBRARY_PATH=/nowhere:$PWD/lib '{plain}'; LD_PRELOAD=lib/libz.so.1 '{plain}'
        cp /bin/readlink /bin/cat /bin/bash .; ./readlink /proc/self/exe; ./cat /proc/self/comm
        ./bash -c 'ulimit -f 1; /bin/echo child > out; /bin/cat out'
        """)
    assert output.split() == ["own", "own", "own", "/ctfs/readlink", "cat", "child"]
    assert image.run(by_rpath).stdout == "own\n"


@pytest.mark.parametrize("tunables", [{}, {"GLIBC_TUNABLES": "glibc.malloc.perturb=0"}])
def test_a_program_whose_libraries_have_much_thread_local_data(image, build, tunables):
    """As jemalloc and rustc have. With a library path on ctFS, it is started again for each."""
    source = "__thread char {0}_data[{1}]; int {0}(void) {{ return {0}_data[9]; }}"
    flags = ("-shared", "-fPIC", "-ftls-model=initial-exec")
    one, two = build(source.format("one", 8000), *flags), build(source.format("two", 90000), *flags)
    main = """#include <stdlib.h>
    int one(void), two(void);
    int main(int n, char **v) { return one() + two() + system(v[1]) != 0; }"""
    program = build(main, one, two)
    output = image.compare_script(
        f"""cp '{program}' own
        report='cat /proc/$PPID/comm own.txt; echo "${{GLIBC_TUNABLES-none}}"'
        echo text > own.txt; ./own "$report"; export LD_LIBRARY_PATH=$PWD
        ./own "$report"; '{program}' "$report"
        """,
        env=tunables,
    )
    after = ["text", tunables.get("GLIBC_TUNABLES", "none")]
    assert output.split() == ["own", *after, "own", *after, "program", *after]


@pytest.mark.parametrize("kind", ["address", "leak"])
def test_a_program_with_a_sanitizer(image, build, kind):
    source = '#include <stdio.h>\nint main(void) { return fclose(fopen("made", "w")); }'
    program = build(source, f"-fsanitize={kind}")
    assert image.compare_script(f"'{program}'; ls") == "made\n"


def test_programs_scripts_and_libraries_on_ctfs_run(image, build):
    library = build("int answer(void) { return 42; }", "-shared", "-fPIC")
    output = image.compare_script(rf"""
        cp /bin/echo echo; cp '{library}' lib.so
        printf '#!%s/echo  one  two \n' "$PWD" > inner; printf '#!./inner\n' > outer
        echo 'echo no first line' > bare; chmod +x inner outer bare
        ./echo binary; ./outer argument; ./bare; PATH=$PWD:$PATH env inner
        '{sys.executable}' -Sc 'import ctypes, os
print(ctypes.CDLL("./lib.so").answer(), flush=True)
os.execve(os.open("echo", os.O_RDONLY), ["echo", "by descriptor"], {{}})'
        chmod -x echo; env ./inner 2>&1 || echo $?
        """)
    assert output.splitlines()[:2] == ["binary", "one  two ./inner ./outer argument"]
    assert "42\nby descriptor\n" in output
