import pytest

from benchmarks.report import PAGES, rendered


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_the_page_shows_the_result_files(path):
    page = path.read_text("utf-8")
    assert rendered(page) == page, "run `python -m benchmarks.report`"
