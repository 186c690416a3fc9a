"""Pages, junit.xml and the terminal: hostile text stays text, and bad results are refused."""

import csv
import io
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctfs_harness.schema.bench import BenchResult
from ctfs_harness.schema.crash import exhaustive_share
from ctfs_harness.schema.search import Counts
from ctfs_harness.schema.text import printable
from ctfs_reports import bench, bench_view, paper
from ctfs_reports.downloads import csv_text


def typed(document):
    return msgspec.convert(document, BenchResult)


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


@given(st.text(st.characters()) | st.from_regex(r"\s*[-=+@].*", fullmatch=True))
def test_any_text_is_one_cell_of_csv_and_no_formula(text):
    _, (cell, number) = csv.reader(io.StringIO(csv_text([{"a": text, "b": -1}]), newline=""))
    assert cell in (printable(text), f"'{printable(text)}")
    assert not cell.lstrip().startswith(tuple("=+-@"))
    assert number == "-1"


def test_our_figure_stands_beside_the_papers_only_if_it_is_the_same_quantity(made_up_bench):
    def ours(document):
        (section,) = bench_view.read(typed(document)).sections
        return {row.theirs: row.ours for row in paper.beside(section)}

    document = made_up_bench(["micro"], gap=6)
    assert ours(document) == {
        "7.7x": "6.00x",
        "2.17x": "6.00x",
        "3.1x": "",
        "1.97x": "",
        "97% or more": "80% to 80%",
    }
    document["rows"] = [row for row in document["rows"] if row["workload"] != "sr"]
    assert (ours(document)["7.7x"], ours(document)["2.17x"]) == ("6.00x", "")


def test_every_chart_names_its_lab_and_a_failed_cell_is_no_gap(made_up_bench):
    page = bench.render_html(typed(made_up_bench()))
    charts = re.findall(r'<svg role="img".*?</svg>', page, re.DOTALL)
    assert len(charts) == 5
    assert all("Lab: vm-tcg, emulated</text>" in chart for chart in charts)
    assert "over ext4-dax</text>" in charts[2]
    assert "over nova-strict</text>" in charts[2]
    assert ">failed</text>" in charts[4]
    assert "paper: 5 µs" in page


def test_a_peer_with_atomic_writes_is_drawn_beside_ctfs_strict(made_up_bench):
    document = made_up_bench(["ycsb"])
    document["targets"][3] = {"target": "nova", "guarantee": "atomic"}
    (chart,) = re.findall(
        r'<svg role="img".*?</svg>', bench.render_html(typed(document)), re.DOTALL
    )
    assert chart.index(">nova</text>") > chart.index("Sync and POSIX")
    assert chart.index(">nova</text>") > chart.index(">ctfs-strict</text>")


def test_a_page_says_what_favours_ctfs_and_whether_each_write_was_synced(made_up_bench):
    document = made_up_bench(["ycsb"])
    for row in document["rows"]:
        row["backend"] = "embedded" if row["target"].startswith("ctfs") else "kernel"
    assert "prefaulted before the clock starts" in bench.render_html(typed(document))
    assert "--sync each" not in bench.render_text(typed(document))
    document["settings"]["sync"] = "each"
    assert "--sync each" in bench.render_text(typed(document)).partition("\n")[0]


def test_a_copy_of_an_earlier_result_never_replaces_the_one_beside_it(fake, cli, result, tmp_path):
    fake("out", count=1)
    old = (tmp_path / "out/result.json").read_text()
    fake("out", count=4)
    (tmp_path / "out/old.json").write_text(old)
    for out in ((), ("--out", "out")):
        assert "out/result.json" in cli("report", "out/old.json", *out, expect=2).stderr
    assert result("out")["verdict"] == "fail"
    cli("report", "out/old.json", "--out", "old", expect=0)
    cli("report", "out/old.json", "out", "--out", "both", expect=1)
    assert [entry["page"] for entry in result("both")["entries"]] == [None, "../out/report.html"]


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
        (lambda good: json.dumps({**good, "seconds": float("nan")}), "not a result"),
        (lambda good: json.dumps({**good, "verdict": "pass"}), "do not add up"),
        (lambda good: json.dumps(good).replace('y_bytes": ', 'y_bytes": ' + "9" * 400), "damaged"),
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
