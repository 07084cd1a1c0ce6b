"""List the stored outputs and studies whose code has changed since they were made."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.provenance import ROOT, git

# These change how a result is shown, and not the result.
COSMETIC = ["pinnlib/plotting.py", "pinnlib/widgets.py", "pinnlib/gallery/results"]


def stored(root: Path = ROOT) -> Iterator[tuple[Path, dict[str, str], list[str]]]:
    """Each stored result, what it was made with, and the paths of the code behind it."""
    for chapter in sorted(root.glob("book/*.ipynb")):
        yield chapter, json.loads(chapter.read_text("utf-8"))["metadata"]["made_with"], ["pinnlib"]
    code = ["pinnlib", "benchmarks/*protocols.py", *(f":!{path}" for path in COSMETIC)]
    for study in sorted(root.glob("pinnlib/gallery/results/*.jsonl")):
        yield study, json.loads(study.with_suffix(".json").read_text("utf-8")), code


def report(root: Path = ROOT) -> Iterator[str]:
    for path, made_with, code in stored(root):
        commit = made_with["commit"]
        label = f"{path.relative_to(root).as_posix()} (JAX {made_with['jax']}, {commit[:7]})"
        try:
            changed = git("diff", "--name-only", commit, "--", *code, root=root).split()
        except subprocess.CalledProcessError:
            yield f"{label}: that commit is not in this clone"
            continue
        if changed:
            names = ", ".join(Path(name).name for name in changed[:4])
            yield f"{label}: {len(changed)} changed, such as {names}"


if __name__ == "__main__":
    print("\n".join(report()) or "Every stored output and study is from the present code.")
