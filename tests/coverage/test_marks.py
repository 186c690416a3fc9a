"""Marks change nothing that a program does, and say exactly which of its lines ran."""

import random
import shutil

import pytest

from ctfs_harness import sources
from ctfs_harness.coverage.instrument import instrumented, plan_files
from ctfs_harness.coverage.listing import list_code

AWKWARD = rb"""
#include <stddef.h>
void say(long);
#define for_each(i, n) for (int i = 0; i < (n); i++)
#define TRACE(x) { say(x); }
#define BAIL(c) do { if (c) return; } while (0)
#define LEAVE return
#define LARGER(a, b) ({ __typeof__(a) a_ = (a), b_ = (b); a_ > b_ ? a_ : b_; })
#define SIZE (sizeof(int) > 2 ? 3 : 4)
#define DEFINE(name) static int is_##name(int x) { if (x) say(sizeof(#name)); return x; }
DEFINE(one)
__attribute__((noinline)) static void exits(int x)
{
    say(x);
    BAIL(x == 1);
    say(10); // ran
    if (x == 2) { x++; LEAVE; say(11); } // partly
    BAIL(x);
    say(12); // never
}
struct pair { int a, b[SIZE]; };
static void choose(int x)
{
    switch (x) {
    case 0:
    case 1 > 0 ? 1 : 2:
        say(20); // ran
        __attribute__((fallthrough));
    case 3: {
        say(21); // ran
        break;
    }
    default:
        say(22); // never
    }
    if (x == 3)
        goto out;
    say(23); // ran
out:
    __attribute__((unused)) int last = 0;
}
void run(void)
{
    static const int table[] = {1 && 2, [2 > 1 ? 2 : 1] = 5};
    struct pair pairs[2] = {{.a = 1}, {.a = 2}}, *none = NULL;
    int zero = !table[0];

    _Static_assert(SIZE == 3 || SIZE == 4, "constant");
    say(((zero ? NULL : pairs) + 1)->a + offsetof(struct pair, b[1]) + (none ?: pairs)->a);
    for_each(i, 2) if (i) say(30); else say(31); // ran
    for_each(i, zero)
        say(32); // never
    if (zero) TRACE(33) say(34);
    if (zero)
#ifdef ABSENT
        say(35);
#else
        say(36); // never
#endif
    say(LARGER(zero, 7) + is_one(zero) + is_one(1)); // ran
#pragma GCC unroll 2
    for (int i = 0; i < 2; i++)
        exits(i + 1); // ran
    exits(3);
    do if (zero) continue; else break; while (1);
    choose(0);
    choose(3);
    say(zero &&
        table[2]); // never
}
"""

LOOSE = b"""
void say(long);
#define EITHER(x) x == 1 || x == 2
#define ALSO EITHER(two)
#define PLUS(x) 4 + x
int zero, two = 2;
void a(void) { say(zero && ALSO); }
void b(void) { say(PLUS(zero && two)); }
void c(void) { if (({ int n; switch (two) { case 1 ... 3: n = 5; } n; })) say(6); }
void run(void) { a(); b(); c(); }
"""


def lines_of(tree):
    (file,) = list_code(tree, tree, []).files
    return {line.number: line for line in file.lines}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_awkward_c_keeps_its_meaning_and_is_measured(execute, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    text = AWKWARD if compiler == "gcc" else AWKWARD.replace(b"out:", b"out:;")
    tree = {"ctk/a.c": text}
    said, reached = execute(tree, "-O2", compiler=compiler)
    assert said == execute(tree, marked=False, compiler=compiler)[0]
    lines = lines_of(tree)
    for number, line in enumerate(text.decode().split("\n"), 1):
        if fate := line.partition("// ")[2]:
            assert lines[number].fate(reached) == fate.replace("ran", "crashed"), line


def test_a_function_that_a_mark_could_change_gets_none(execute):
    tree = {"ctk/a.c": LOOSE}
    said, reached = execute(tree)
    assert said == execute(tree, marked=False)[0] == [1, 1, 6]
    ran = {line.function: line.ran(reached) for line in lines_of(tree).values()}
    assert (ran["a"], ran["b"], ran["run"]) == (False, False, True)


def random_function(rng, name):
    """Each line that has code says its number, and each test says which way it went."""

    def condition(depth):
        if depth and rng.random() < 0.5:
            joined = f"{condition(depth - 1)} {rng.choice(['&&', '||'])} {condition(depth - 1)}"
            return f"{rng.choice(['', '!'])}({joined})"
        return f"\ntest(__LINE__, {rng.choice([0, 1, 2, 2])})"

    def statement(depth, in_loop):
        def inner(loop=in_loop):
            return statement(depth - 1, loop)

        jump = rng.choice(["return", "goto out", *["break", "continue"] * in_loop])
        simple = [
            lambda: "\nsay(__LINE__);",
            lambda: f"{{\nsay(__LINE__); {jump};}}",
            lambda: f"\nsay(__LINE__), {condition(1)} ?\nsay(__LINE__) :\nsay(__LINE__);",
        ]
        nested = [
            lambda: "{" + "".join(inner() for _ in range(3)) + "}",
            lambda: f"\nif (say(__LINE__), 0); else if ({condition(2)}) {inner()}",
            lambda: f"\nif (say(__LINE__), 0); else if ({condition(2)}) {inner()} else {inner()}",
            lambda: (
                f"\nfor (int i = (say(__LINE__), 0); i++ < 2 && {condition(1)};\n"
                f"say(__LINE__)) {inner(True)}"
            ),
        ]
        return rng.choice(simple + 2 * nested * bool(depth))()

    return (
        f"void {name}(void) {{{statement(3, False)}{statement(3, False)}\nout: say(__LINE__);}}\n"
    )


def test_random_programs_are_measured_exactly(execute):
    rng, names = random.Random(1), [f"f{n}" for n in range(40)]
    text = "void say(long); int test(int, int);\n" + "".join(random_function(rng, n) for n in names)
    driver = "void say(long); int test(int line, int how) { static unsigned seed;"
    driver += "int is = how < 2 ? how : (seed = seed * 69069 + 1) >> 31;"
    driver += "say(line); say(-2 * line - is); return is; }"
    driver += f"void run(void) {{ {''.join(f'void {n}(void); {n}(); {n}();' for n in names)} }}"
    tree = {"ctk/a.c": text.encode()}
    said, reached = execute({**tree, "driver.c": driver.encode()}, "-O1")

    source, lines = text.split("\n"), lines_of(tree)
    assert {n for n, line in enumerate(source, 1) if "__LINE__" in line} <= set(lines)
    # What follows a test on its line, such as `&&`, belongs to the whole condition.
    ran = {
        n
        for n, line in lines.items()
        if "__LINE__" in source[n - 1] and any(reached >> mark & 1 for mark in line.parts[0])
    }
    assert ran == {number for number in said if number > 0}
    assert 0.2 < len(ran) / len(lines) < 0.8
    ways = {
        -2 * n - way
        for n, line in lines.items()
        if source[n - 1].startswith("test")
        for way, mark in zip((1, 0), line.branches, strict=True)
        if reached >> mark & 1
    }
    assert ways == {number for number in said if number < 0}


def test_all_of_ctfs_is_measured_and_no_line_moves():
    ref_impl = sources.read_ref_impl()
    plans = plan_files(ref_impl)
    marked = instrumented(ref_impl, plans)
    for path, plan in plans.items():
        assert all(span.kind != "unmeasured" for span in plan.spans), path
        assert marked[path].count(b"\n") == ref_impl[path].count(b"\n")
