"""Snapshot isolation of an estimator's methods from other threads and from global settings."""

import functools
import inspect
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, TransformerMixin

_OUTPUT_CONFIG = "_sklearn_output_config"
# The scikit-learn settings that the transformers and the mixture inside a method require.
_INTERNAL_CONFIG = {"transform_output": "default", "array_api_dispatch": False}
# Queries cache values that are derived from the fitted attributes with these suffixes.
_READ_ONLY_SUFFIXES = ("embedding_", "ids_", "degrees_")


class IsolatedTransformer(TransformerMixin, BaseEstimator):
    """Base class that runs every public method of skembed's subclasses as a transaction.

    A method runs on a shallow copy of the estimator. If it returns and has assigned attributes, the
    copy's state replaces the estimator's in one step. So a query sees exactly one model while
    another thread refits, and a fit that raises changes nothing. A method must assign new values to
    attributes, and never modify their values in place.

    scikit-learn's `transform_output` applies to a method's result only, and `array_api_dispatch`
    is disabled inside it.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # This wraps `transform` for `set_output` first, so that wrapper reads the snapshot too.
        super().__init_subclass__(**kwargs)
        for name in dir(cls):
            method = inspect.getattr_static(cls, name, None)
            is_public_method = inspect.isfunction(method) and not name.startswith("_")
            if (
                is_public_method
                and method.__module__.startswith("skembed.")
                and not hasattr(method, "_is_isolated")
            ):
                setattr(cls, name, _isolate_method(method))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._freeze_arrays()

    def _freeze_arrays(self) -> None:
        """Make the fitted arrays read-only that queries derive cached values from."""
        for name, value in vars(self).items():
            if name.endswith(_READ_ONLY_SUFFIXES) and isinstance(value, np.ndarray):
                value.flags.writeable = False


def _isolate_method(method: Callable[..., Any]) -> Callable[..., Any]:
    """Return a method that runs `method` on a snapshot, and commits the attributes it assigns."""

    @functools.wraps(method)
    def run_on_snapshot(self: IsolatedTransformer, /, *args: Any, **kwargs: Any) -> Any:
        state = vars(self).copy()
        config = get_config()
        has_internal_config = _INTERNAL_CONFIG.items() <= config.items()
        if not has_internal_config:
            global_output = {"transform": config["transform_output"]}
            state[_OUTPUT_CONFIG] = global_output | state.get(_OUTPUT_CONFIG, {})
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = state.copy()

        if has_internal_config:
            result = method(snapshot, *args, **kwargs)
        else:
            with config_context(**_INTERNAL_CONFIG):
                result = method(snapshot, *args, **kwargs)

        if not _is_same_state(vars(snapshot), state):
            _commit_snapshot(self, snapshot)
        return self if result is snapshot else result

    vars(run_on_snapshot)["_is_isolated"] = True
    return run_on_snapshot


def _is_same_state(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Return whether two dicts hold identical values in the same order."""
    return len(first) == len(second) and all(map(operator.is_, first.values(), second.values()))


def _commit_snapshot(estimator: IsolatedTransformer, snapshot: IsolatedTransformer) -> None:
    """Replace the state of `estimator`, apart from its parameters and its output configuration."""
    snapshot._freeze_arrays()
    state = vars(snapshot) | estimator.get_params(deep=False)
    state.pop(_OUTPUT_CONFIG, None)
    if hasattr(estimator, _OUTPUT_CONFIG):
        state[_OUTPUT_CONFIG] = getattr(estimator, _OUTPUT_CONFIG)
    # `dict.update` is not atomic: releasing an old value can run a finalizer, and switch threads.
    estimator.__dict__ = state
