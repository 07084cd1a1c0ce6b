"""Switch each method off in a copy of the library, and check that nbval then fails its chapter.

Comparisons with a version written by hand are skipped, so a claim about results must fail. The
first that does is printed.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[2]
BY_HAND = r"np\.testing\.assert_allclose|assert .*\btheirs\b.*"

# Chapter: (module, code, what replaces it)
MUTATIONS = {
    "adaptive_weights": (
        "_methods/weighting",
        "return {name: _mean(batch, name, diagonal) for",
        "return {name: jnp.ones(()) for",
    ),
    "sampling": (
        "_methods/sampling",
        "return density(power, power.mean(), self.c)",
        "return 0 * power + 1",
    ),
    "boosting": ("_methods/boosting", "lambda h: self.rho.value * h", "lambda h: 0 * h"),
    "causal": ("_methods/causal", "weights[b] for", "weights[b] ** 0 for"),
    # With no curvature, what is left is gradient descent with an adaptive step.
    "second_order": ("_methods/gauss_newton", "cholesky(gram + shift,", "cholesky(shift,"),
}


def fails(chapter: str) -> bool:
    module, code, replacement = MUTATIONS[chapter]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(shutil.copytree(ROOT / "pinnlib", Path(folder, "pinnlib")), f"{module}.py")
        text = source.read_text("utf-8")
        assert text.count(code) == 1, f"{module}.py has changed: update the mutation"
        source.write_text(text.replace(code, replacement), "utf-8")
        notebook = nbformat.read(ROOT / f"book/{chapter}.ipynb", as_version=4)
        for cell in notebook.cells:
            cell.source = re.sub(BY_HAND, "_ = (lambda *_, **__: 0)", cell.source)
        nbformat.write(notebook, Path(folder, "chapter.ipynb"))
        command = [sys.executable, "-m", "pytest", "-x", "--nbval-lax", "--nbval-current-env"]
        environment = os.environ | {"PYTHONPATH": folder}
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    print(chapter, *re.findall(r"--> .*(assert .*)", re.sub(r"\x1b\[.*?m", "", run.stdout))[:1])
    return run.returncode == 1 and "AssertionError" in run.stdout


if __name__ == "__main__":
    survivors = [chapter for chapter in sys.argv[1:] or MUTATIONS if not fails(chapter)]
    sys.exit(f"These chapters pass without their method: {survivors}" if survivors else 0)
