"""One file for a solution and the state of its training: a NumPy ``.npz`` archive, with no pickle.

It holds numbered arrays, and a JSON ``manifest`` that says how they fit together.
"""

import copy
import dataclasses
import json
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np

from .._methods.windows import Cutter, partial_span
from .._networks.ansatz import build
from .._problem.problem import Problem
from .._train.solution import History, Solution, Window
from .format import Decoder, Encoder, MissingCode
from .recognition import probes, probes_of_format_1, require_same_places, require_same_residuals

FORMAT, VERSION = "pinnlib solution", 2
MAX_BYTES = 2**33


def save(solution: Solution, path: str | Path) -> None:
    """Write a solution, with its history, snapshots, windows and state of training.

    The file is replaced in one step, so a crash leaves the old one whole. A read-only file is
    never replaced. Nor is a finished solution by one that was interrupted, diverged, or stopped
    on its way.
    """
    if not _is_finished(solution) and _holds_finished(path):
        why = solution.shortfall or solution.history.message
        raise FileExistsError(
            f"{path} holds a finished solution, and this one is not. {why} Save it under another "
            "name, or delete that file first."
        )
    write(solution, path)


def write(solution: Solution, path: str | Path) -> None:
    """:func:`save`, over whatever solution the file holds."""
    encoder, path = Encoder(), Path(path).resolve()
    described = _describe(solution, encoder)
    manifest = {"format": FORMAT, "version": VERSION, "solution": described}
    manifest |= {"layout": _layout(solution.problem), "finished": _is_finished(solution)}
    manifest |= {"probes": encoder.encode(probes(solution))}
    arrays: dict[str, Any] = {str(i): array for i, array in enumerate(encoder.arrays)}
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save {path.name} in.")
    # The mode is read too, since a superuser has access to everything.
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & stat.S_IWUSR):
        raise PermissionError(f"{path} is read-only. Save under another name, or allow writing.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as folder:
        with open(Path(folder, "new"), "wb") as file:
            np.savez(
                file, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays
            )
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, file.name)
        os.replace(file.name, path)


def load(path: str | Path, problem: Problem, network: Any = None) -> Solution:
    """Read what :func:`save` wrote. A file holds numbers and never code, so give it the problem.

    The solution must have the same residuals on that problem as when it was saved. A march
    that stopped on its way comes back as it was: it covers only part of the time, and is not
    trusted.

    Args:
        network: Needed only if the network has code of yours in it: a module, an activation or a
            hard constraint. Pass it as you did for training; for :func:`boost`, the stages.
    """
    manifest, arrays = _read(path)
    if (saved := manifest["layout"]) != (given := _layout(problem)):
        part = next(part for part in given if saved[part] != given[part])
        raise ValueError(
            f"{path} is for a problem whose {part} are {saved[part]}, not {given[part]}."
        )
    example = Encoder()
    for part in network if isinstance(network, list | tuple) else [network] * (network is not None):
        is_trained = isinstance(part, Solution)
        example.encode(part.model if is_trained else build(part, np.random.default_rng(0), problem))
    decoder = Decoder(arrays, example.written)
    try:
        solution = _rebuild(manifest["solution"], decoder, problem)
        if manifest["version"] == 1:
            kept = probes_of_format_1(solution, decoder.decode(manifest["check"]))
        else:
            kept = decoder.decode(manifest["probes"])
    except MissingCode as missing:
        raise ValueError(
            f"{path} was made with code of your own ({missing}), which no file holds. Pass the "
            "same network: load(path, problem, network)."
        ) from None
    except KeyError as missing:
        raise ValueError(f"{path} is damaged: it lacks its part {missing}.") from None
    require_same_residuals(path, solution, problem, kept)
    if manifest["version"] == 1:
        solution = _from_format_1(solution, problem)
    require_same_places(path, solution, problem)
    for name, span in solution.problem.domain.bounds.items():
        if solution.windows and not np.allclose(span, problem.domain.bounds[name], 1e-6, 0):
            solution = dataclasses.replace(solution, shortfall=partial_span(problem, name, *span))
    return solution


