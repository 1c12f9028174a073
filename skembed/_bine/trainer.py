"""The training procedure of BiNE: from a graph and parameters to a model record."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skembed._backend.primitives import Array, Backend, map_arrays
from skembed._bine.attributes import AttributeRegression
from skembed._bine.edges import BipartiteEdges, Entries, EntryChanges
from skembed._bine.fold_in import (
    add_predicted_factors,
    impute_column_terms,
    project_columns,
    project_rows,
)
from skembed._bine.history import Events, History
from skembed._bine.link_loss import LinkLoss
from skembed._bine.model import (
    COLUMNS,
    N_POPULARITY_FEATURES,
    ROWS,
    BiNEModel,
    FittedState,
    count_popularity_dimensions,
)
from skembed._bine.objective import Objective
from skembed._bine.paths import build_tables, compute_mean_degree
from skembed._bine.popularity import (
    LOW_DEGREE_BOOST,
    TrendModel,
    choose_half_lives,
    compute_column_terms,
)
from skembed._bine.score_terms import (
    PATHS,
    POPULARITY,
    TABLE_TERMS,
    TREND,
    LinearRanker,
)
from skembed._bine.tuning import HoldoutTuner, TunedValues, estimate_regularization
from skembed._bine.validation import split_by_time, split_randomly
from skembed._bine.walk_loss import WalkParameters
from skembed._bine.weights import WeightScale, WeightSource, fit_weight_scale
from skembed._graph.attributes import Attributes
from skembed._utils.progress import track_progress

WARM_START_EPOCH_DIVISOR = 12
# The upper bound on the standard deviation of the columns' popularity dimensions. It is below that
# of the leading principal components, so that popularity does not dominate distances.
MAX_POPULARITY_STD = 0.3
# Attributes predict a column's popularity only weakly, and its trend not at all, so their targets
# are shrunk toward the mean by these factors.
PREDICTED_TERM_SCALES = np.array([0.25, 0], dtype=np.float32)


class TrainingParameters(NamedTuple):
    """The validated parameters of `BiNE` that training depends on."""

    n_components: int
    alpha: float
    beta: float
    gamma: float
    walks: WalkParameters
    negative_weight: float
    regularization: float | str
    popularity_weight: float | str
    path_weight: float | str
    half_life: float | None  # In seconds. None selects several.
    weighting: str
    learning_rate: float
    max_iter: int
    verbose: int

    @property
    def walk_fractions(self) -> np.ndarray:
        """The fraction of each side's learning rate that its walk term gets. O1 gets the rest."""
        walk_weights = np.array([self.alpha, self.beta], dtype=np.float64)
        return walk_weights / (self.gamma + walk_weights)


class TrainingData(NamedTuple):
    """A graph with at least one positive weight."""

    history: History
    events: Events | None
    weight_source: WeightSource
    attributes: tuple[Attributes, Attributes]  # Indexed by side.
    has_shared_nodes: bool


class WarmStart(NamedTuple):
    """A fitted model, and the index in it of each node of the new graph (−1 for a new node)."""

    model: BiNEModel
    previous_indices: tuple[np.ndarray, np.ndarray]  # Indexed by side.


def train_model(
    backend: Backend,
    data: TrainingData,
    parameters: TrainingParameters,
    rng: np.random.Generator,
    warm_start: WarmStart | None = None,
) -> tuple[FittedState, np.ndarray, list[float]]:
    """Fit BiNE, and return its state, the degree of each column, and the loss of each epoch.

    The model of `warm_start` must use times if and only if `data` has events.
    """
    max_iter = parameters.max_iter
    if warm_start is None:
        n_link_epochs = 2 * max_iter // 3 if parameters.gamma else 0
        n_joint_epochs = max_iter - n_link_epochs
    else:
        n_link_epochs = 0
        n_joint_epochs = (max_iter - 1) // WARM_START_EPOCH_DIVISOR + 1
    n_stages = n_link_epochs + n_joint_epochs + 2

    with track_progress("BiNE", n_stages, parameters.verbose) as begin_stage:
        # 1. Minimize O1 and tune the "auto" parameters, or take both from the previous fit.
        begin_stage("initialization")
        if warm_start is None:
            objective, tuned, weight_scale, loss_curve = _pretrain_and_tune(
                backend, data, parameters, rng, n_link_epochs, begin_stage
            )
        else:
            objective, tuned, weight_scale = _restore_objective(
                backend, data, parameters, rng, warm_start
            )
            loss_curve = []

        # 2. Minimize γ·O1 + α·O2 + β·O3 on all edges.
        has_walk_terms = parameters.walk_fractions.any()
        if has_walk_terms:
            objective.prepare_walk_terms(parameters.walks)
        initial_rate = parameters.learning_rate * min(2 * n_joint_epochs / max_iter, 1)
        for learning_rate in np.linspace(initial_rate, 0, n_joint_epochs, endpoint=False):
            begin_stage("O1, O2 and O3")
            loss_curve.append(_run_epoch(objective, parameters, learning_rate, train_walks=True))
        if has_walk_terms:
            objective.finish_walk_terms(parameters.learning_rate * parameters.walk_fractions)

        # 3. Fold in every node, so that the results equal `transform_columns` and `transform`.
        begin_stage("fold-in")
        projections = None if warm_start is None else warm_start.model.projections
        state = _finalize_model(
            objective, data, tuned, weight_scale, parameters.n_components, projections
        )
    return state, objective.edges[COLUMNS].degrees, loss_curve


