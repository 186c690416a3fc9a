"""Which edits count as tested, on a program whose `rare` is never true."""

import pytest

from ctfs_harness.coverage.changes import Side, needs_of
from ctfs_harness.coverage.files import marked_files
from ctfs_harness.coverage.uses import Uses
from ctfs_harness.schema.code import any_set

BEFORE = {
    "ctk/a.h": b"""\
#define WORD 8
#define LIMIT (2 * WORD)
#define SELDOM 5
#define SAY_TWICE(x) do { say(x); say(x); } while (0)
#define CLAMP(x) (x)
enum kind { OFTEN = 1, HARDLY = 9 };
struct node { long size; long spare; };
void say(long);
""",
    "ctk/a.c": b"""\
#include "a.h"
static const int sizes[] = {1, 2};
static const int others[] = {3, 4};
static int rare, calls;
static void unused(void) { say(SELDOM + HARDLY + others[0]); }
static int step(int ino, struct node *node)
{
    say(ino + LIMIT + OFTEN);
    if (rare) {
        say(node->spare);
        say(-1);
    }
    if (rare > 1)
        say(-2);
    if (ino == 2)
        say(-3);
    if (ino && !rare)
        SAY_TWICE(CLAMP(node->size));
    switch (ino) {
    case 1:
        calls++;
    }
    if (rare > 2)
        return -4;
    say(sizes[0]);
    return 0;
}
static void leave(int ino)
{
    say(10);
    if (ino > 1)
        say(11);
    say(12);
    if (ino < 9) {
        say(13);
    }
    calls = 14;
    if (rare)
        goto out;
    say(15);
    if (ino)
        goto last;
    say(16);
out:
    say(17);
    calls = 18;
last:
    say(19);
}
void run(void)
{
    struct node node = {0};

    for (int ino = 3; ino; ino--)
        step(ino, &node);
    step(0, &node);
    leave(0), leave(2);
}
""",
}

# The text, what replaces it, and a word of what is said. With no word, the edit is tested.
EDITS = [
    ("say(sizes[0]);", "say(sizes[1]); /* other */", ""),
    ("say(-1);", "say(-7);", "did not run"),
    ("if (rare > 1)\n        say(-2);", "if (rare > 1) say(-2); // joined", ""),
    ("return -4;\n", "return -4;\n    say(7);\n", ""),
    ("ino; ino--", "ino && ino < 1024; ino--", "never false"),
    ("ino == 2", "ino >= 2", ""),
    ("ino == 2", "0 && ino == 2", "never true"),
    ("say(sizes[0]);", "say(ino < 99 ? sizes[0] : 0);", "never false"),
    ("say(sizes[0]);", "say(sizes[ino > 99]);", "never true"),
    ("ino && !rare", "ino || !rare", "never false"),
    ("ino && !rare", "ino", "baseline"),
    ("case 1:", "case 1: case 77:", "did not run"),
    ("case 1:", "case 1: case 2:", ""),
    ("    say(sizes[0]);\n", "", ""),
    ("        say(-1);\n", "", "lost code at a place"),
    ("    if (rare > 1)\n        say(-2);\n", "", "baseline"),
    ("    if (ino == 2)\n        say(-3);\n", "", ""),
    ("if (rare > 1)\n        say(-2);", "say(rare);", "baseline"),
    ("        say(-1);\n    }\n", "    }\n        say(-1);\n", "did not run"),
    ("say(10);\n    if (ino > 1)\n        say(11);", "if (ino > 1) say(11);\nsay(10);", ""),
    ("say(10);\n    if (ino > 1)\n        say(11);", "if (ino > 1) { say(11);\nsay(10); }", ""),
    ("if (ino < 9) {\n        say(13);\n    }", "if (ino < 9)\n say(13);", ""),
    ("say(12);\n    if (ino < 9) {", "if (ino < 9) {\nsay(12);", "never false"),
    ("say(12);\n    if (ino < 9) {", "if (ino < 9) {\nsay(12 + 0);", "never false"),
    ("}\n    calls = 14;", "calls = 14;\n}", "never false"),
    ("say(13);\n    }", "}\nsay(13);", "never false"),
    ("{\n        say(13);\n    }", "calls++;\nsay(13);", "never false"),
    (
        "calls = 14;\n    if (rare)\n        goto out;",
        "if (rare) goto out;\ncalls = 14;",
        "never true",
    ),
    ("out:\n    say(17);", "say(17);\nout:", "the goto at line"),
    ("say(16);\nout:", "out:\nsay(16);", "the goto at line"),
    ("out:\n    say(17);\n    calls = 18;", "say(17);\ncalls = 18;\nout:", "the goto at line"),
    ("calls = 18;\nlast:", "last:\ncalls = 18;", ""),
    ("calls++;\n    }", "break;\ncase 7: ; }\ncalls++;", "the case at line"),
    ("say(1", "say(2", ""),
    ("step(", "stride(", ""),
    ("WORD 8", "WORD 4", ""),
    ("SELDOM 5", "SELDOM 6", "used by nothing"),
    ("OFTEN = 1", "OFTEN = 2", ""),
    ("HARDLY = 9", "HARDLY = 8", "used by nothing"),
    ("long size;", "int size;", ""),
    ("long spare;", "int spare;", "used by nothing"),
    ("long spare;", "long spare; char padding[8];", ""),
    ("{1, 2}", "{1, 5}", ""),
    ("{3, 4}", "{3, 5}", "used by nothing"),
    ("say(x); say(x);", "say(x); if ((x) < 99) say(x);", "never false"),
    ("CLAMP(x) (x)", "CLAMP(x) ((x) < 99 ? (x) : 99)", "never false"),
    ("CLAMP(x) (x)", "CLAMP(x) (x) < 99 ? (x) : 99", "cannot be measured"),
    ("void say(long);", 'void say(long);\n#include <stddef.h>\n_Static_assert(WORD, "");', ""),
]


@pytest.fixture(scope="module")
def reached_before(execute):
    return execute(BEFORE)[1]


@pytest.mark.parametrize(("old", "new", "word"), EDITS)
def test_an_edit_is_tested_only_if_the_run_could_show_its_effect(
    execute, reached_before, old, new, word
):
    after = {path: data.replace(old.encode(), new.encode()) for path, data in BEFORE.items()}
    (path,) = (path for path in after if after[path] != BEFORE[path])
    olds, news = marked_files(BEFORE), marked_files(after)
    uses = Uses(news, {path: range(len(file.words)) for path, file in news.items()})
    sides = [Side(file, range(len(file.words))) for file in (olds[path], news[path])]
    needs, changed = needs_of(*sides, uses)
    assert bool(changed) == ("joined" not in new)

    reached = execute(after)[1]
    unmet = [n for n in needs if not any_set(n.marks, reached_before if n.in_baseline else reached)]
    said = " ".join(map(str, unmet))
    assert word in said if word else not unmet, said
    assert {need.line for need in unmet} <= changed
    first = BEFORE[path].partition(old.encode())[0].count(b"\n") + 1
    assert all(first <= need.line <= first + 2 for need in unmet), said
