"""Fold-in: the vectors of nodes of one side, from their edges to the frozen opposite side.

`edges` holds the edges of the nodes being embedded, and `side` is their side. `frozen` is the
embedding table of the opposite side.
`predictions` is the nodes' result of an `AttributeRegression`, or None without attributes.
"""

from collections.abc import Callable

import numpy as np

from skembed._backend.primitives import Array, Backend, map_arrays
from skembed._bine.attributes import compute_prediction_weights
from skembed._bine.edges import Edges
from skembed._bine.history import NO_COUNTS, History
from skembed._bine.link_loss import LinkLoss
from skembed._bine.model import COLUMNS, N_POPULARITY_FEATURES, ROWS, BiNEModel
from skembed._bine.popularity import (
    compute_column_terms,
    compute_device_popularity,
)
from skembed._bine.score_terms import (
    COLUMN_TERMS,
    DISLIKE_MEAN,
    LATENT_FACTORS,
    MEAN_TERMS,
    NEIGHBOR_MEAN,
    POPULARITY,
    SCORE_TERMS,
    TREND,
    compute_mean_scales,
    make_profile_getter,
)
from skembed._bine.walk_loss import WalkLoss
from skembed._embedding.sgd import Term
from skembed._embedding.terms import run_sgd_epoch
from skembed._graph.csr import normalize_rows
from skembed._utils.jit import as_readonly


def embed_rows(
    backend: Backend, model: BiNEModel, history: History, predictions: np.ndarray | None = None
) -> np.ndarray:
    """Return the output vectors of the rows of `history`, of shape (n_rows, n_components)."""
    edges = Edges.from_history(backend, history)
    table = fold_in_nodes(backend, model, edges, ROWS, predictions)
    return project_rows(backend, model, table, history, edges)


def embed_columns(
    backend: Backend, model: BiNEModel, history: History, predictions: np.ndarray | None = None
) -> np.ndarray:
    """Return the output vectors of columns. Each row of `history` describes one column."""
    history = history.select_edges()
    edges = Edges.from_history(backend, history)
    degrees, row_degrees = edges.degrees, np.diff(model.history.indptr)
    trend = model.trend if len(history.times) else None
    if trend is not None:
        trend = trend.count_edges(
            history.get_row_indices(), history.times, len(degrees), trend.latest_time
        )
    popularity = compute_device_popularity(
        backend, edges.graph, row_degrees, model.low_degree_boost
    )
    column_terms = impute_column_terms(
        compute_column_terms(popularity, trend), degrees, predictions
    )
    table = fold_in_nodes(backend, model, edges, COLUMNS, predictions)
    return project_columns(backend, model, table, degrees, column_terms)


def fold_in_nodes(
    backend: Backend,
    model: BiNEModel,
    edges: Edges,
    side: int,
    predictions: np.ndarray | None,
) -> Array:
    """Return a table of the latent factors of nodes, from their edges and their attributes."""
    frozen = model.tables[1 - side]
    table = fold_in_factors(backend, model.link_loss, model.walk_loss, edges, frozen, side)
    add_predicted_factors(backend, table, edges.degrees, predictions)
    return table


def initialize_factors(
    backend: Backend, link_loss: LinkLoss, edges: Edges, frozen: Array, side: int
) -> Array:
    """Return a table of latent factors in the direction of a Newton step on O1 from zero."""
    table = backend.allocate_table(len(edges.degrees), 2 * frozen.shape[1])
    norms, inverse_hessian = link_loss.initial_norms[side], link_loss.inverse_hessians[side]
    write_neighbor_means(backend, edges, frozen, norms, inverse_hessian, table)
    return table


