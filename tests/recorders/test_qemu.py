"""The QEMU recorder. All but the last test run firmware, and boot no kernel."""

import random
import re
import shutil
from dataclasses import dataclass

import pytest

from ctfs_harness import native
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import parts, qemu
from ctfs_harness.recorders import base
from ctfs_harness.recorders import qemu as recorder

slow = pytest.mark.slow


@dataclass
class Bench:
    words: list
    variables: dict
    folder: object

    def run(self, body):
        """Runs this kernel code after the self-test's start-up. %rbx points to the device."""
        start, _, rest = recorder.FIRMWARE.read_text().partition("\tTRAP\n")
        end = rest[rest.index("\tmovb\t$1, IS_DONE") :]
        source = self.folder / "body.S"
        source.write_text(f"{start}\tTRAP\n{body}\n{end}")
        built = native.library("crashgen-qemu")
        return recorder.list_events(self.words, self.variables, built, source)


def bench_for(folder):
    program = parts.gather([parts.QEMU])[parts.QEMU]
    return Bench(qemu.bare(program), qemu.variables(program), folder)


@pytest.fixture(params=["installed", pytest.param("backports", marks=slow)])
def bench(request, tmp_path, monkeypatch):
    if request.param == "backports":
        monkeypatch.setenv("CTFS_HARNESS_QEMU", "backports")
        version = qemu.version(parts.gather([parts.QEMU])[parts.QEMU])
        assert int(version.partition(".")[0]) >= 10
    return bench_for(tmp_path)


def test_a_pass_is_remembered(bench, monkeypatch, tmp_path):
    monkeypatch.setattr(recorder, "cache_dir", lambda *names: _made(tmp_path.joinpath(*names)))
    built = recorder.plugin(bench.words, bench.variables)
    monkeypatch.setattr(recorder, "try_firmware", lambda *_: "it ran again")
    assert recorder.plugin(bench.words, bench.variables) == built
    with pytest.raises(CannotRunError, match="it ran again"):
        recorder.plugin([*bench.words, "-name", "another"], bench.variables)


