"""Loading, configuring and fitting the estimator of a command."""

import copy
import sys
from argparse import Namespace
from collections.abc import Container
from pathlib import Path

import numpy as np

from skembed._bine import BiNE
from skembed._cli.messages import format_flag
from skembed._cli.options import get_flag_name, get_supplied_options
from skembed._cli.outputs import MODEL_FILENAME
from skembed._come import ComE
from skembed._graph import Graph
from skembed._io.models import load
from skembed._utils.messages import ErrorMessage, Option
from skembed._utils.sklearn import make_constraint

# The options of `apply` and `update` that apply to only one estimator.
_ESTIMATOR_BY_OPTION = {
    "columns": BiNE,
    "column_attributes": BiNE,
    "id_list": BiNE,
    "keep_known": BiNE,
    "level": ComE,
}


def load_model(args: Namespace) -> tuple[ComE | BiNE, Path]:
    """Return the model that `args.model` names, with ids and the given parameters, and its path."""
    path = args.model / MODEL_FILENAME if args.model.is_dir() else args.model
    model = load(path)
    set_parameters(model, args)
    requirements = {
        get_flag_name(name): _ESTIMATOR_BY_OPTION[name]
        for name, value in get_supplied_options(args, _ESTIMATOR_BY_OPTION).items()
        if value is not None and value is not False
    }
    if args.output_format == "gexf":
        requirements["--format gexf"] = ComE
    for flag, estimator_class in requirements.items():
        if not isinstance(model, estimator_class):
            raise ValueError(
                f"{flag} requires a {estimator_class.__name__} model, but {path} is a "
                f"{type(model).__name__} model."
            )
    _set_default_ids(model)
    return model, path


def get_reader_defaults(model: ComE | BiNE) -> dict[str, object]:
    """Return the arguments of `read_edges` that read new edges as the fitted ones were read.

    A file of a few edges is too small for inferring whether its weights are ratings.
    """
    if isinstance(model, ComE):
        return {"directed": model.directed_}
    method = model._model.weight_scale.duplicates
    # Models from earlier releases summed every kind of weight.
    return {"duplicates": "last" if (model.weighting_, method) == ("ratings", "sum") else method}


def set_parameters(model: ComE | BiNE, args: Namespace) -> None:
    """Validate the estimator parameters in `args` and set them on `model`.

    `fit` validates them too, but only after the input file, which can be large, has been read.
    """
    parameters = get_supplied_options(args, model.get_params(deep=False))
    for name, value in parameters.items():
        constraints = [make_constraint(spec) for spec in model._parameter_constraints[name]]
        if not any(constraint.is_satisfied_by(value) for constraint in constraints):
            expected = " or ".join(map(str, constraints))
            raise ValueError(ErrorMessage(Option(name), f" must be {expected}, got {value!r}."))
    model.set_params(**parameters)


def _set_default_ids(model: ComE | BiNE) -> None:
    """Use the row and column indices as the ids of a model that was fitted on a matrix."""
    if model.row_ids_ is None or model.column_ids_ is None:
        print("The model was fitted without ids, so its nodes are numbered from 0")
    if model.row_ids_ is None:
        model.row_ids_ = np.arange(len(model.embedding_))
    if model.column_ids_ is None:
        model.column_ids_ = np.arange(model.n_features_in_)


def fit_model(model: ComE | BiNE, graph: Graph) -> None:
    """Fit `model`, with a progress bar if standard error is a terminal."""
    if isinstance(model, ComE):
        graph = copy.copy(graph)
        graph.events = None  # The summary of the file has already said how ComE uses the times.
    model.set_params(verbose=int(sys.stderr.isatty())).fit(graph)
    model.set_params(verbose=0)  # The model file must not depend on the terminal.


def print_selected_parameters(model: ComE | BiNE, excluded: Container[str] = ()) -> None:
    """Print, as flags, the fitted value of each "auto" parameter that is not in `excluded`."""
    flags = []
    for name, value in model.get_params().items():
        if value == "auto" and name not in excluded:
            fitted_value = getattr(model, f"{name}_")
            if not isinstance(fitted_value, str):
                fitted_value = round(fitted_value, 3)
            flags.append(format_flag(Option(name, fitted_value)))
    if flags:
        print("Selected parameters:", *flags)
