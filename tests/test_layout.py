"""The library is laid out as the contributing page says."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pinnlib

ROOT = Path(__file__).parents[1]
LIBRARY = ROOT / "pinnlib"
CORE = ("_problem", "_networks", "_train")
PAGE = (ROOT / "book/contributing.md").read_text("utf-8")
READING_PATH = re.findall(r"(?m)^\| `(_\w+/\w+)` \|", PAGE)
FOLDERS = re.findall(r"(?m)^\| `(_[a-z]+)` \|", PAGE)
SOURCES = {
    path.relative_to(LIBRARY).with_suffix("").as_posix(): path.read_text("utf-8")
    for path in LIBRARY.rglob("*.py")
}


def within(*folders):
    return [name for name in SOURCES if name.startswith(folders) and "__init__" not in name]


def imports(name):
    """The library's modules that one imports as soon as it is loaded."""
    for node in ast.parse(SOURCES[name]).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            parts = name.split("/")[: -node.level] + (node.module or "").split(".")
            module = "/".join(filter(None, parts))
            yield from [module] if module in SOURCES else (f"{module}/{a.name}" for a in node.names)


def test_the_reading_path_is_the_whole_core_and_each_file_needs_only_those_before():
    assert sorted(READING_PATH) == sorted(within(*CORE))
    for position, name in enumerate(READING_PATH):
        assert set(imports(name)) <= {*READING_PATH[:position], *within("_internal")}, name


def test_a_folder_imports_only_from_those_above_it():
    order = ["_internal", *CORE, *FOLDERS]
    assert sorted(order) == sorted(p.parent.name for p in LIBRARY.glob("_*/__init__.py"))
    for name in within(*FOLDERS):
        above = order[: order.index(name.split("/")[0]) + 1]
        assert set(imports(name)) <= set(within(*above)), name
    for name in within("_internal"):
        assert set(imports(name)) <= set(within("_internal", *CORE)), name


def test_the_core_is_small():
    assert sum(len(SOURCES[name].splitlines()) for name in within(*CORE)) < 2500
    assert len(list(LIBRARY.glob("*.py"))) <= 6


PLAIN_TRAINING = """
import sys, optax
from pinnlib import MLP, Box, Constrained, Points, Problem, Term, train
box = Box(t=(0, 1), x=(0, 1))
terms = {
    "pde": Term(box, lambda u_t, u_xx, k: u_t - k * u_xx),
    "wall": Term(box.at(x=0), lambda u_n: u_n),
    "data": Term(Points(t=0.5, x=0.5, seen=1), lambda u, seen: u - seen),
}
problem = Problem(box, ["u"], terms, unknowns={"k": 1})
solution = train(problem, Constrained(MLP(), u=lambda u, t: t * u), optax.adam(1e-3), steps=2)
solution(t=1, x=0)
print(*sys.modules)
"""


def test_a_plain_call_of_train_loads_only_the_core():
    loaded = subprocess.check_output([sys.executable, "-c", PLAIN_TRAINING], text=True).split()
    folders = {name.split(".")[1] for name in loaded if name.startswith("pinnlib.")}
    assert folders == {"_internal", *CORE}


def test_every_public_name_is_known_to_type_checkers_and_shown_on_the_api_page():
    imported = {
        alias.name: f"pinnlib.{node.module}"
        for node in ast.walk(ast.parse(SOURCES["__init__"]))
        if isinstance(node, ast.ImportFrom) and node.level and node.module != "_internal"
        for alias in node.names
    }
    assert imported == {name: getattr(pinnlib, name).__module__ for name in pinnlib.__all__}
    shown = re.findall(r"auto\w+:: (\w+)\n", (ROOT / "book/api.md").read_text("utf-8"))
    assert sorted(shown) == sorted(pinnlib.__all__) and set(shown) <= set(dir(pinnlib))
    assert not hasattr(pinnlib, "slove")


def test_solve_and_the_verdict_decide_by_named_numbers_alone():
    for name in set(within("_solve", "_verdict")) - {"_solve/policy", "_verdict/limits"}:
        tree = ast.parse(SOURCES[name])
        functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
        constants = [n.value for f in functions for n in ast.walk(f) if isinstance(n, ast.Constant)]
        # What is left is arithmetic: squares, halves, powers of ten and per cent.
        assert {n for n in constants if isinstance(n, int | float)} <= {0, 1, 2, 10, 100}, name


def test_each_statement_sets_one_thing():
    for name, source in SOURCES.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Assign):
                packed = isinstance(node.targets[0], ast.Tuple) and type(node.value) is ast.Tuple
                assert len(node.targets) == 1 and not packed, (name, node.lineno)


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
