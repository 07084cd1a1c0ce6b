"""A slider over figures, which moves with or without a kernel."""

import base64
import html
import io
import zlib
from collections.abc import Callable, Iterable

import ipywidgets
import matplotlib.pyplot as plt
from IPython.display import display
from PIL import Image

MAX_FRAMES = 200  # every frame is drawn at once, and stored in the page
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"

# It reads only attributes of its own explorer, so no user's text ever becomes code.
_ON_INPUT = (
    "const box=this.closest('.pinnlib-explorer'),frames=box.querySelectorAll('img');"
    "frames.forEach((frame,i)=>frame.style.display=i==this.value?'block':'none');"
    "box.querySelector('output').textContent=frames[this.value].dataset.value"
)

# Hide the saved form while the live one shows, and Jupyter's complaint when that one is gone.
_ONE_OF_TWO = (
    "body:has(.live-NAME) .NAME{display:none}"
    ".jp-OutputArea-child:has(+ * .NAME):not(:has(.live-NAME)):has(.jupyter-widgets){display:none}"
)


class Explorer:
    """A slider that chooses among figures: ``Explorer(draw, [0, 0.5, 1], label="t")``.

    ``draw(value)`` makes one Matplotlib figure. All are drawn at once, so the slider never waits.
    A live notebook shows ``.widget``, made of ipywidgets (7.7 or later). A saved page, or a
    notebook reopened with a new kernel, shows the same frames under a plain HTML slider, which
    needs no kernel and no network.

    Args:
        values: At most 200, in the slider's order.
        label: The slider's name.
        description: What the figures show, for readers who cannot see them.
    """

    def __init__[Value](
        self,
        draw: Callable[[Value], object],
        values: Iterable[Value],
        label: str,
        description: str = "",
    ) -> None:
        values = list(values)
        if not 0 < len(values) <= MAX_FRAMES:
            raise ValueError(f"An explorer takes 1 to {MAX_FRAMES} values, not {len(values)}.")
        self.label = label
        self.description = description
        self.captions = [f"{v:g}" if isinstance(v, float) else str(v) for v in values]
        self.frames = [_render(draw, value) for value in values]
        options = [(caption, index) for index, caption in enumerate(self.captions)]
        self.slider = ipywidgets.SelectionSlider(options=options)
        self.image = ipywidgets.Image(value=self.frames[0], layout={"max_width": "100%"})
        ipywidgets.dlink(
            (self.slider, "index"), (self.image, "value"), lambda index: self.frames[index]
        )
        controls = ipywidgets.HBox([ipywidgets.Label(label), self.slider])
        self.widget = ipywidgets.VBox([controls, self.image], layout={"align_items": "flex-start"})
        checksum = zlib.crc32(b"".join(self.frames))
        self.name = f"explorer-{checksum:08x}"
        self.widget.add_class(f"live-{self.name}")

    def to_html(self) -> str:
        """The form for a page with no kernel."""
        label = html.escape(self.label)
        captions = [html.escape(caption) for caption in self.captions]
        images = "".join(self._image_tag(index) for index in range(len(self.frames)))
        return (
            f'<div class="pinnlib-explorer {self.name} mathjax_ignore">'
            f"<style>{_ONE_OF_TWO.replace('NAME', self.name)}</style><label>{label} "
            f'<input type="range" min="0" max="{len(captions) - 1}" value="0" autocomplete="off" '
            f'style="width:16em;max-width:60%;vertical-align:middle" oninput="{_ON_INPUT}"> '
            f"</label> <output>{captions[0]}</output>{images}</div>"
        )

    def _image_tag(self, index: int) -> str:
        """One frame as HTML. Only the first is visible until the slider moves."""
        data = base64.b64encode(self.frames[index]).decode()
        caption = html.escape(self.captions[index])
        alt = f"{html.escape(self.description)} ({html.escape(self.label)} = {caption})"
        shown = "block" if index == 0 else "none"
        return (
            f'<img src="data:image/png;base64,{data}" alt="{alt}" data-value="{caption}" '
            f'style="max-width:100%;display:{shown}">'
        )

    def _ipython_display_(self) -> None:
        """Two outputs, since a front end that has lost a widget never falls back on its HTML."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self.widget.model_id}
        display({WIDGET_VIEW: view, "text/plain": ""}, raw=True)
        saved = {"text/html": self.to_html(), "text/plain": f"Explorer over {self.label}"}
        display(saved, raw=True)


def _render[Value](draw: Callable[[Value], object], value: Value) -> bytes:
    """The figure that ``draw(value)`` makes, as a PNG file."""
    before = set(plt.get_fignums())
    raw = io.BytesIO()
    try:
        draw(value)
        if len(set(plt.get_fignums()) - before) != 1:
            raise ValueError("draw must make exactly one new figure, and must not show it.")
        plt.savefig(raw, format="png", dpi=100)
    finally:
        for number in set(plt.get_fignums()) - before:
            plt.close(number)
    # A palette makes each frame about a third of the size.
    image = Image.open(raw).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    packed = io.BytesIO()
    image.save(packed, "png")
    return packed.getvalue()
