"""Run chapters as Colab would: ``make colab CHAPTERS=book/ntk.ipynb``.

Each starts in an empty folder with Colab's versions and no pinnlib, and installs the last commit
from a local git URL. Python 3.13 must be at hand, or uv must be able to fetch it.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from address import ROOT, set_up_cell
from execute import append_solutions

COLAB = [
    *("jax==0.11.1", "optax==0.2.8", "numpy==2.1.3", "matplotlib==3.10.0", "ipython==7.34.0"),
    *("ipywidgets==7.7.1", "ipykernel<7", "pandas", "scipy", "threadpoolctl", "tqdm", "nbclient"),
    "cloudpickle==3.1.2",
]


def main(uv: str, *chapters: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "env/bin/python")
        subprocess.run([uv, "venv", "-q", "--seed", "-p", "3.13", python.parents[1]], check=True)
        pip = lambda *words: subprocess.check_output([uv, "pip", *words, "-q", "-p", python])
        pip("install", *COLAB)
        frozen = lambda: set(subprocess.check_output([python, "-m", "pip", "freeze"]).splitlines())
        before, path = frozen(), f"{python.parent}{os.pathsep}{os.environ['PATH']}"
        failed = []
        for chapter in chapters:
            notebook = nbformat.read(chapter, as_version=4)
            first = next(cell for cell in notebook.cells if cell.cell_type == "code")
            first.source, empty = set_up_cell(ROOT.as_uri()), Path(tempfile.mkdtemp(dir=folder))
            append_solutions(notebook)
            nbformat.write(notebook, empty / "chapter.ipynb")
            began = time.perf_counter()
            command = [python.with_name("jupyter-execute"), "chapter.ipynb"]
            if subprocess.run(command, cwd=empty, env=os.environ | {"PATH": path}).returncode:
                failed.append(chapter)
            assert before < frozen(), "the set-up cell changed one of Colab's packages"
            pip("uninstall", "pinnlib", "equinox", "jaxtyping", "wadler-lindig")
            outcome = "failed" if chapter in failed else "passed"
            print(f"{chapter}: {outcome} in {time.perf_counter() - began:.0f} s", flush=True)
    sys.exit(f"These chapters failed: {failed}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
