"""Install the last commit outside the checkout, and run the README's example: ``make installs``.

One empty environment takes the wheel that the site carries, and another a local git URL.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from address import ROOT


def main(uv: str) -> None:
    example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[0]
    (wheel,) = ROOT.glob("_build/wheel/*.whl")
    for source in (str(wheel), f"git+{ROOT.as_uri()}"):
        with tempfile.TemporaryDirectory() as folder:
            python = Path(folder, "env/bin/python")
            subprocess.run([uv, "venv", "-q", python.parents[1]], check=True)
            subprocess.run([uv, "pip", "install", "-q", "-p", python, source], check=True)
            print(source, flush=True)
            # -I keeps the checkout off its path.
            subprocess.run([python, "-I", "-c", example], cwd=folder, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
