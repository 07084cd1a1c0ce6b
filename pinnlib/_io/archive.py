"""The file itself: a NumPy ``.npz`` archive of numbered arrays and a JSON ``manifest``."""

import json
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .format import FORMAT, VERSION, Fields

MAX_BYTES = 2**33  # unpacked; far beyond any solution, and it keeps a bad file out of memory


def write_archive(path: str | Path, contents: Fields, arrays: Sequence[np.ndarray]) -> None:
    """Replace the file in one step, so that a crash leaves the old one whole."""
    path = Path(path).resolve()
    manifest = json.dumps({"format": FORMAT, "version": VERSION} | contents).encode()
    numbered: dict[str, Any] = {str(number): array for number, array in enumerate(arrays)}
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save {path.name} in.")
    # The mode is read too, since a superuser has access to everything.
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & stat.S_IWUSR):
        raise PermissionError(f"{path} is read-only. Save under another name, or allow writing.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as folder:
        with open(Path(folder, "new"), "wb") as file:
            np.savez(file, manifest=np.frombuffer(manifest, np.uint8), **numbered)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, file.name)
        os.replace(file.name, path)


def read_archive(path: str | Path) -> tuple[Fields, dict[int, np.ndarray]]:
    """The manifest, and the arrays by their numbers."""
    with open(path, "rb") as file:
        try:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
                raise MemoryError(f"{path} would unpack to over {MAX_BYTES // 2**30} GiB.")
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            manifest = json.loads(archive["manifest"].tobytes())
            if manifest["format"] != FORMAT:
                raise ValueError(f"its format is {manifest['format']!r}")
            if manifest["version"] <= VERSION:
                return manifest, {int(n): archive[n] for n in archive.files if n != "manifest"}
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path} is not a pinnlib solution, or is damaged or cut short ({error})."
            ) from error
    raise ValueError(
        f"{path} has format version {manifest['version']}, and this pinnlib reads up to {VERSION}. "
        "Upgrade pinnlib."
    )