def _is_finished(solution: Solution) -> bool:
    return not (solution.shortfall or solution.history.cut_short)


def _holds_finished(path: str | Path) -> bool:
    try:
        return bool(_read(path)[0].get("finished", True))  # format 1 does not say
    except FileNotFoundError:
        return False
    except ValueError:  # it may come from a later release, or be no solution at all
        return Path(path).stat().st_size > 0


def _from_format_1(solution: Solution, problem: Problem) -> Solution:
    """Format 1 gave ``boundary(part)`` every wall in the planes of the part's own."""
    own = copy.copy(solution.problem)
    own.terms = dict(own.terms)
    for name, term in problem.terms.items():
        saved, given = (getattr(t.place, "shape", None) for t in (own.terms[name], term))
        if saved and given and set() < set(given.surface) < set(saved.surface):
            walls = {"surface": given.surface, "areas": given.areas, "kept": given.kept}
            shape = dataclasses.replace(saved, **walls)
            place = eqx.tree_at(lambda place: place.shape, own.terms[name].place, shape)
            own.terms[name] = term.moved(place)
    windows = tuple(
        dataclasses.replace(w, solution=_from_format_1(w.solution, problem))
        for w in solution.windows
    )
    return dataclasses.replace(solution, problem=own, windows=windows)


def _read(path: str | Path) -> tuple[dict[str, Any], dict[int, np.ndarray]]:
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


def _layout(problem: Problem) -> dict[str, Any]:
    return {
        "coordinates": list(problem.domain.names),
        "fields": [[name, *on] for name, on in problem.fields.items()],
        "terms": sorted(problem.terms),
        "unknowns": sorted(problem.unknowns),
        "constants": sorted(problem.constants),
    }


def _describe(solution: Solution, encoder: Encoder) -> dict[str, Any]:
    problem, history = solution.problem, solution.history
    plain = {
        "domain": problem.domain,
        "places": {name: term.place for name, term in problem.terms.items()},
        "constants": problem.constants,
        "used": problem.used,
        "model": solution.model,
        "dtype": solution.dtype,
        "batch": solution.batch,
        "history": (history.losses, history.seconds, history.outcome, history.reason),
        "optimizer": history.optimizer,
        "methods": history.methods,
        "state": solution.state,
        "shortfall": solution.shortfall,
    }
    return {
        "parts": encoder.encode(plain),
        "snapshots": [[step, _describe(s, encoder)] for step, s in history.snapshots.items()],
        "windows": [[w.start, w.end, _describe(w.solution, encoder)] for w in solution.windows],
    }


def _rebuild(data: dict[str, Any], decoder: Decoder, problem: Problem) -> Solution:
    parts, windows = decoder.decode(data["parts"]), []
    if data["windows"]:
        extended = Cutter(problem, problem.domain.names[parts["model"].ansatz.axis], 0).whole
        windows = [Window(a, b, _rebuild(w, decoder, extended)) for a, b, w in data["windows"]]
    snapshots = {step: _rebuild(own, decoder, problem) for step, own in data["snapshots"]}
    own = copy.copy(problem)
    own.domain, own.constants, own.used = parts["domain"], parts["constants"], parts["used"]
    own.terms = {name: problem.terms[name].moved(place) for name, place in parts["places"].items()}
    parts = {"methods": (), "shortfall": ""} | parts  # format 1 has neither
    losses, seconds, outcome, reason = parts["history"]
    return Solution(
        own,
        parts["model"],
        parts["dtype"],
        parts["batch"],
        History(losses, seconds, outcome, reason, snapshots, parts["optimizer"], parts["methods"]),
        tuple(windows),
        parts["state"],
        parts["shortfall"],
    )
