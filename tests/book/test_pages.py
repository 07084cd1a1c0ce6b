"""The built book in a browser, with no kernel and no network."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted(path for path in (ROOT / "book").iterdir() if path.suffix in (".md", ".ipynb"))


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    if not (ROOT / "_build/html").exists():
        pytest.skip("the book is not built: run `make book`")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize("source", PAGES, ids=lambda path: path.stem)
def test_maths_and_explorers_work_offline(browser, source):
    page, outside = browser.new_page(), []
    page.route("http*://**", lambda route: (outside.append(route.request.url), route.abort()))
    page.goto((ROOT / f"_build/html/book/{source.stem}.html").as_uri())
    page.wait_for_function(
        "[...document.querySelectorAll('.math')].every(m => m.querySelector('mjx-container'))"
    )
    assert page.locator("mjx-merror").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    explorers = page.locator(".pinnlib-explorer").all()
    assert bool(explorers) == (source.suffix == ".ipynb")
    for explorer in explorers:
        before = explorer.locator("img:visible").get_attribute("src")
        explorer.locator("input").press("End")
        assert explorer.locator("img:visible").get_attribute("src") != before
    assert outside == []
    page.close()
