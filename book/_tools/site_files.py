"""A Sphinx extension that builds the wheel which the site offers, and tidies its scripts."""

from pathlib import Path
from typing import Any

from hatchling.builders.wheel import WheelBuilder


def build_wheel(app: Any) -> None:
    root = Path(app.srcdir)
    list(WheelBuilder(str(root)).build(directory=str(root / "_build/wheel"), versions=["standard"]))


def drop_thebe(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """Jupyter Book adds Thebe's scripts twice, which is an error, and the book never uses them."""
    scripts = context.get("script_files", [])
    is_thebe = lambda script: "thebe" in f"{script.filename} {script.attributes}".lower()
    scripts[:] = [script for script in scripts if not is_thebe(script)]


def setup(app: Any) -> dict[str, bool]:
    app.connect("builder-inited", build_wheel)
    app.connect("html-page-context", drop_thebe, priority=900)
    return {"parallel_read_safe": True}
