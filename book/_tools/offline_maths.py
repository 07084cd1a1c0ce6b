"""A Sphinx extension that serves MathJax from an installed package, for reading offline."""

import shutil
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

# The full bundle loads no TeX extension on demand, so these two are all that a page asks for.
SCRIPT, FONTS = "tex-chtml-full.js", "output/chtml/fonts/woff-v2"


def copy_mathjax(app: Any) -> None:
    package = distribution("sphinx-mathjax-offline")
    source = Path(str(package.locate_file("sphinx-mathjax-offline/static/mathjax")))
    target = Path(app.outdir, "_static", "mathjax")
    shutil.copytree(source / FONTS, target / FONTS, dirs_exist_ok=True)
    shutil.copy(source / SCRIPT, target)


def setup(app: Any) -> dict[str, bool]:
    app.setup_extension("sphinx.ext.mathjax")
    app.config.mathjax_path = f"mathjax/{SCRIPT}"
    app.connect("builder-inited", copy_mathjax)
    return {"parallel_read_safe": True}
