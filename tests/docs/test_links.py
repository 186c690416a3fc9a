"""Every link, anchor and path of the repository that the manual names must exist."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples" / "README.md"])
# A page may start a path at any of these, as in `libctu/format.h`.
BASES = ("", "ref-impl", "ref-impl/libctu", "crashgen", "harness/ctfs_harness")
# What is relative or built, has CAPITALS for the user's own words, or is DKMS's name/version.
NOT_IN_THE_REPOSITORY = (
    r"\.git/.*|(\.\.?|\.venv|build|dist|results)/.*|.*\.ko|.*/[A-Z]+\b(?!\.md).*|ctk/\d+"
)

MARKDOWN = MarkdownIt().enable("table")


def tokens_of(page):
    for token in MARKDOWN.parse(page.read_text()):
        yield token
        yield from token.children or ()


@cache
def anchors_of(page):
    """As GitHub makes them from the headings."""
    tokens = MARKDOWN.parse(page.read_text())
    titles = [text.content for tag, text in pairwise(tokens) if tag.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    for token in tokens_of(page):
        links = [token.attrs[key] for key in ("href", "src") if key in token.attrs]
        if token.type.startswith("html"):
            links += re.findall(r'(?:href|src)="(.*?)"', token.content)
        for link in links:
            url = urlsplit(link)
            target = page.parent / unquote(url.path) if url.path else page
            if url.scheme:
                continue
            if not target.exists() or (url.fragment and url.fragment not in anchors_of(target)):
                yield link


def broken_paths(page):
    """A word in code is taken for a path if its first folder is one of ours."""
    for token in tokens_of(page):
        if token.type not in ("code_inline", "fence"):
            continue
        for path in re.findall(r"(?<![^\s(`'\"])[\w.-]+/[\w.*/-]*", token.content):
            if re.fullmatch(NOT_IN_THE_REPOSITORY, path):
                continue
            bases = [ROOT / base for base in BASES if (ROOT / base / path.split("/")[0]).is_dir()]
            if bases and not any(any(base.glob(path.rstrip("/."))) for base in bases):
                yield path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_what_a_page_names_exists(page):
    assert [*broken_links(page), *broken_paths(page)] == []


def test_the_readme_lists_every_page():
    linked = {token.attrs.get("href") for token in tokens_of(ROOT / "README.md")}
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - linked == set()


def test_faults_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`, here\n\n[a](#a-title-here) [b](page.md#gone) [c](https://example.org/x)\n\n"
        '| x |\n| - |\n| [d](gone.md) `ref-impl/ctk/*.c` `ctk/gone.c` |\n\n<img src="gone.png">\n\n'
        "```\nscripts/gone.py results/append and/or mutants/NAME.patch\n```\n"
    )
    assert list(broken_links(page)) == ["page.md#gone", "gone.md", "gone.png"]
    assert list(broken_paths(page)) == ["ctk/gone.c", "scripts/gone.py"]