def write_neighbor_means(
    backend: Backend,
    edges: Edges,
    frozen: Array,
    norms: np.ndarray,
    matrix: np.ndarray | None,
    table: Array,
) -> None:
    """Overwrite `table` with (the mean of each node's neighbors) @ `matrix`, rescaled.

    `matrix` is square, or None for the identity. A node of degree d gets the norm `norms[d]`, or
    the last one.
    """
    multiply_by_matrix = None if matrix is None else backend.prepare_matmul(matrix)
    norms, graph, indptr = backend.to_device(norms), edges.graph, edges.graph.indptr

    def write_chunk(chunk: slice) -> None:
        degrees = indptr[chunk.start + 1 : chunk.stop + 1] - indptr[chunk]
        target_norms = norms[backend.xp.minimum(degrees, len(norms) - 1)]
        if multiply_by_matrix is None:
            vectors = backend.fold_in(graph, chunk, frozen, 1)
            vectors *= target_norms[:, None]
        else:
            means = backend.fold_in(graph, chunk, frozen, 0)
            vectors = normalize_rows(multiply_by_matrix(means), target_norms)
        backend.pack_rows(vectors, table[chunk])

    backend.run_row_chunks(write_chunk, len(edges.degrees), 2 * table.shape[1])


def fold_in_factors(
    backend: Backend,
    link_loss: LinkLoss,
    walk_loss: WalkLoss | None,
    edges: Edges,
    frozen: Array,
    side: int,
    link_term: Term | None = None,
) -> Array:
    """Return a table of latent factors that approximately minimize O1 and the side's walk term.

    `link_term` is the result of `link_loss.make_term` for `edges`, if the caller already has it.
    """
    if link_term is None:
        link_term = link_loss.make_term(backend, edges, side)
    frozen = backend.to_device(frozen)
    steps = [(link_term, frozen, link_loss.fold_in_learning_rates[side])]
    if walk_loss is not None and walk_loss.fold_in_learning_rates[side].any():
        pools = link_loss.negative_sample_pools[side]
        walk_term = walk_loss.make_fold_in_term(backend, side, edges, link_term, pools)
        walk_term, contexts = backend.to_device((walk_term, walk_loss.context_tables[side]))
        steps.insert(0, (walk_term, contexts, walk_loss.fold_in_learning_rates[side]))

    table = initialize_factors(backend, link_loss, edges, frozen, side)
    for epoch, seed in enumerate(link_loss.fold_in_seeds):
        for term, samples, learning_rates in steps:
            if learning_rates[epoch]:
                run_sgd_epoch(backend, table, samples, term, seed, learning_rates[epoch])
    return table


def add_predicted_factors(
    backend: Backend, table: Array, degrees: np.ndarray, predictions: np.ndarray | None
) -> None:
    """Add the factors that the attributes predict to `table`, with more weight at low degrees."""
    if predictions is None:
        return
    n_dimensions, weights = 2 * table.shape[1], compute_prediction_weights(degrees)

    def add_to_chunk(chunk: slice) -> None:
        addend = backend.to_device(predictions[chunk, :n_dimensions] * weights[chunk, None])
        backend.pack_rows(backend.unpack_rows(table[chunk]) + addend, table[chunk])

    backend.run_row_chunks(add_to_chunk, len(degrees), n_dimensions)


def impute_column_terms(
    column_terms: np.ndarray, degrees: np.ndarray, predictions: np.ndarray | None
) -> np.ndarray:
    """Return `column_terms`, with the predicted values for columns that have only attributes."""
    if predictions is None:
        return column_terms
    is_predicted = (degrees == 0) & predictions.any(axis=1)
    return np.where(is_predicted[:, None], predictions[:, -len(COLUMN_TERMS) :], column_terms)


def compute_profile_means(
    backend: Backend, history: History, column_table: Array, terms: list[int]
) -> dict[int, Array]:
    """Return the vector of each row for those of the mean `terms` whose profile has entries.

    The values are on the device, and have shape (n_rows, n_dimensions).
    """
    get_profile, rows, means = make_profile_getter(history), slice(0, history.shape[0]), {}
    for term in terms:
        profile = SCORE_TERMS[term].profile
        arrays = get_profile(profile)
        if len(arrays.indices):
            scales = backend.to_device(compute_mean_scales(profile, history, arrays)[:, None])
            means[term] = backend.fold_in(backend.to_device(arrays), rows, column_table, 0) * scales
    return means


