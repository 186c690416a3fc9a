"""Every kind of page, in headless Chromium."""

import csv
import json
import os
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import msgspec
import pytest
from playwright.sync_api import sync_playwright

from ctfs_harness.crash import storage
from ctfs_harness.history import entries
from ctfs_harness.history.promises import side_by_side
from ctfs_harness.nightly import site
from ctfs_harness.results import ResultsFolder, load
from ctfs_harness.schema.bench import BenchResult
from ctfs_harness.schema.search import Event
from ctfs_reports import bench, crash, history, mutants, promises

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"
PHONE = {"width": 360, "height": 740}
HOSTILE = "=1+1<img src=x onerror=alert(1)>\x1b$x$" + "W" * 200

# The lowest contrast (WCAG 2) between any text, in charts too, and the opaque colour behind it.
CONTRAST = """() => {
  const numbers = colour => colour.match(/[\\d.]+/g).map(Number);
  const light = colour => numbers(colour).slice(0, 3).map(n => n / 255)
    .map(n => n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4)
    .reduce((sum, n, i) => sum + n * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return numbers(colour).length == 3 ? colour : behind(element.parentElement);
  };
  const hasText = e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim());
  return Math.min(...[...document.querySelectorAll('main :not(style)')].filter(hasText).map(e => {
    const style = getComputedStyle(e);
    const ratio = light(e instanceof SVGElement ? style.fill : style.color) / light(behind(e));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not on PATH, and CHROMIUM does not name one")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET.split())


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page at a phone's width. It must not complain, or ask for anything but itself."""
    complaints, page = [], browser.new_page(viewport=PHONE, offline=True)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda asked: asked.is_navigation_request() or complaints.append(asked.url))

    def go(html):
        (tmp_path / "page.html").write_text(html)
        page.goto((tmp_path / "page.html").as_uri(), timeout=300_000)
        return page

    yield go
    page.close()
    assert not complaints


def with_timeline(result):
    events = (
        Event("8 bytes", HOSTILE, offset=0, bytes=8, event=7, kind="store", fate="lost"),
        Event("", "a.c:2", offset=0, bytes=64, event=8, kind="clwb"),
        Event("", "a.c:3", event=9, kind="fence", fate="dropped"),
        Event(HOSTILE, event=10, kind="marker"),
        Event("8 bytes", "a.c:4", offset=64, bytes=8, event=11, kind="stream", fate="kept"),
    )
    failure = result.failures[0]
    crashes = (replace(failure.finding.crashes[0], timeline=events),)
    failure = replace(failure, finding=replace(failure.finding, crashes=crashes), workload=HOSTILE)
    return replace(result, failures=(failure, *result.failures[1:]))


@pytest.fixture
def pages(fake, made_up_bench, root, tmp_path):
    def benches(*gaps):
        for gap in gaps:
            (tmp_path / f"{gap}.json").write_text(json.dumps(made_up_bench(["micro"], gap)))
        return [tmp_path / f"{gap}.json" for gap in gaps]

    def of_history():
        fake("crash")
        folders = [*benches(4, 5), tmp_path / "missing", tmp_path / "crash"]
        return history.render_html(entries.history(folders, tmp_path))

    def of_night():
        night = shutil.copytree(root / "tests/fixtures/results/night", tmp_path / "night")
        with ResultsFolder(night) as folder:
            site.write_night_page(folder)
        return (night / "report.html").read_text()

    def of_mutants():
        where = root / "tests/fixtures/results/night/mutants"
        return mutants.render_html(load(where))

    def of_program():
        result = storage.load(root / "tests/fixtures/results/program")
        (failure,) = result.failures
        finding = replace(failure.finding, output=HOSTILE, markers=(HOSTILE,))
        warnings = tuple(replace(warning, site=HOSTILE) for warning in result.warnings)
        failures = (replace(failure, finding=finding),)
        return crash.render_html(replace(result, failures=failures, warnings=warnings))

    def of_promises():
        fake("crash")
        table = side_by_side([tmp_path / "crash", root / "tests/fixtures/results/crash"], tmp_path)
        named = replace(table.targets[0], name=HOSTILE)
        return promises.render_html(replace(table, targets=(named, *table.targets[1:])))

    def of_bench():
        text = json.dumps(made_up_bench()).replace('"nova"', json.dumps(HOSTILE))
        return bench.render_html(msgspec.convert(json.loads(text), BenchResult))

    return {
        "crash": lambda: crash.render_html(with_timeline(fake("out", fence_audit=True))),
        "program": of_program,
        "mutants": of_mutants,
        "bench": of_bench,
        "comparison": lambda: history.render_html(entries.comparison(*benches(4, 5), tmp_path)),
        "history": of_history,
        "night": of_night,
        "promises": of_promises,
    }


