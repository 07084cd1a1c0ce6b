"""Run chapters and save their outputs: ``make chapters CHAPTERS=book/ntk.ipynb``."""

import hashlib
import re
import sys
import time
from typing import Any

import nbclient
import nbformat

from benchmarks.provenance import made_with


def solutions(notebook: Any) -> list[str]:
    """The code in the folded solutions of exercises."""
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return re.findall(r"```python\n(.*?)```", prose.partition("## Exercises")[2], re.DOTALL)


def append_solutions(notebook: Any) -> None:
    notebook.cells += map(nbformat.v4.new_code_cell, solutions(notebook))


def code_digest(notebook: Any) -> str:
    """A digest of the code, saved with the outputs so that a test can tell when they are stale."""
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    return hashlib.sha256("\0".join(code + solutions(notebook)).encode()).hexdigest()


def execute(path: str) -> None:
    notebook = nbformat.read(path, as_version=4)
    length = len(notebook.cells)
    append_solutions(notebook)  # run, but not saved
    nbclient.NotebookClient(
        notebook, timeout=600, record_timing=False, store_widget_state=False, coalesce_streams=True
    ).execute()
    del notebook.cells[length:]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # A progress bar and a live widget, which dies with the kernel, have blank text.
            cell.outputs = [
                output for output in cell.outputs if output.get("data", {}).get("text/plain") != ""
            ]
    notebook.metadata.made_with = made_with()
    notebook.metadata.code_digest = code_digest(notebook)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for chapter in sys.argv[1:]:
        began = time.perf_counter()
        execute(chapter)
        print(f"{chapter}: {time.perf_counter() - began:.0f} s")
