"""Programs written against a release keep working: it may gain names, and never loses one."""

import json
import subprocess
from pathlib import Path

import click
import pytest

from ctfs_harness import native
from ctfs_harness.bench import suites
from ctfs_harness.cli import cli as commands
from ctfs_harness.mutants.catalogue import load_catalogue
from ctfs_harness.recorders import RECORDERS
from ctfs_harness.targets import catalogue
from ctfs_harness.workloads import SUITES, builtin_names

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


def words_understood():
    """A line for each command, flag and name, as in the fixtures."""
    context = click.Context(commands)
    for name in commands.list_commands(context):
        yield name
        for parameter in commands.get_command(context, name).params:
            if isinstance(parameter, click.Option):
                takes = "" if parameter.is_flag else " VALUE"
                flags = (*parameter.opts, *parameter.secondary_opts)
                yield from (f"{name} {flag}{takes}" for flag in flags)
    names = {
        "crash --workload": builtin_names(),
        "crash --suite": SUITES,
        "crash --recorder": RECORDERS,
        "crash --mutant": load_catalogue(),
        "bench --suite": suites.SUITES,
        "bench --workload": [name for suite in suites.SUITES.values() for name in suite.workloads],
        "bench --compare": catalogue.load(),
    }
    for flag, values in names.items():
        yield from (f"{flag} {value}" for value in values)


def keys_of(value, path=""):
    """The path to each key. Those of `source_lines` are data."""
    if isinstance(value, list):
        return {path}.union(*(keys_of(item, path) for item in value))
    if isinstance(value, dict) and not path.endswith(".source_lines"):
        return {path}.union(*(keys_of(item, f"{path}.{name}") for name, item in value.items()))
    return {path}


@pytest.mark.parametrize("release", ["0.1.0"])
def test_commands_flags_and_names_stay(release):
    released = (FIXTURES / f"commands-{release}.txt").read_text().splitlines()
    assert "crash --workload append" in released
    assert set(released) - set(words_understood()) == set()


@pytest.mark.parametrize("release", ["0.1.0"])
def test_c_declarations_and_ioctls_stay(root, release):
    include = [f"-I{root}/ref-impl/libctu/include", f"-I{root}/ref-impl"]
    source = ["-x", "c", FIXTURES / f"declarations-{release}.inc"]
    argv = [*native.compiler("CC"), "-D_GNU_SOURCE", "-Werror", "-fsyntax-only", *include, *source]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("name", "code"), [("crash", 1), ("night/mutants", 0), ("bench", 0)])
def test_keys_of_results_stay(cli, result, name, code):
    released = json.loads((FIXTURES / "results" / name / "result.json").read_text())
    words = released["command"].split()[1:-1]
    cli(*("append" if word == "grow.txt" else word for word in words), "out", expect=code)
    assert keys_of(released) - keys_of(result("out")) == set()
