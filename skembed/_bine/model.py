"""The record that holds the state of a fitted BiNE."""

from typing import NamedTuple, Protocol

import numpy as np

from skembed._backend.primitives import round_up_dimensions
from skembed._bine.attributes import AttributeRegression
from skembed._bine.history import History
from skembed._bine.link_loss import LinkLoss
from skembed._bine.popularity import TrendModel
from skembed._bine.score_terms import COLUMN_TERMS, LinearRanker
from skembed._bine.walk_loss import WalkLoss
from skembed._bine.weights import WeightScale
from skembed._utils.records import check_array, check_field

# The sides of the bipartite graph. The side opposite to `side` is `1 - side`.
ROWS, COLUMNS = 0, 1
# The features of an output vector that follow the latent factors. For a column they are a constant,
# its popularity and its trend. For a row they are its popularity weight, 0 and its trend weight.
N_POPULARITY_FEATURES = 3


class FittedAttributes(Protocol):
    """The estimator's public attributes that a `BiNEModel` must be consistent with."""

    embedding_: np.ndarray
    column_embedding_: np.ndarray
    column_degrees_: np.ndarray
    n_features_in_: int


class BiNEModel(NamedTuple):
    """The state that a fitted BiNE needs to embed new nodes, score links and resume training.

    Every tuple and every leading axis of length 2 is indexed by side. n_dimensions is the width of
    the embedding tables: `n_components`, rounded up.
    """

    history: History  # The training graph.
    has_shared_nodes: bool  # Whether row i and column i are the same node.
    weight_scale: WeightScale
    link_loss: LinkLoss
    walk_loss: WalkLoss | None
    tables: tuple[
        np.ndarray, ...
    ]  # The latent factors that the opposite side is folded in against.
    attribute_regressions: tuple[AttributeRegression | None, ...]
    low_degree_boost: float  # See `compute_popularity`.
    trend: TrendModel | None  # None without times.
    ranker: LinearRanker
    # An output vector is [the weighted sum of the vector terms, popularity features] @ projection.
    projections: np.ndarray  # (2, n_dimensions + N_POPULARITY_FEATURES, n_components)
    # The number of each column's edges that changed since its vector and transitions were built.
    column_staleness: np.ndarray  # (n_columns,)

    @property
    def has_times(self) -> bool:
        """Whether the model uses the times of events."""
        return self.trend is not None

    def check_consistency(self, estimator: FittedAttributes) -> None:
        """Raise a ValueError if an array has an inconsistent dtype or shape, or an invalid index.

        A loaded model must pass this check, because the kernels do not check bounds.
        """
        n_rows, n_components = estimator.embedding_.shape
        n_columns, column_degrees = estimator.n_features_in_, estimator.column_degrees_
        shape, n_dimensions = (n_rows, n_columns), round_up_dimensions(n_components)
        check_array(
            "column_embedding_", estimator.column_embedding_, np.float32, n_columns, n_components
        )
        self.history.check_fields(n_rows, n_columns, self.has_times)
        check_array("column_degrees_", column_degrees, np.int64, n_columns)
        check_field("column_degrees_", column_degrees.sum() == np.sum(self.history.confidences > 0))
        check_field("has_shared_nodes", n_rows == n_columns or not self.has_shared_nodes)

        self.weight_scale.check_fields()
        self.link_loss.check_fields(shape, n_dimensions)
        if self.walk_loss is not None:
            self.walk_loss.check_fields(shape, n_dimensions, self.link_loss.fold_in_seeds.size)
        check_field("tables", len(self.tables) == 2)
        check_field("attribute_regressions", len(self.attribute_regressions) == 2)
        for side, n_terms in (ROWS, 0), (COLUMNS, len(COLUMN_TERMS)):
            check_array("tables", self.tables[side], np.uint32, shape[side] + 1, n_dimensions // 2)
            regression = self.attribute_regressions[side]
            if regression is not None:
                regression.check_fields(shape[side], n_dimensions + n_terms)
        if self.trend is not None:
            self.trend.check_fields(n_columns)
        self.ranker.check_fields(n_columns)
        n_features = n_dimensions + N_POPULARITY_FEATURES
        check_array("projections", self.projections, np.float32, 2, n_features, n_components)
        check_array("column_staleness", self.column_staleness, np.float32, n_columns)


class FittedState(NamedTuple):
    """A model record, and the output vectors of its nodes."""

    model: BiNEModel
    row_embedding: np.ndarray  # (n_rows, n_components)
    column_embedding: np.ndarray  # (n_columns, n_components)


def count_popularity_dimensions(n_components: int, has_times: bool = False) -> int:
    """Return the number of trailing output dimensions that are not latent factors.

    The last one holds popularity, and with times, the one before it holds the trend. At least two
    dimensions remain for the latent factors.
    """
    return min(1 + has_times, max(n_components - 2, 0))


def get_latent_factors(vectors: np.ndarray, has_times: bool = False) -> np.ndarray:
    """Return a view of `vectors`, of shape (..., n_components), without the popularity."""
    n_components = vectors.shape[-1]
    return vectors[..., : n_components - count_popularity_dimensions(n_components, has_times)]
