"""Run chapters and save their outputs: ``python book/_tools/execute.py book/ntk.ipynb``."""

import hashlib
import sys
import time
from typing import Any

import nbclient
import nbformat

WIDGET = "application/vnd.jupyter.widget-view+json"


def code_digest(notebook: Any) -> str:
    """A digest of the code, saved with the outputs so that a test can tell when they are stale."""
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    return hashlib.sha256("\0".join(code).encode()).hexdigest()


def execute(path: str) -> None:
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(
        notebook, timeout=600, record_timing=False, store_widget_state=False, coalesce_streams=True
    ).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # Widgets die with the kernel. Explorers leave their HTML form; progress bars, nothing.
            cell.outputs = [
                output
                for output in cell.outputs
                if not output.get("data", {}).pop(WIDGET, None) or "text/html" in output.data
            ]
    notebook.metadata.code_digest = code_digest(notebook)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for chapter in sys.argv[1:]:
        began = time.perf_counter()
        execute(chapter)
        print(f"{chapter}: {time.perf_counter() - began:.0f} s")
