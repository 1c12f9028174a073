"""Lazy import of optional dependencies."""

import importlib
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """Import `module`, or raise an ImportError that names the package `extra` that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This feature requires {error.name}, which is installed by skembed's '{extra}' extra. "
            f'In a clone of skembed, run: pip install ".[{extra}]"'
        ) from error
