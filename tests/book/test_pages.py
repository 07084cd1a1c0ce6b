"""The built book in a browser, with no kernel and no network."""

import io
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from urllib.parse import unquote, urldefrag, urlparse
from urllib.request import url2pathname
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
SITE = ROOT / "_build/html"
PAGES = sorted(path for path in (ROOT / "book").iterdir() if path.suffix in (".md", ".ipynb"))

pytestmark = pytest.mark.skipif(not SITE.exists(), reason="the book is not built: run `make book`")


@pytest.fixture
def visit(browser):
    pages, outside = [], []

    def open_page(name, **options):
        pages.append(page := browser.new_page(**options))
        page.route("http*://**", lambda route: (outside.append(route.request.url), route.abort()))
        page.goto((SITE / name).as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert outside == []


@cache
def anchors(path):
    return set(re.findall(r'id="([^"]*)"', path.read_text("utf-8")))


@pytest.mark.parametrize("source", PAGES, ids=lambda path: path.stem)
def test_a_page_works_offline(visit, source):
    page = visit(f"book/{source.stem}.html")
    page.wait_for_function(
        "[...document.querySelectorAll('.math')].every(m => m.querySelector('mjx-container'))"
    )
    assert page.locator("mjx-merror").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    for link in page.evaluate("[...document.links].map(link => link.href)"):
        address, anchor = urldefrag(link)
        if address.startswith("file:"):
            target = Path(url2pathname(urlparse(address).path))
            assert target.exists() and (not anchor or unquote(anchor) in anchors(target)), link
    explorers = page.locator(".pinnlib-explorer").all()
    assert bool(explorers) == (source.suffix == ".ipynb")
    for explorer in explorers:
        before = explorer.locator("img:visible").get_attribute("src")
        explorer.locator("input").press("End")
        assert explorer.locator("img:visible").get_attribute("src") != before
    for solution in page.locator("details:has(> summary:text-is('Solution'))").all():
        assert not solution.locator("p").first.is_visible()
        solution.locator("summary").click()
        assert solution.locator("p").first.is_visible()


def test_the_menu_works_on_a_phone(visit):
    page = visit("book/ntk.html", viewport={"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.locator(".primary-toggle:visible").first.click()
    page.locator(".bd-sidenav a[href='depth.html']:visible").click()
    page.wait_for_url("**/depth.html")


def test_figures_keep_dark_ink_on_light_paper_in_the_dark_theme(visit):
    page = visit("book/chaos.html", color_scheme="dark")
    assert page.evaluate("document.documentElement.dataset.theme") == "dark"
    for figure in page.locator(".cell_output img:visible").all():
        grey = np.asarray(Image.open(io.BytesIO(figure.screenshot())).convert("L"))
        assert np.quantile(grey, 0.9) > 190 and grey.min() < 60


def test_the_site_is_small():
    sizes = {path: path.stat().st_size for path in SITE.rglob("*")}
    assert sum(sizes.values()) < 60e6
    assert max(size for path, size in sizes.items() if path.suffix == ".html") < 5e6


MEASURE = """() => {
  const found = [], page = document.documentElement;
  const shown = (selector) => [...document.querySelectorAll(`.bd-article ${selector}`)]
    .filter((node) => node.getClientRects().length);
  if (page.scrollWidth > page.clientWidth) found.push("the page is wider than the screen");
  for (const block of shown("div.math")) {
    const equation = block.querySelector("mjx-container");
    const size = parseFloat(getComputedStyle(block).fontSize);
    if (Math.max(equation.scrollWidth, block.scrollWidth) > block.clientWidth + 1 || size < 11.5) {
      found.push(`equation cut, or shrunk to ${size}px: ${equation.textContent.slice(0, 40)}`);
    }
  }
  const walker = document.createTreeWalker(shown(">*")[0].parentNode, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const number of walker.currentNode.data.matchAll(/\\d[\\d.]*e[-+]\\d+/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, number.index);
      range.setEnd(walker.currentNode, number.index + number[0].length);
      const lines = new Set([...range.getClientRects()].map((box) => box.top));
      if (lines.size > 1) found.push(`number broken: ${number[0]}`);
    }
  }
  for (const image of shown("img")) {
    if (image.width < 0.5 * Math.min(image.naturalWidth, 1200)) found.push(`small: ${image.alt}`);
  }
  for (const node of shown(":is(p, dt, dd)")) {
    const scrolls = node.closest(".pst-scrollable-table-container, .output");
    if (!scrolls && node.scrollWidth > node.clientWidth + 8) found.push(`cut: ${node.textContent}`);
  }
  return found;
}"""


@pytest.mark.parametrize("source", PAGES, ids=lambda path: path.stem)
def test_nothing_is_cut_broken_or_tiny_and_no_script_fails(browser, source):
    page, errors = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.route("http*://**", lambda route: route.abort())
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.goto((SITE / f"book/{source.stem}.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
    page.wait_for_selector("body[data-fitted]")
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
        assert page.evaluate(MEASURE) + errors == [], width
    page.close()


@pytest.mark.parametrize(
    ("word", "wanted"), [("RAD", "sampling"), ("Neumann", "guide"), ("Robin", "guide")]
)
def test_search_ranks_the_right_page_high(visit, word, wanted):
    page = visit("search.html")
    page.goto(f"{page.url}?q={word}")
    page.get_by_text("Search finished").wait_for()
    links = page.locator("#search-results li > a").evaluate_all("all => all.map((a) => a.href)")
    assert any(f"{wanted}.html" in link for link in links[:4]), links


def test_the_contents_close_on_a_phone_once_a_section_is_chosen(visit):
    page = visit("book/ntk.html", viewport={"width": 375, "height": 700})
    page.wait_for_selector("body[data-fitted]")
    page.locator(".secondary-toggle:visible").first.click()
    link = page.locator(".page-toc a[href='#computing-it']:visible")
    link.click()
    link.wait_for(state="hidden")


def test_the_site_carries_the_wheel_and_every_notebook():
    links = re.findall(
        r'href="(\.\./_downloads/.*?)"', (SITE / "book/running.html").read_text("utf-8")
    )
    files = {Path(link).name: SITE / "book" / link for link in links}
    assert files.keys() >= {page.name for page in PAGES if page.suffix == ".ipynb"}
    with ZipFile(files[f"pinnlib-{version('pinnlib')}-py3-none-any.whl"]) as wheel:
        assert (
            wheel.read("pinnlib/_solve/solve.py") == (ROOT / "pinnlib/_solve/solve.py").read_bytes()
        )
        assert "pinnlib/gallery/results/depth.jsonl" in wheel.namelist()


def test_every_member_that_the_api_page_lists_is_shown():
    source, shown = (ROOT / "book/api.md").read_text("utf-8"), anchors(SITE / "book/api.html")
    listed = re.findall(r"autoclass:: (\w+)\n +:members: (.+)", source)
    assert {
        f"pinnlib.{kind}.{name}" for kind, names in listed for name in names.split(", ")
    } <= shown
