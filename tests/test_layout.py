"""The library's modules import in the order that the contributing page gives."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_each_module_imports_only_from_those_before_it():
    table = (
        (ROOT / "book/contributing.md").read_text("utf-8").split("| Modules |")[1].split("\n\n")[0]
    )
    order = [n for row in table.splitlines()[2:] for n in re.findall(r"`(\w+)`", row.split("|")[1])]
    files = [path for path in (ROOT / "pinnlib").glob("*.py") if path.stem != "__init__"]
    assert sorted(order) == sorted(["gallery", *(path.stem for path in files)])
    for path in files:
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.level:
                assert (node.module or node.names[0].name) in order[: order.index(path.stem)], path


def test_importing_pinnlib_loads_no_figures_and_no_gallery():
    script = "import sys, pinnlib; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "pinnlib" in loaded and not loaded & {"matplotlib", "ipywidgets", "pinnlib.gallery"}


def test_an_old_jax_stops_the_import_with_the_command_that_upgrades_it():
    script = "import jax; jax.__version_info__ = (0, 7, 2); import pinnlib"
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    wanted = re.search(r'"jax>=.*?"', (ROOT / "pyproject.toml").read_text())[0]
    assert "ImportError" in error and f"pip install -U {wanted}" in error


def test_the_tests_import_nothing_that_windows_lacks():
    script = "import sys; sys.modules['resource'] = None; import benchmarks.peers.with_pinnlib"
    subprocess.run([sys.executable, "-c", f"{script}, benchmarks.report"], cwd=ROOT, check=True)


def test_every_imported_package_is_declared():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {re.split("[<>=]", line)[0] for line in declared}
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "pinnlib").rglob("*.py"))
    imported = set(re.findall(r"^(?:from|import) (\w+)", sources, re.MULTILINE))
    for module in imported - sys.stdlib_module_names:
        assert names & {name.lower() for name in packages_distributions()[module]}, module