def _pretrain_and_tune(
    backend: Backend,
    data: TrainingData,
    parameters: TrainingParameters,
    rng: np.random.Generator,
    n_epochs: int,
    begin_stage: Callable[[str], None],
) -> tuple[Objective, TunedValues, WeightScale, list[float]]:
    """Train O1 without a validation split, and tune the "auto" parameters on that split.

    Return the objective, set to all edges, the tuned values, the tuned weight scale, and the loss
    of each of `n_epochs`.
    """
    weight_scale = fit_weight_scale(data.history.weights, parameters.weighting, data.weight_source)
    history, trend = weight_scale.set_confidences(data.history, backend.host), None
    entries = Entries.from_history(backend, history)
    graph = BipartiteEdges.from_entries(backend, entries, weight_scale)
    if data.events is None:
        split = split_randomly(history, graph, weight_scale, rng)
    else:
        split = split_by_time(history, data.events, weight_scale, rng)
        half_lives = choose_half_lives(data.events.times)
        if parameters.half_life is not None:
            half_lives = np.array([parameters.half_life])
        trend = _count_recent_edges(TrendModel.from_half_lives(half_lives), history, split.changes)
    link_loss = _make_link_loss(parameters, estimate_regularization(graph), rng)
    training_graph = BipartiteEdges.from_entries(
        backend, entries.apply_changes(backend, split.changes), weight_scale
    )
    objective = Objective(backend, training_graph, link_loss, rng)
    objective.initialize_tables()
    loss_curve = []

    def run_link_epochs(learning_rates: np.ndarray) -> None:
        for learning_rate in learning_rates:
            begin_stage("O1")
            loss_curve.append(_run_epoch(objective, parameters, learning_rate, train_walks=False))

    schedule = np.linspace(parameters.learning_rate, 0, n_epochs, endpoint=False)
    first_half, second_half = np.array_split(schedule, 2)
    run_link_epochs(first_half)
    n_components, has_times = parameters.n_components, trend is not None
    tuner = HoldoutTuner(
        objective,
        split,
        objective.compute_popularity(_count_dislikes(history, graph)),
        trend,
        _get_fixed_term_weights(parameters, has_times),
        n_components - count_popularity_dimensions(n_components, has_times),
        data.has_shared_nodes,
    )
    if parameters.regularization == "auto" and parameters.gamma:
        objective.scale_penalty(tuner.estimate_penalty_factor())
    run_link_epochs(second_half)
    tuned = tuner.tune_values(
        weight_scale.weight_exponent, tune_weight_exponent=parameters.weighting == "auto"
    )
    if tuned.weight_exponent != weight_scale.weight_exponent:
        weight_scale = weight_scale._replace(weight_exponent=tuned.weight_exponent)
        graph = BipartiteEdges.from_entries(backend, entries, weight_scale)
    objective.set_graph(graph)
    return objective, tuned, weight_scale, loss_curve


