"""Pages, junit.xml and the terminal: hostile text stays text, and bad results are refused."""

import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctfs_harness.crash.protocol import Counts
from ctfs_harness.crash.result import exhaustive_share
from ctfs_harness.text import printable


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data if "main" in self.tags else ""


def test_the_page_is_self_contained_and_leads_with_the_verdict(fake, tmp_path):
    result = fake("out", fence_audit=True)
    page = Page(tmp_path / "out/report.html")
    assert page.text.split()[0] == "Fail:"
    assert "svg" in page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert f"ctfs-harness replay {tmp_path / 'out'} {result.failures[0].id}" in page.text
    assert "Never shown to be needed, in 40 runs" in page.text


def test_hostile_text_stays_text(fake, cli, tmp_path):
    fake("out")
    page = Page(tmp_path / "out/report.html")
    assert "script" not in page.tags
    assert "8 bytes <b>" in page.text
    xml = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert (xml.get("tests"), xml.get("failures")) == ("2", "2")
    terminal = cli("report", "out", expect=1).stdout
    for text in (page.text, xml.find(".//failure").text, terminal):
        assert "</pre><script>alert(1)</script>" in text
        assert r"\x1b[2J\x00 \xff ]]> &" in text


@given(st.text(st.characters()))
def test_any_text_survives_xml(text):
    element = ElementTree.Element("x", name=printable(text))
    xml = ElementTree.tostring(element, encoding="utf-8")
    assert ElementTree.fromstring(xml).get("name") == printable(text)


def test_a_share_is_never_rounded_up_to_all():
    assert exhaustive_share(Counts(crash_points=100_000, exhaustive_points=99_999)) == "99.9%"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda good: json.dumps(good)[:300], "cut short"),
        (lambda good: "", "cut short"),
        (lambda good: "[1, 2]", "not a result"),
        (lambda good: "[" * 100_000, "not a result"),
        (lambda good: json.dumps({**good, "schema": 2}), "its schema is 2"),
        (lambda good: json.dumps({**good, "kind": "soup"}), "unknown kind"),
        (lambda good: json.dumps({**good, "kind": "bench"}), "damaged"),
        (lambda good: json.dumps({**good, "kind": "mutants"}), "damaged"),
        (lambda good: json.dumps({**good, "totals": 7}), "damaged"),
        (lambda good: json.dumps({**good, "failures": []}), "do not add up"),
    ],
)
def test_a_bad_result_is_refused_by_name(fake, cli, result, tmp_path, spoil, cause):
    fake("out", count=4)
    (tmp_path / "out/result.json").write_text(spoil(result("out")))
    message = cli("report", "out", expect=2).stderr
    assert "out/result.json" in message
    assert cause in message
