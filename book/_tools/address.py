"""Tell the book its public address: ``make address URL=https://github.com/OWNER/REPO``.

The address is kept in ``_config.yml``, which makes the Colab buttons. Colab cannot read that file,
so it is also written into each chapter's set-up cell. An empty address removes both.
"""

import re
import sys
from pathlib import Path

import nbformat
from execute import code_digest

ROOT = Path(__file__).parents[2]
SETTING = """
# Written by `make address`.
repository: {{url: "{}", branch: main, path_to_book: ""}}
launch_buttons: {{colab_url: "https://colab.research.google.com"}}
"""


def set_up_cell(address: str) -> str:
    """The first cell of every chapter."""
    return f'''import glob
import importlib.util

ADDRESS = "{address}"
if importlib.util.find_spec("pinnlib") is None:  # as on Colab, whose own packages stay as they are
    sources = [f"git+{{ADDRESS}}"] if ADDRESS else glob.glob("pinnlib-*.whl")
    assert sources, "Upload the wheel from the page 'Running the chapters', and run this again."
    %pip install -q --no-deps "{{sources[0]}}" equinox jaxtyping wadler-lindig
    importlib.invalidate_caches()
_ = importlib.import_module("pinnlib")  # if JAX is too old, this stops and says how to upgrade'''


def current(root: Path = ROOT) -> str:
    found = re.search(r'^repository: {url: "(.*?)"', (root / "_config.yml").read_text(), re.M)
    return found[1] if found else ""


def apply(address: str, root: Path = ROOT) -> None:
    address = address.rstrip("/").removesuffix(".git")
    if not re.fullmatch(r"(https://github\.com/[\w.-]+/[\w.-]+)?", address):
        raise SystemExit(f"Colab needs an address such as https://github.com/OWNER/REPO: {address}")
    config = (root / "_config.yml").read_text().replace(SETTING.format(current(root)), "")
    (root / "_config.yml").write_text(config + (SETTING.format(address) if address else ""))
    for path in (root / "book").glob("*.ipynb"):
        notebook = nbformat.read(path, as_version=4)
        was_current = notebook.metadata.get("code_digest") == code_digest(notebook)
        next(c for c in notebook.cells if c.cell_type == "code").source = set_up_cell(address)
        if was_current:  # the cell has no output, so none has gone stale
            notebook.metadata.code_digest = code_digest(notebook)
        nbformat.write(notebook, path)


if __name__ == "__main__":
    apply(sys.argv[1])