@pytest.mark.parametrize(
    "kind", ["crash", "program", "mutants", "bench", "comparison", "history", "night", "promises"]
)
def test_a_page_reads_on_a_phone_in_light_and_dark(visit, pages, kind):
    page = visit(pages[kind]())
    assert page.locator("main > :first-child.verdict h1").bounding_box()["y"] < 100
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert page.locator("script, img").count() == 0
    papers = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        papers.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate(CONTRAST) >= 4.5, scheme
    assert len(papers) == 2


def test_both_runs_of_a_comparison_fit_on_a_phone(visit, root, tmp_path):
    night = root / "tests/fixtures/results/night"
    page = visit(history.render_html(entries.comparison(night, night, tmp_path)))
    box = page.locator("h2:text('Side by side') + div table").bounding_box()
    assert box["x"] + box["width"] <= PHONE["width"]


def test_a_timeline_runs_from_the_lost_store_to_the_crash(visit, fake):
    timeline = visit(crash.render_html(with_timeline(fake("out")))).locator(".timeline").first

    def x(selector):
        box = timeline.locator(selector).first.bounding_box()
        return box["x"] + box["width"] / 2

    parts = (".lost circle.store", ".lost circle.flush", ".dropped .tick", ".kept circle.store")
    places = [x(part) for part in (*parts, "line.crash")]
    assert places == sorted(set(places))
    assert timeline.locator("line.fence").count() == 0
    assert "7 events not shown" in timeline.inner_text()


def test_charts_and_tables_download(visit, made_up_bench):
    document = made_up_bench(["micro"])
    document["rows"][0]["target"] = "=1+1"
    page = visit(bench.render_html(msgspec.convert(document, BenchResult)))

    def download(name):
        with page.expect_download() as started:
            page.click(f'a[download="{name}"]')
        return started.value.path().read_text()

    rows = list(csv.DictReader(download("rows.csv").splitlines()))
    assert [float(row["median"]) for row in rows] == [row["median"] for row in document["rows"]]
    assert (rows[0]["target"], rows[0]["samples"]) == ("'=1+1", "950 1000 1100")
    svg = download("micro-ns_per_op.svg")
    assert "Lab: vm-tcg, emulated" in "".join(ElementTree.fromstring(svg).itertext())
    assert "currentColor" not in svg


def test_each_of_ten_thousand_failures_can_be_reached(visit, fake):
    result = with_timeline(fake("out"))
    one = replace(result.failures[0], workload="w")
    many = tuple(replace(one, id=f"{number:08x}") for number in range(10_000))
    html = crash.render_html(replace(result, failures=many))
    assert len(html) < 8 << 20
    page = visit(html)
    assert page.locator("[id^=failure-]").count() == 10_000
    assert page.evaluate("document.querySelectorAll('*').length") < 30_000
    assert page.evaluate("document.documentElement.scrollHeight") < 30 * PHONE["height"]
    last = page.locator(f"#failure-{many[-1].id}")
    assert not last.is_visible()
    page.get_by_text("to 10,000").click()
    assert last.is_visible()
    assert f"out {many[-1].id}" in last.inner_text()

    page = visit(crash.render_html(replace(result, failures=many[:200]), first=[many[199].id]))
    assert page.locator(f"#failure-{many[199].id} .timeline").is_visible()
