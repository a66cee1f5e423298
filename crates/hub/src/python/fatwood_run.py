"""Runs a repository's hubconf.py for fatwood-hub, which writes request.json beside this file and reads answer.json."""

from __future__ import annotations

import ast
import importlib.util
import json
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from fatwood_operators import excuse_unbuilt_operators

FOLDER = Path(__file__).parent


class Refusal(Exception):
    """A kind that the Rust side knows, and a message that is complete by itself."""


def is_installed(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):  # Finding `a.b` imports `a`.
        return name in sys.modules


def require(names: Any, also: tuple[str, ...] = ()) -> None:
    """Names every missing package at once. Those of `also` are only mentioned along with others."""
    names = [names] if isinstance(names, str) else list(names or ())
    if not all(map(is_installed, names)):
        missing = [name for name in dict.fromkeys([*names, *also]) if not is_installed(name)]
        raise Refusal("dependencies", f"{sys.executable} lacks these packages: {', '.join(missing)}")


def written_dependencies(hubconf: Path) -> Any:
    """`dependencies` if it is a literal, since importing the file would stop at the first that is missing."""
    for statement in reversed(ast.parse(hubconf.read_bytes(), str(hubconf)).body):
        if isinstance(statement, ast.Assign) and getattr(statement.targets[0], "id", None) == "dependencies":
            try:
                return ast.literal_eval(statement.value)
            except ValueError:
                break
    return None


def import_hubconf(hubconf: Path, hub_dir: str, also: tuple[str, ...]) -> ModuleType:
    if is_installed("torch"):
        importlib.import_module("torch.hub").set_dir(hub_dir)
        excuse_unbuilt_operators(hubconf.parent)
    sys.path.insert(0, str(hubconf.parent))
    spec = importlib.util.spec_from_file_location("hubconf", hubconf)
    assert spec and spec.loader
    module = sys.modules["hubconf"] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except ImportError:
        require(written_dependencies(hubconf), also)
        raise
    return module


def entries(module: ModuleType) -> list[str]:
    return [name for name in dir(module) if not name.startswith("_") and callable(getattr(module, name))]


def serve(request: dict[str, Any]) -> list[str]:
    call = request["call"]
    exporter_needs = ("torch", "onnx") if call else ()
    module = import_hubconf(Path(request["repo"], "hubconf.py"), request["hub_dir"], exporter_needs)
    if not call:
        return entries(module)

    require(getattr(module, "dependencies", None), exporter_needs)
    entry = getattr(module, call["entry"], None)
    if not callable(entry):
        raise Refusal("entry", f"there is no such entry point; there are {', '.join(entries(module)) or 'none'}")
    model = entry(*call["args"], **call["kwargs"])
    require(exporter_needs)

    from fatwood_export import export

    export(model, entry, call, Path(request["out"]), FOLDER / "samples.pt")
    return []


def describe(error: BaseException, repo: str) -> str:
    """The exception's name and text, and the last line of the repository that it passed through."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(repo)]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:1000]}{place}"


def main() -> None:
    request = json.loads((FOLDER / "request.json").read_bytes())
    answer: dict[str, Any]
    try:
        answer = {"entries": serve(request)}
    except Refusal as refusal:
        answer = {"kind": refusal.args[0], "error": refusal.args[1]}
    except BaseException as error:  # A repository may call `sys.exit`.
        answer = {"kind": "python", "error": describe(error, request["repo"]), "traceback": traceback.format_exc()}
    (FOLDER / "answer.json").write_bytes(json.dumps(answer, ensure_ascii=False).encode(errors="replace"))


if __name__ == "__main__":
    main()