def project_rows(
    backend: Backend, model: BiNEModel, table: Array, history: History, edges: Edges
) -> np.ndarray:
    """Return the output vectors of the rows of `history`, whose latent factors are in `table`."""
    term_weights = model.ranker.term_weights[ROWS]
    mean_terms = [term for term in MEAN_TERMS if term_weights[:, term].any()]
    # The neighbor mean reads `edges`. The other means need a profile of `history`.
    profile_terms = [term for term in mean_terms if term != NEIGHBOR_MEAN]
    if len(edges.graph.indices) == len(history.indices):
        profile_terms = [term for term in profile_terms if term != DISLIKE_MEAN]
    column_table = backend.to_device(model.tables[COLUMNS])
    # A cluster sends the closure's arrays to every worker, so it captures only what it reads.
    ranker, graph, degrees = model.ranker._replace(tables=()), edges.graph, edges.degrees
    profile_history = None
    if profile_terms:
        profile_history = history._replace(weights=NO_COUNTS, counts=NO_COUNTS)
        profile_history = map_arrays(as_readonly, profile_history)

    def compute_features(chunk: slice) -> tuple[Array, Array]:
        host_weights = ranker.get_term_weights(degrees[chunk])
        popularity_features = np.zeros((len(host_weights), N_POPULARITY_FEATURES), np.float32)
        popularity_features[:, ::2] = host_weights[:, [POPULARITY, TREND]]
        weights = backend.to_device(host_weights[..., None])
        means = {}
        if NEIGHBOR_MEAN in mean_terms:
            means[NEIGHBOR_MEAN] = backend.fold_in(graph, chunk, column_table, 0)
        if profile_history is not None:
            rows = profile_history.slice_rows(chunk)
            means |= compute_profile_means(backend, rows, column_table, profile_terms)
        factors = backend.unpack_rows(table[chunk])
        factors *= weights[:, LATENT_FACTORS]
        for term, vectors in means.items():
            vectors *= weights[:, term]
            factors += vectors
        return factors, backend.to_device(popularity_features)

    return _project_features(backend, compute_features, len(table) - 1, model.projections[ROWS])


def project_columns(
    backend: Backend, model: BiNEModel, table: Array, degrees: np.ndarray, column_terms: np.ndarray
) -> np.ndarray:
    """Return the output vectors of columns, whose latent factors are in `table`."""
    ranker = model.ranker._replace(tables=())  # See `project_rows`.

    def compute_features(chunk: slice) -> tuple[Array, Array]:
        weights = ranker.get_term_weights(degrees[chunk], COLUMNS)
        factors = backend.unpack_rows(table[chunk])
        factors *= backend.to_device(weights[:, [LATENT_FACTORS]])
        popularity_features = np.column_stack([weights[:, POPULARITY], column_terms[chunk]])
        return factors, backend.to_device(popularity_features)

    return _project_features(backend, compute_features, len(degrees), model.projections[COLUMNS])


def _project_features(
    backend: Backend,
    compute_features: Callable[[slice], tuple[Array, Array]],
    n_nodes: int,
    projection: np.ndarray,
) -> np.ndarray:
    """Return [factors, popularity features] @ projection, computed in chunks of nodes."""
    vectors = backend.allocate_rows(n_nodes, projection.shape[1])
    apply_projection = backend.prepare_matmul(projection)

    def project_chunk(chunk: slice) -> None:
        features = backend.xp.concatenate(compute_features(chunk), axis=1)
        backend.copy_to_host(apply_projection(features), vectors[chunk])

    backend.run_row_chunks(project_chunk, n_nodes, len(projection))
    return vectors
