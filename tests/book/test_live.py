"""An explorer in JupyterLab, where its slider talks to a running kernel."""

import contextlib
import os
import secrets
import socket
import subprocess
import sys
import time

import nbformat
import pytest

CELL = """import matplotlib.pyplot as plt
from pinnlib.widgets import Explorer
Explorer(lambda slope: plt.subplots()[1].plot([0, slope]), [1, -1], "slope")"""


@pytest.fixture
def lab(browser, tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "live.ipynb")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port, token = free.getsockname()[1], secrets.token_hex()
    options = [f"--port={port}", "--ip=127.0.0.1", "--no-browser", "--allow-root"]
    options += ["--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    settings = os.environ | dict.fromkeys(folders, str(tmp_path)) | {"JUPYTER_TOKEN": token}
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=settings
    )
    while server.poll() is None and not list(tmp_path.glob("jpserver-*.json")):
        time.sleep(0.2)
    yield f"http://127.0.0.1:{port}/lab/tree/live.ipynb?token={token}"
    server.terminate()
    server.wait()


def test_the_slider_works_live_and_after_the_kernel_is_gone(browser, lab, tmp_path):
    page = browser.new_page()
    page.set_default_timeout(120_000)
    page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
    page.goto(lab)
    page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
    picture = page.locator("img.widget-image")
    for _ in range(4):  # a key is lost if the page is still starting
        page.locator(".jp-Cell .cm-content").first.press("Control+Enter")
        with contextlib.suppress(Exception):
            picture.wait_for(timeout=30_000)
            break
    before = picture.get_attribute("src", timeout=1000)
    page.locator(".noUi-handle").press("ArrowRight")
    page.wait_for_function(f"document.querySelector('img.widget-image').src != '{before}'")
    saved = page.locator(".pinnlib-explorer")
    assert not saved.is_visible()

    page.keyboard.press("Control+s")
    while "pinnlib-explorer" not in (tmp_path / "live.ipynb").read_text("utf-8"):
        page.wait_for_timeout(200)
    root, token = lab.partition("/lab/")[0], lab.partition("?")[2]
    for session in page.request.get(f"{root}/api/sessions?{token}").json():
        page.request.delete(f"{root}/api/sessions/{session['id']}?{token}")
    page.reload()
    page.get_by_text("Error displaying widget").wait_for(state="attached")
    assert not page.get_by_text("Error displaying widget").is_visible()
    before = saved.locator("img:visible").get_attribute("src")
    saved.locator("input").press("End")
    assert saved.locator("img:visible").get_attribute("src") != before
    page.close()
