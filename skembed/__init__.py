"""Graph embeddings as scikit-learn estimators."""

import importlib
from typing import TYPE_CHECKING, Any

from skembed._version import __version__

if TYPE_CHECKING:
    from skembed import datasets, metrics, model_selection, plot
    from skembed._bine import BiNE
    from skembed._come import ComE
    from skembed._features import LinkFeatures, NodeFeatures
    from skembed._graph import Graph
    from skembed._io.edges import read_edges
    from skembed._io.models import load, save
    from skembed._report import write_report

__all__ = [
    "BiNE",
    "ComE",
    "Graph",
    "LinkFeatures",
    "NodeFeatures",
    "__version__",
    "datasets",
    "load",
    "metrics",
    "model_selection",
    "plot",
    "read_edges",
    "save",
    "write_report",
]

# Public names are imported lazily, so that `skembed --help` does not import scikit-learn.
# A name in `__all__` without an entry here is a submodule.
_MODULES_BY_NAME = {
    "BiNE": "_bine",
    "ComE": "_come",
    "Graph": "_graph",
    "LinkFeatures": "_features",
    "NodeFeatures": "_features",
    "load": "_io.models",
    "read_edges": "_io.edges",
    "save": "_io.models",
    "write_report": "_report",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'skembed' has no attribute {name!r}")
    if name in _MODULES_BY_NAME:
        value = getattr(importlib.import_module(f"skembed.{_MODULES_BY_NAME[name]}"), name)
    else:
        value = importlib.import_module(f"skembed.{name}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return __all__