def _made(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.mark.parametrize(
    ("added", "cause"),
    [
        (["-smp", "1,maxcpus=2"], "the guest must have one processor"),
        (["-no-such-option"], "-no-such-option: invalid option"),
    ],
)
def test_a_qemu_that_cannot_record_is_refused_each_time(tmp_path, added, cause):
    bench = bench_for(tmp_path)
    for _ in range(2):
        with pytest.raises(CannotRunError, match=f"(?s)self-test, and is refused: .*{cause}"):
            recorder.plugin([*bench.words, *added], bench.variables)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        (
            "plugin.c",
            "meaning->streaming * STREAMS",
            "0",
            "expected `stream 512 f+`, and found `st",
        ),
        *(
            pytest.param(*fault, marks=slow)
            for fault in (
                ("flushes.c", "emulator_register(operand->base)", "0", "expected `clwb 0 64`"),
                ("plugin.c", "executions++;", "executions = 1;", "expected `store 24 f{32}`"),
                ("flushes.c", "&& flushes_user_access", "&& false", "expected `clwb 45056 64`"),
                ("log.c", "&& last.rounds_left ", "", "expected `store 2048 (0102){3} by 2`"),
                ("log.c", "mark_page(store->offset);", "", "missed the page of the store at 4093"),
                ("rounds.c", "log_load(offset, length);", ";", "expected `load 32768 20`"),
                ("rounds.c", "from < to + length", "false", "expected `store 5017"),
                ("calls.c", "innermost = frame->outer;", "innermost = &unknown;", "under 2`"),
            )
        ),
    ],
)
def test_the_self_test_finds_a_planted_fault(tmp_path, file, old, new, cause):
    for folder in ("qemu", "common"):
        shutil.copytree(base.native_folder() / folder, tmp_path / folder)
    path = tmp_path / "qemu/plugin" / file
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))
    sources = [*path.parent.glob("*.c"), tmp_path / "common/decode.c"]
    built = tmp_path / "faulty.so"
    flags = ["-shared", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE"]
    base.build_step("the plugin", [*native.compiler("CC"), *flags, *sources, "-o", built])

    bench = bench_for(tmp_path)
    problem = recorder.try_firmware(bench.words, bench.variables, built, recorder.FIRMWARE)
    assert re.search(cause, problem or "it passed")


def test_code_on_the_device_is_refused(bench):
    _, failure = bench.run("movb $0xc3, (%rbx); mov $DEVICE, %eax; call *%rax")
    assert "runs code that lies on the device" in failure


def test_a_loop_of_loads_is_logged_once(bench):
    body = "mov $100000, %ecx\n1: mov (%rbx), %rax; mov 512(%rbx), %al; loop 1b"
    assert bench.run(body) == (["load 0 8", "load 512 1"], None)


def test_only_a_lock_on_the_device_is_a_fence(bench):
    body = """
        movnti %rbx, (%rbx); lock incq RAM
        movnti %rbx, 64(%rbx); lock incq 128(%rbx)"""
    events, failure = bench.run(body)
    assert not failure
    kinds = [event.split()[0] for event in events if not event.startswith("load")]
    assert kinds == ["stream", "stream", "locked", "store"]


def test_a_sector_is_whole_though_a_fault_falls_in_it(bench):
    stores = [f"movnti %rbx, {at}(%rbx)" for at in range(512, 1024, 8)]
    stores.insert(30, "mov WINDOW + 5 * 4096, %eax")
    events, failure = bench.run("\n".join(stores))
    assert not failure
    assert [(event[:11], len(event[11:]) // 2) for event in events] == [("stream 512 ", 512)]


def test_sectors_that_two_calls_write_stay_apart(bench):
    body = """
        lea 4096(%rbx), %rdi; call 1f; call 1f; jmp 3f
    1:  mov $64, %ecx
    2:  movnti %rbx, (%rdi); add $8, %rdi; loop 2b; ret
    3:"""
    events, _ = bench.run(body)
    assert [event.split()[1] for event in events] == ["4096", "4608"]


# An instruction on the bytes at {0}, how many it touches, and whether it loads and stores them.
ACCESSES = [
    ("movzbl {0}, %eax", 1, True, False),
    ("add {0}, %rax", 8, True, False),
    ("vpaddb {0}, %ymm0, %ymm0", 32, True, False),
    ("mov %ax, {0}", 2, False, True),
    ("mov %rax, {0}", 8, False, True),
    ("movnti %eax, {0}", 4, False, True),
    ("vmovdqu %ymm0, {0}", 32, False, True),
    ("lock incq {0}", 8, True, True),
    ("lea {0}, %rdi; mov $11, %ecx; rep stosb", 11, False, True),
    ("lea {0}, %rsi; mov $RAM, %edi; mov $3, %ecx; rep movsq", 24, True, False),
]


@pytest.mark.parametrize("seed", range(3))
def test_random_code_rebuilds_its_image_and_hides_no_load(bench, seed):
    """Each step works round the border of two pages, which the window has in the other order."""
    rng = random.Random(seed)
    lines, steps = [], []
    for step in range(60):
        loaded, read_first, stored = set(), set(), set()
        for _ in range(25):
            text, size, loads, stores = rng.choice(ACCESSES)
            at = 4096 + rng.randrange(-100, 70)
            if rng.random() < 0.5:
                lines.append(text.format(f"{8 * 4096 + at}(%rbx)"))
                touched = {8 * 4096 + each for each in range(at, at + size)}
            else:
                lines.append(text.format(f"WINDOW + {at}"))
                touched = {8 * 4096 + (each ^ 4096) for each in range(at, at + size)}
            loaded |= touched if loads else set()
            read_first |= touched - stored if loads else set()
            stored |= touched if stores else set()
        lines.append(f"movb ${step}, (%rbx); TRAP")
        steps.append((read_first, loaded))

    events, failure = bench.run("\n".join(lines))
    assert not failure
    logs = re.split(r"^store 0 ..$", "\n".join(events), flags=re.MULTILINE)[:-1]
    for log, (read_first, loaded) in zip(logs, steps, strict=True):
        ranges = [tuple(map(int, each)) for each in re.findall(r"load (\d+) (\d+)", log)]
        assert read_first <= {at + i for at, size in ranges for i in range(size)} <= loaded


@slow
def test_a_log_past_its_limit_stops_the_run(tmp_path):
    _, failure = bench_for(tmp_path).run("mov $28000000, %ecx\n1: movb $1, (%rbx); loop 1b")
    assert "more than the QEMU recorder can hold" in failure


@slow
def test_linux_is_recorded_under_qemu_10(cli):
    """Its sites are functions of ext4, and not the kernel's routines that copy for them."""
    options = ["--mode", "strict", "--depth", 1, "--budget", 4, "--jobs", 1, "--fail-fast"]
    done = cli(
        *("crash", "--target", "ext4-dax", "--workload", "append", *options),
        env={"CTFS_HARNESS_QEMU": "backports"},
        expect=1,
    )
    assert re.search(r"by QEMU 1\d\.", done.stdout)
    assert re.search(r"bytes at 0x\w+ +ext4_\w+\+0x", done.stdout)
