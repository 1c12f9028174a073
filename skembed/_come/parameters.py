"""The inputs and the result of ComE's trainer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin

from skembed._come.model import ComEModel
from skembed._community.hierarchy import Level
from skembed._community.tracking import PreviousPartition


class ComEParameters(NamedTuple):
    """The validated hyperparameters of one fit, as documented in `ComE`. None means "auto"."""

    n_components: int
    n_communities: int | None
    alpha: float
    beta: float
    covariance_type: str
    window: int | None
    n_walks: int
    negative_weight: float
    learning_rate: float
    max_iter: int
    attribute_weight: float | None
    attribute_transformer: TransformerMixin | None

    def make_learning_rate_schedule(self, is_warm_start: bool) -> np.ndarray:
        """Return the learning rate of each iteration, which decays linearly to 0.

        A warm start runs a quarter of the iterations, from a quarter of the learning rate.
        """
        divisor = 4 if is_warm_start else 1
        n_iter = max(self.max_iter // divisor, 1)
        return np.linspace(self.learning_rate / divisor, 0, n_iter, endpoint=False)


class DirectionHooks(NamedTuple):
    """What the fit of a symmetrized graph must know about the directed one.

    Attributes
    ----------
    out_fractions : float64 array of shape (n_nodes,)
        The fraction of each node's edge weight that is on its out-edges.
    reconsider_levels : callable
        Takes the final levels, their (n_levels, n_nodes) labels, the partition of a warm start, and
        whether attributes informed the communities. Returns the levels and the labels to use.
    """

    out_fractions: np.ndarray
    reconsider_levels: Callable[
        [tuple[Level, ...], np.ndarray, PreviousPartition | None, bool],
        tuple[tuple[Level, ...], np.ndarray],
    ]


class FittedComE(NamedTuple):
    """The result of a fit, and the initial state of a warm start.

    Attributes
    ----------
    model : ComEModel
    embedding : ndarray of shape (n_nodes, n_components)
    hierarchy : ndarray of shape (n_levels, n_nodes)
    community_links : csr_array of shape (n_communities, n_communities)
    window : int
    attribute_weight : float
        0 if the model does not use attributes.
    attribute_transformer : fitted transformer or None
    loss_curve : list of float
    """

    model: ComEModel
    embedding: np.ndarray
    hierarchy: np.ndarray
    community_links: sparse.csr_array
    window: int
    attribute_weight: float
    attribute_transformer: TransformerMixin | None
    loss_curve: list[float]


class WarmStart(NamedTuple):
    """A previous fit, and the index in it of each node of the new graph, or -1 for a new node."""

    previous: FittedComE
    previous_indices: np.ndarray

    def align_rows(self, values: np.ndarray, fill_value: int) -> np.ndarray:
        """Return the previous nodes' `values` for the new graph, with `fill_value` if new."""
        aligned = values[self.previous_indices]
        aligned[self.previous_indices < 0] = fill_value
        return aligned
