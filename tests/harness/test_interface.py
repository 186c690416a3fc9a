"""What the user docs of 0.1.0 show keeps working. Any name that they do not show may change."""

import json
import subprocess
from inspect import signature
from pathlib import Path

import click
import pytest

from ctfs_harness import native, recorders
from ctfs_harness.bench import suites
from ctfs_harness.cli import cli as commands
from ctfs_harness.lab import guest, qemu
from ctfs_harness.mutants.catalogue import load_catalogue
from ctfs_harness.targets import catalogue
from ctfs_harness.workloads import builtin_names, load, user_text

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


def words_understood():
    """Each command, each of its flags, and each name that a flag takes."""
    context = click.Context(commands)
    names = {
        "crash --workload": builtin_names(),
        "crash --mutant": load_catalogue(),
        "bench --suite": suites.SUITES,
        "bench --workload": [name for suite in suites.SUITES.values() for name in suite.workloads],
        "bench --compare": catalogue.load(),
    }
    for command in commands.list_commands(context):
        yield command
        for option in commands.get_command(context, command).params:
            for flag in (f"{command} {each}" for each in (*option.opts, *option.secondary_opts)):
                yield flag if getattr(option, "is_flag", False) else f"{flag} VALUE"
                known = names.get(flag) or getattr(option.type, "known", ())
                yield from (f"{flag} {name}" for name in known)


def words_shown():
    for line in (FIXTURES / "commands-0.1.0.txt").read_text().splitlines():
        words = line.split()
        yield from [" ".join([*words[:2], name]) for name in words[2:]] or [line]


def keys_of(value, path=""):
    """The path to each key. Those of `source_lines` are data."""
    if isinstance(value, list):
        return {path}.union(*(keys_of(item, path) for item in value))
    if isinstance(value, dict) and not path.endswith(".source_lines"):
        return {path}.union(*(keys_of(item, f"{path}.{name}") for name, item in value.items()))
    return {path}


def test_commands_flags_and_names_stay():
    shown = set(words_shown())
    assert {"doctor", "crash --resume", "crash --seed VALUE", "crash --model eadr"} < shown
    assert shown - set(words_understood()) == set()


def test_a_workload_is_printed_from_python():
    assert "\n---\n" in user_text(load("seq2-1234"))


def test_python_calls_take_the_arguments_shown():
    """These need a guest or a recorder to run, which tests/kmod and tests/recorders give them."""
    signature(guest.prepare).bind([], series="6.12")
    signature(guest.Kit.with_ctk).bind("kit")
    signature(guest.boot).bind("kit", pm=1, cpus=2, programs=[], pm_file="image")
    signature(guest.Guest.kernel_complaints).bind("lab")
    signature(qemu.Shell.run).bind("lab.shell", "my_test", timeout=600, on_line=print)
    signature(qemu.Shell.kill).bind("lab.shell")
    assert callable(recorders.record)


def test_c_declarations_and_ioctls_stay(root):
    """The docs name the headers as the interface."""
    include = [f"-I{root}/ref-impl/libctu/include", f"-I{root}/ref-impl"]
    source = ["-x", "c", FIXTURES / "declarations-0.1.0.inc"]
    argv = [*native.compiler("CC"), "-D_GNU_SOURCE", "-Werror", "-fsyntax-only", *include, *source]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("name", "code"), [("crash", 1), ("night/mutants", 0), ("bench", 0)])
def test_keys_of_results_stay(cli, result, name, code):
    released = json.loads((FIXTURES / "results" / name / "result.json").read_text())
    words = released["command"].replace("--mutant extra-fence", "").split()[1:-1]
    cli(*("append" if word == "grow.txt" else word for word in words), "out", expect=code)
    assert keys_of(released) - keys_of(result("out")) == set()
