"""The committed chapters: their outputs are current, and they have a chapter's parts."""

import json
import re
import shutil
from pathlib import Path

import address
import nbformat
import pytest
import stale
from execute import code_digest, solutions

from benchmarks.provenance import git

CHAPTERS = sorted((Path(__file__).parents[2] / "book").glob("*.ipynb"))


@pytest.fixture(params=CHAPTERS, ids=lambda path: path.stem)
def chapter(request):
    return nbformat.read(request.param, as_version=4)


def cells(notebook, kind):
    return [cell for cell in notebook.cells if cell.cell_type == kind]


def test_outputs_belong_to_the_present_code(chapter):
    assert chapter.metadata.get("code_digest") == code_digest(chapter), "run `make chapters`"
    counts = [cell.execution_count for cell in cells(chapter, "code")]
    assert counts == list(range(1, len(counts) + 1))


def test_outputs_are_clean_and_figures_have_alt_text(chapter):
    for cell in cells(chapter, "code"):
        for output in cell.outputs:
            assert output.output_type != "error" and output.get("name") != "stderr"
            if "image/png" in output.get("data", {}):
                assert cell.metadata.mystnb.image.alt


def test_a_chapter_has_the_common_set_up_an_explorer_and_exercises(chapter):
    code = [cell.source for cell in cells(chapter, "code")]
    assert code[0] == address.set_up_cell(address.current())
    assert any("Explorer(" in source for source in code)
    prose = "".join(cell.source for cell in cells(chapter, "markdown"))
    assert prose.count("<summary>Solution</summary>") >= 3


def test_one_command_sets_and_removes_the_address(tmp_path):
    (tmp_path / "book").mkdir()
    files = [
        shutil.copy(address.ROOT / "_config.yml", tmp_path),
        shutil.copy(CHAPTERS[0], tmp_path / "book"),
    ]
    address.apply("https://github.com/OWNER/REPO.git/", tmp_path)
    assert all("https://github.com/OWNER/REPO" in Path(file).read_text("utf-8") for file in files)
    test_outputs_belong_to_the_present_code(nbformat.read(files[1], as_version=4))
    address.apply("", tmp_path)
    assert not any("OWNER" in Path(file).read_text("utf-8") for file in files)
    with pytest.raises(SystemExit, match="Colab needs"):
        address.apply('https://github.com/a/b"; import os', tmp_path)


def test_no_result_depends_on_the_machines_speed(chapter):
    code = [cell.source for cell in cells(chapter, "code")] + solutions(chapter)
    assert not any("max_seconds" in source for source in code)


def test_a_chapter_reaches_its_first_idea_before_any_code(chapter):
    assert [cell.cell_type for cell in chapter.cells[:3]] == ["markdown", "markdown", "code"]
    assert not any(".legend(" in cell.source for cell in cells(chapter, "code"))


@pytest.mark.parametrize("page", ["findings", "symptoms", "glossary"])
def test_each_row_links_to_a_section(page):
    text = (address.ROOT / f"book/{page}.md").read_text("utf-8")
    rows = re.findall(r"(?m)^\|(?!---).*\|$(?!\n\|---)", text)
    assert rows and [row for row in rows if not re.search(r"\]\(\w+\.\w+#(?!exercises)", row)] == []


def test_a_stored_result_is_listed_once_its_code_changes(tmp_path):
    (tmp_path / "book").mkdir()
    (tmp_path / "pinnlib").mkdir()
    (code := tmp_path / "pinnlib/loop.py").write_text("before")
    git("init", root=tmp_path)
    git("add", ".", root=tmp_path)
    git("-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m.", root=tmp_path)
    made_with = {"commit": git("rev-parse", "HEAD", root=tmp_path), "jax": "0"}
    (tmp_path / "book/one.ipynb").write_text(json.dumps({"metadata": {"made_with": made_with}}))
    assert list(stale.report(tmp_path)) == []
    code.write_text("after")
    (line,) = stale.report(tmp_path)
    assert line.startswith("book/one.ipynb") and "loop.py" in line


def test_everything_stored_says_what_made_it():
    assert all(
        made_with.keys() >= {"commit", "python", "jax"} for _, made_with, _ in stale.stored()
    )
