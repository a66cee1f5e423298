"""Lets a repository's own package be imported although its compiled operators are missing.

An archive holds only sources. torchvision's are written to do without the operators until one is called, but still
describe them to PyTorch on import, which fails for an operator that does not exist.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The names under which PyTorch has taken such descriptions.
REGISTRARS = {"torch.library": ["register_fake", "impl_abstract"], "torch._custom_ops": ["impl_abstract"]}


def is_unbuilt(operator: object, repo: Path) -> bool:
    """Whether `operator` is `PACKAGE::NAME` of a package in the repository, and PyTorch does not have it."""
    if not isinstance(operator, str):
        return False
    package, _, name = operator.partition("::")
    known = getattr(importlib.import_module("torch").ops, package)
    return (repo / package).is_dir() and not hasattr(known, name.partition(".")[0])


def lenient(register: Callable[..., Any], repo: Path) -> Callable[..., Any]:
    @functools.wraps(register)
    def unless_unbuilt(*args: Any, **kwargs: Any) -> Any:
        if not args or not is_unbuilt(args[0], repo):
            return register(*args, **kwargs)
        return args[1] if len(args) > 1 else kwargs.get("func", lambda function: function)

    return unless_unbuilt


def excuse_unbuilt_operators(repo: Path) -> None:
    for module_name, names in REGISTRARS.items():
        try:
            module = importlib.import_module(module_name)
        except ImportError:
            continue
        for name in names:
            if hasattr(module, name):
                setattr(module, name, lenient(getattr(module, name), repo))
