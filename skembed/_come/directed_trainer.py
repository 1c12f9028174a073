"""ComE on a directed graph: a fit of the symmetrized graph, extended by the flow and the roles."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from skembed._backend import Backend
from skembed._come.community_statistics import sum_blocks
from skembed._come.direction import (
    DirectionModel,
    compute_features,
    fit_projection,
    project_features,
    split_columns,
)
from skembed._come.parameters import ComEParameters, DirectionHooks, FittedComE, WarmStart
from skembed._come.trainer import ComETrainer
from skembed._community.flow_blocks import MAX_FLOW_GROUPS, FlowBlocks, find_flow_groups
from skembed._community.hierarchy import Level, get_default_index
from skembed._community.tracking import PreviousPartition, match_labels
from skembed._embedding.directed_rows import DirectedEdges, make_directed_rows
from skembed._embedding.flow import FlowModel
from skembed._embedding.readout import compute_log_threshold
from skembed._embedding.roles import RoleModel
from skembed._graph.attributes import Attributes

BYTES_PER_DIRECTED_EDGE = 70.0  # The peak memory of the transpose and of the symmetrized graph.
MAX_SAMPLE_SIZE = 4096  # For the projection and for the imputation.
IMPUTATION_PENALTY = 1.0


class DirectedComETrainer:
    """The mutable state of one fit of a directed graph.

    The parameters are those of `ComETrainer`, except that `matrix` need not be symmetric.
    """

    def __init__(
        self,
        parameters: ComEParameters,
        matrix: sparse.csr_array,
        attributes: Attributes,
        warm_start: WarmStart | None,
        backend: Backend,
        rng: np.random.Generator,
    ) -> None:
        self._parameters = parameters
        self._attribute_table = attributes
        self._warm_start = warm_start
        self._backend = backend
        self._rng = rng
        self._previous = None if warm_start is None else warm_start.previous.model.direction
        self._log_threshold = (
            compute_log_threshold(matrix)
            if self._previous is None
            else self._previous.log_threshold
        )
        self._edges = DirectedEdges.from_matrices(matrix, sparse.csr_array(matrix.T))
        self._rows = make_directed_rows(backend, self._edges, self._log_threshold)
        self._flow_blocks: FlowBlocks | None = None

    def train(self, begin_stage: Callable[[str], None]) -> FittedComE:
        """Run the fit, once. `begin_stage` is as in `ComETrainer.train`."""
        backend, rows, previous = self._backend, self._rows, self._previous
        n_components = self._parameters.n_components

        # 1. Decompose the net flow, and compute the statistics of the roles.
        flow = self._fit_flow()
        is_weighted = self._log_threshold is not None
        roles = RoleModel.fit(backend, rows, is_weighted, previous and previous.roles)

        # 2. Fit the symmetrized graph, with the null model of directed modularity.
        fitted = self._make_proximity_trainer().train(begin_stage)

        # 3. Append the flow and role features, exactly as `transform` does.
        features = compute_features(backend, rows, flow, roles, self._log_threshold)
        if previous is None:
            sample = features[_sample_nodes(rows.neighbor_counts)]
            reciprocity = 2 - self._edges.symmetrized.nnz / self._edges.outgoing.nnz
            eigenvalue = fitted.model.eigenvalues[-1]
            projection = fit_projection(sample, n_components, eigenvalue, reciprocity)
        else:
            projection = previous.projection
        columns = project_features(backend, features, projection)
        direction = DirectionModel(
            self._log_threshold,
            flow,
            roles,
            projection,
            self._fit_imputation(flow, roles, columns),
            self._flow_blocks,
        )
        embedding = _append_columns(backend, fitted.embedding, columns)
        model = fitted.model._replace(direction=direction)
        labels = fitted.hierarchy[model.default_index]
        links = sum_blocks(backend, self._edges.outgoing, labels, model.n_communities)
        return fitted._replace(model=model, embedding=embedding, community_links=links)

    def _fit_flow(self) -> FlowModel:
        """Return the flow model of the embedding, which a warm start aligns with the previous one.

        `_current_flow` is not aligned, so its leading vectors are those of the current graph.
        """
        backend, previous = self._backend, self._previous
        if self._warm_start is None or previous is None:
            self._current_flow = FlowModel.fit(backend, self._rows, self._rng)
            return self._current_flow
        table = backend.gather_rows(previous.flow.table, self._warm_start.previous_indices)
        self._current_flow = FlowModel.fit(backend, self._rows, self._rng, table)
        return self._current_flow.align_with(backend, table, previous.flow)

    def _make_proximity_trainer(self) -> ComETrainer:
        """Return the trainer of the proximity block of the embedding, and of the communities."""
        columns, warm_start = split_columns(self._parameters.n_components), self._warm_start
        if warm_start is not None:
            embedding = warm_start.previous.embedding[:, columns.proximity]
            previous = warm_start.previous._replace(embedding=embedding)
            warm_start = warm_start._replace(previous=previous)
        return ComETrainer(
            self._parameters._replace(n_components=columns.proximity.stop),
            self._edges.symmetrized,
            self._attribute_table,
            warm_start,
            self._backend,
            self._rng,
            DirectionHooks(self._rows.weight_fractions[0], self._reconsider_levels),
        )

    def _reconsider_levels(
        self,
        levels: tuple[Level, ...],
        hierarchy: np.ndarray,
        previous: PreviousPartition | None,
        has_attributes: bool,
    ) -> tuple[tuple[Level, ...], np.ndarray]:
        """Replace the hierarchy by `n_communities` flow groups, if they describe more."""
        backend, rows, n_groups = self._backend, self._rows, self._parameters.n_communities
        ignores_edges = has_attributes and self._parameters.attribute_weight == 1
        if n_groups is None or not 1 < n_groups <= MAX_FLOW_GROUPS or ignores_edges:
            return levels, hierarchy

        vectors = np.empty((rows.n_rows, n_groups + n_groups % 2), np.float32)
        self._current_flow.compute_features(backend, rows, vectors)
        index = get_default_index(levels)
        had_flow_groups = self._previous is not None and self._previous.flow_blocks is not None
        previous_labels = previous.labels if previous is not None and had_flow_groups else None
        references = find_flow_groups(
            backend,
            rows,
            vectors,
            hierarchy[index],
            previous_labels,
            n_groups,
            has_attributes,
            self._rng,
        )
        if references is None:
            return levels, hierarchy

        if previous is None:
            sizes = np.bincount(references + 1, minlength=n_groups + 1)[1:]
            order = np.argsort(-sizes, kind="stable")
        else:
            order = match_labels(previous, references, n_groups, is_fixed_count=True)
        references = np.append(np.argsort(order), -1)[references]
        blocks, labels = FlowBlocks.fit(backend, rows, references, n_groups)
        self._flow_blocks = blocks._replace(label_table=backend.to_host(blocks.label_table))

        # Queries use the blocks. Of the level's own parameters, they read only the weights.
        communities = levels[index].communities
        assert communities is not None
        communities = communities._replace(weights=blocks.sizes / blocks.sizes.sum())
        return (Level(np.zeros(n_groups, np.int32), None, communities),), labels[None]

    def _fit_imputation(
        self, flow: FlowModel, roles: RoleModel, columns: np.ndarray
    ) -> np.ndarray | None:
        """Return `DirectionModel.imputation`, by ridge regression of the nodes' `columns`."""
        outgoing, incoming, symmetrized = self._edges
        assert incoming is not None
        if symmetrized.nnz == outgoing.nnz and np.array_equal(outgoing.data, incoming.data):
            return None
        nodes = _sample_nodes(self._rows.degrees[0])
        edges = DirectedEdges.from_matrices(outgoing[nodes], None)
        rows = make_directed_rows(self._backend, edges, self._log_threshold)
        features = compute_features(self._backend, rows, flow, roles, self._log_threshold)
        features = features.astype(np.float64)
        gram = features.T @ features + IMPUTATION_PENALTY * np.eye(features.shape[1])
        return np.linalg.solve(gram, features.T @ columns[nodes]).astype(np.float32)


def _append_columns(backend: Backend, embedding: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the two side by side. `embedding` and the result are from `allocate_rows`."""
    n_rows, n_columns = embedding.shape
    out = backend.allocate_rows(n_rows, n_columns + columns.shape[1])
    backend.run_row_chunks(
        lambda rows: np.copyto(out[rows][:, :n_columns], embedding[rows]), *out.shape
    )
    out[:, n_columns:] = columns
    return out


def _sample_nodes(degrees: np.ndarray) -> np.ndarray:
    """Return up to MAX_SAMPLE_SIZE evenly spaced nodes whose `degrees` are positive."""
    nodes = np.flatnonzero(degrees)
    return nodes[:: 1 + len(nodes) // MAX_SAMPLE_SIZE]
