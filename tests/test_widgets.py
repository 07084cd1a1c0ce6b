import matplotlib.pyplot as plt
import pytest

from pinnlib.plotting import panels
from pinnlib.widgets import Explorer


def draw(value):
    panels().plot([0, len(str(value))])


def test_the_live_slider_changes_the_picture():
    explorer = Explorer(draw, ["a", "bb"], "word")
    first = bytes(explorer.image.value)
    explorer.slider.index = 1
    assert first != bytes(explorer.image.value) == explorer.frames[1]
    assert not plt.get_fignums()


def test_users_text_stays_text():
    text = '"><b onclick=x>'
    page = Explorer(draw, [text], text, text).to_html()
    assert "<b" not in page and page.count("&quot;&gt;&lt;b") == 6


@pytest.mark.parametrize(
    ("function", "values", "message"),
    [(draw, [], "1 to 200"), (draw, range(201), "1 to 200"), (str, [1], "exactly one")],
)
def test_bad_explorers(function, values, message):
    with pytest.raises(ValueError, match=message):
        Explorer(function, values, "x")
