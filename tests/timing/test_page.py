"""The report in headless Chromium, driven as a user drives it. It opens local files only, and is offline."""

import json
import runpy
import warnings

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import MTE2, MTE3, sync, tile
from tilepipe.report import page as report_page
from tools import ROOT

EXAMPLES = ROOT / "examples"
Floats = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report of what a function launches. Any script error or request fails the test."""
    path = tmp_path / "report.html"
    trouble = []
    listeners = {
        "pageerror": lambda error: trouble.append(error),
        "console": lambda message: message.type == "error" and trouble.append(message.text),
        "request": lambda request: request.url == path.as_uri() or trouble.append(request.url),
    }

    def open_report(function, title="script.py", findings=()):
        with tilepipe.options(check="warn"), tilepipe.record(timeline=True) as run, warnings.catch_warnings():
            warnings.simplefilter("ignore", tilepipe.KernelWarning)
            function()
        page = report_page.Page(title)
        for launch in run.launches:
            page.add(launch, launch.timeline)
        path.write_text(page.render(findings), encoding="utf-8")
        browser.goto(path.as_uri())
        return browser

    for name, listener in listeners.items():
        browser.on(name, listener)
    yield open_report
    for name, listener in listeners.items():
        browser.remove_listener(name, listener)
    assert trouble == []


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def place_of(page, name):
    """On the canvas, the middle of the first work of that name."""
    return page.evaluate(
        """(name) => {
          const { start, end, track } = timeline.events.find((each) => each.kind === WORK && each.site.name === name);
          return { x: timeline.xOf((start + end) / 2), y: timeline.rowTop(track) + 4 };
        }""",
        name,
    )


def opacity_at(page, place):
    script = "({ x, y }) => (timeline.draw(), timeline.context.getImageData(x, y, 1, 1).data[3] / 255)"
    return page.evaluate(script, place)


def test_the_timeline_zooms_and_is_linked_with_the_source_both_ways(show):
    page = show(runpy.run_path(str(EXAMPLES / "double_buffering.py"))["main"])
    assert "single_buffer: predicted" in page.inner_text("#headline")
    assert "note[single-buffer]" in page.inner_text("#findings")
    assert json.loads(page.text_content("#data"))["version"] == 1

    page.click("canvas", position=place_of(page, "exp"))
    assert [line.strip() for line in texts(page, ".chosen")] == ["pl.exp(tile, tile)"]
    assert "sigmoid(x, out, [0])" in page.text_content(".caller")

    page.click(".line:has-text('pl.load(')")
    assert "works 32 times" in page.inner_text("#selection")
    assert opacity_at(page, place_of(page, "load")) == 1 > opacity_at(page, place_of(page, "store")) > 0

    whole = page.evaluate("timeline.scale")
    page.click("#zoom-in")
    assert page.evaluate("timeline.scale") == pytest.approx(whole / 2)
    page.press("#tracks", "0")
    assert page.evaluate("timeline.scale") == pytest.approx(whole)

    page.click("#launches button:has-text('double_buffer')")
    assert "double_buffer: predicted" in page.inner_text("#headline") and "likely" in page.inner_text("#range")
    assert page.locator("#source .line[data-time]").count() == 5
    assert "idle-cores" in page.inner_text("#findings") and "single-buffer" not in page.inner_text("#findings")


@pl.jit()
def racy(x: Floats, out: Floats):
    first, second = tile([32, 64], pl.DT_FP32), tile([32, 64], pl.DT_FP32, 0x4000)
    with pl.section_vector():
        for i in pl.range(4):
            pl.load(first, x, [32 * i, 0])
            if i != 2:
                sync(MTE2, MTE3)
            pl.store(out, first, [32 * i, 0])
            pl.system.bar_all()
        pl.load(second, x, [0, 0])


def test_both_sides_of_a_race_are_marked(show):
    page = show(lambda: racy(*np.zeros((2, 128, 64), np.float32)))
    assert "error[race]" in page.inner_text("#findings")
    marked = [line.strip() for line in texts(page, ".line.racy")]
    assert marked == ["pl.load(first, x, [32 * i, 0])race: write", "pl.store(out, first, [32 * i, 0])race: read"]
    marks = page.evaluate("timeline.marks.map(({ event, label }) => [label, event.site.name, event.loops])")
    assert sorted(marks) == [["read", "store", [2]], ["write", "load", [2]]]


def test_the_memory_map_shows_ranges_mutex_ids_and_overlaps(show):
    @pl.jit()
    def kernel():
        kind = pl.TileType([32, 64], pl.DT_FP32)
        pair = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[3, [4, 5]])  # noqa: F841
        alias = pl.make_tile(kind, addr=0x3000)  # noqa: F841
        with pl.section_cube():
            pl.make_tuple(left=pl.make_tile(pl.TileType([16, 16], pl.DT_FP16, pl.MemorySpace.Left), addr=512))
        with pl.section_vector():
            pass

    page = show(kernel)
    rows = page.evaluate("[...document.querySelectorAll('tr.link')].map((row) => row.innerText.split('\\t'))")
    assert rows == [
        ["pair[0]", "0x00000..0x02000", "3", ""],
        ["pair[1]", "0x02000..0x04000", "4, 5", "alias"],
        ["alias", "0x03000..0x05000", "", "pair[1]"],
        ["left", "0x00200..0x00400", "", ""],
    ]
    assert texts(page, ".memory > p") == ["UB 20 KiB of 256 KiB", "L0A 0.5 KiB of 64 KiB"]
    page.click("tr.link:has-text('left')")
    assert "addr=512" in page.text_content(".chosen")


def test_the_users_text_stays_text(show, tmp_path):
    markup = "</script><!--<script><b class=user>$data &amp; \u2028"
    script = tmp_path / "<b class=user>.py"
    script.write_text(f"# {markup}\n{(EXAMPLES / 'add.py').read_text()}", encoding="utf-8")
    names = runpy.run_path(str(script))
    names["add"].__name__ = markup
    page = show(names["main"], title=markup, findings=[tilepipe.Finding("syntax", "error", markup, markup)])
    assert page.locator(".user").count() == 0
    for selector in ("#title", "#headline", "#launches", "#findings", ".line >> nth=0"):
        assert markup in page.text_content(selector)
    assert script.name in page.text_content("#files") and script.name in page.text_content("#stalls")


@pl.jit()
def many_adds():
    x = tile([1, 64], pl.DT_FP32)
    with pl.section_vector():
        pl.expands(x, 0.0)
        for _ in pl.range(1999):
            pl.add(x, x, x)


def test_a_crowded_page_draws_little_and_says_what_it_left_out(show, monkeypatch):
    monkeypatch.setattr(report_page, "MAX_EVENTS_PER_LAUNCH", 60_000)
    monkeypatch.setattr(report_page, "MAX_LAUNCHES", 1)
    page = show(lambda: [many_adds[None, 32]() for _ in range(2)])
    events, launches = texts(page, "#left-out li")
    assert "4000 of 64000 events" in events and "1 of 2 launches" in launches
    assert 0 < page.evaluate("timeline.boxesDrawn") < 100
    assert opacity_at(page, page.evaluate("({ x: 300, y: timeline.rowTop(timeline.tracks[0]) + 4 })")) > 0.9


def test_a_run_without_launches_shows_its_findings(show):
    page = show(lambda: None, findings=[tilepipe.Finding("syntax", "error", "no such thing")])
    assert "No kernel" in page.inner_text("#headline") and "no such thing" in page.inner_text("#findings")
    page.click(".finding")