def _restore_objective(
    backend: Backend,
    data: TrainingData,
    parameters: TrainingParameters,
    rng: np.random.Generator,
    warm_start: WarmStart,
) -> tuple[Objective, TunedValues, WeightScale]:
    """Return an objective on `data` with the previous tables, tuned values and weight scale.

    A parameter that is not "auto" overrides the previous value.
    """
    previous, is_auto = warm_start.model, parameters.weighting == "auto"
    term_weights = previous.ranker.term_weights.copy()
    for term, weight in _get_fixed_term_weights(parameters, previous.has_times).items():
        term_weights[ROWS, 1:, term] = weight
    weighting = previous.weight_scale.weighting if is_auto else parameters.weighting
    weight_scale = fit_weight_scale(data.history.weights, weighting, data.weight_source)
    if is_auto:
        weight_scale = weight_scale._replace(weight_exponent=previous.weight_scale.weight_exponent)
    trend, half_life = previous.trend, parameters.half_life
    if trend is not None and half_life is not None and trend.half_lives.tolist() != [half_life]:
        trend = TrendModel.from_half_lives(np.array([half_life]))
    repeats = None if parameters.path_weight == 0 else previous.ranker.repeats

    link_loss = _make_link_loss(parameters, previous.link_loss.penalty_scales[ROWS], rng)
    entries = Entries.from_history(backend, data.history)
    graph = BipartiteEdges.from_entries(backend, entries, weight_scale)
    objective = Objective(backend, graph, link_loss, rng)
    objective.restore_tables(previous.tables, warm_start.previous_indices)
    tuned = TunedValues(term_weights, weight_scale.weight_exponent, trend, repeats)
    return objective, tuned, weight_scale


def _make_link_loss(
    parameters: TrainingParameters, auto_regularization: float, rng: np.random.Generator
) -> LinkLoss:
    """Return O1 for `parameters`. `auto_regularization` is the value of "auto"."""
    is_auto = parameters.regularization == "auto"
    regularization = auto_regularization if is_auto else float(parameters.regularization)
    return LinkLoss.from_parameters(
        parameters.n_components,
        parameters.negative_weight,
        regularization if parameters.gamma else 0.0,
        parameters.learning_rate * (1 - parameters.walk_fractions),
        rng,
    )


def _count_recent_edges(
    trend: TrendModel, history: History, changes: EntryChanges | None = None
) -> TrendModel:
    """Return `trend` with the counts of the edges of `history`, at the time of the latest one."""
    is_edge, times = history.confidences > 0, history.times
    if changes is not None:
        times = times.copy()
        times[changes.entries] = changes.times
        is_edge[changes.entries] &= changes.weights > 0
    times = times[is_edge]
    return trend.count_edges(history.indices[is_edge], times, history.n_columns, times.max())


def _count_dislikes(history: History, graph: BipartiteEdges) -> np.ndarray:
    """Return the number of dislikes of each row of `history`, whose edges are `graph`."""
    return np.diff(history.indptr) - graph.sides[ROWS].degrees


def _get_fixed_term_weights(parameters: TrainingParameters, has_times: bool) -> dict[int, float]:
    """Return the weights that must not be tuned, keyed by score term."""
    weights = {POPULARITY: parameters.popularity_weight, PATHS: parameters.path_weight}
    if parameters.path_weight == 0:
        weights |= dict.fromkeys(TABLE_TERMS, 0)
    if has_times:  # The sum of the two terms is the forecast of the popularity.
        weights[TREND] = parameters.popularity_weight
    n_dimensions = count_popularity_dimensions(parameters.n_components, has_times)
    weights |= dict.fromkeys([POPULARITY, TREND][n_dimensions:], 0)
    return {term: float(weight) for term, weight in weights.items() if weight != "auto"}


def _run_epoch(
    objective: Objective, parameters: TrainingParameters, learning_rate: float, *, train_walks: bool
) -> float:
    """Train the rows, then the columns, and return γ·O1 + α·O2 + β·O3.

    Each side divides `learning_rate` between its walk term and O1 in the ratio of their weights.
    A walk term that is not trained counts as 1, its relative loss at zero vectors.
    """
    loss, walk_fractions = 0.0, parameters.walk_fractions * train_walks
    for side, walk_weight in (ROWS, parameters.alpha), (COLUMNS, parameters.beta):
        walk_loss, walk_fraction = 1.0, walk_fractions[side]
        if walk_fraction:
            walk_loss = objective.run_walk_epoch(side, learning_rate * walk_fraction)
        loss += walk_weight * walk_loss
        if parameters.gamma:
            link_loss = objective.run_link_epoch(side, learning_rate * (1 - walk_fraction))
            loss += parameters.gamma * link_loss / 2  # O1 is the mean over the two sides.
    return loss


def _finalize_model(
    objective: Objective,
    data: TrainingData,
    tuned: TunedValues,
    weight_scale: WeightScale,
    n_components: int,
    projections: np.ndarray | None,
) -> FittedState:
    """Fold in all nodes, and return the fitted state. `projections` are those of a warm start.

    This consumes `objective.link_terms`, to lower the peak memory usage.
    """
    backend, graph, tables = objective.backend, objective.graph, objective.tables
    history = weight_scale.set_confidences(data.history, backend.host)
    trend = None if tuned.trend is None else _count_recent_edges(tuned.trend, history)
    popularity = objective.compute_popularity(_count_dislikes(history, graph))
    column_terms = compute_column_terms(popularity, trend)
    column_degrees = graph.sides[COLUMNS].degrees

    mean_terms = np.average(column_terms, axis=0, weights=column_degrees > 0).astype(np.float32)
    shrunk_terms = mean_terms + PREDICTED_TERM_SCALES * (column_terms - mean_terms)
    tables[COLUMNS], column_regression = _fold_in_side(objective, data, COLUMNS, shrunk_terms)
    if column_regression is not None:
        predictions = column_regression.predictions
        column_terms = impute_column_terms(column_terms, column_degrees, predictions)
    # The record keeps the trained row table, which the columns were folded in against.
    no_row_terms = np.empty((history.shape[0], 0), dtype=np.float32)
    row_factors, row_regression = _fold_in_side(objective, data, ROWS, no_row_terms)

    if projections is None:
        projections = _compute_projections(objective, column_terms, n_components, trend is not None)
    repeats = tuned.repeats
    if repeats is not None and trend is not None:
        repeats = repeats._replace(latest_time=trend.latest_time)
    ranker = LinearRanker(tuned.term_weights, column_terms, (), repeats)
    used_tables, mean_degree = ranker.find_used_tables(), compute_mean_degree(column_degrees)
    transitions = build_tables(backend, graph, used_tables, mean_degree)
    model = BiNEModel(
        history=history,
        has_shared_nodes=data.has_shared_nodes,
        weight_scale=weight_scale,
        link_loss=objective.link_loss,
        walk_loss=objective.walk_loss and objective.walk_loss.to_host(backend),
        tables=tuple(map(backend.to_host, tables)),
        attribute_regressions=(row_regression, column_regression),
        low_degree_boost=LOW_DEGREE_BOOST,
        trend=trend,
        ranker=ranker._replace(tables=map_arrays(backend.to_host, transitions)),
        projections=projections,
        column_staleness=np.zeros(history.n_columns, dtype=np.float32),
    )
    device_model = model._replace(tables=tuple(tables))
    row_embedding = project_rows(backend, device_model, row_factors, history, graph.sides[ROWS])
    del row_factors
    column_embedding = project_columns(
        backend, model, tables[COLUMNS], column_degrees, column_terms
    )
    return FittedState(model, row_embedding, column_embedding)


def _fold_in_side(
    objective: Objective, data: TrainingData, side: int, node_terms: np.ndarray
) -> tuple[Array, AttributeRegression | None]:
    """Return the latent factors of all nodes of `side`, and the regression from their attributes.

    The regression also predicts `node_terms`, of shape (n_nodes, n_terms).
    """
    backend, edges = objective.backend, objective.edges[side]
    table = objective.fold_in(edges, side, objective.link_terms.pop(side))
    if data.attributes[side] is None:
        return table, None
    degrees, seed = edges.degrees, int(objective.rng.integers(2**32))
    targets = np.hstack([backend.to_host(backend.unpack_rows(table[:-1])), node_terms])
    regression = AttributeRegression.fit(
        backend.host, data.attributes[side], targets, degrees, seed
    )
    add_predicted_factors(backend, table, degrees, regression.predictions)
    return table, regression


def _compute_projections(
    objective: Objective, column_terms: np.ndarray, n_components: int, has_times: bool
) -> np.ndarray:
    """Return the output projections, of shape (2, n_features, n_components).

    They keep the leading principal components. In a popularity dimension, the product of a row's
    and a column's values is the row's weight times the column's centered term.
    """
    _, components = objective.compute_principal_components()
    n_dimensions = len(components)
    projections = np.zeros((2, n_dimensions + N_POPULARITY_FEATURES, n_components), np.float32)
    projections[:, :n_dimensions] = components[:, :n_components]
    for index in range(count_popularity_dimensions(n_components, has_times)):
        values, projection = column_terms[:, index], projections[..., -1 - index]
        scale = (values.std() + 0.1) / MAX_POPULARITY_STD
        projection[:] = 0
        projection[ROWS, n_dimensions + 2 * index] = scale
        projection[COLUMNS, n_dimensions] = -values.mean() / scale
        projection[COLUMNS, n_dimensions + 1 + index] = 1 / scale
    return projections
