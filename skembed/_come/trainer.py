"""ComE's training algorithm: initialization, alternating EM and SGD, and the final fold-in."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin, clone

from skembed._attributes import fusion
from skembed._attributes.discriminant import AttributeDiscriminant
from skembed._attributes.encoding import AttributeEncoder, Features, apply_attribute_transformer
from skembed._backend import Backend
from skembed._backend.kernels import PANEL_WIDTH
from skembed._backend.primitives import Array, map_arrays, round_up_dimensions
from skembed._come.attribute_clustering import reconsider_detection
from skembed._come.clustering import AttributeEvidence, Clustering
from skembed._come.community_statistics import summarize_levels
from skembed._come.mixture import check_covariance_memory
from skembed._come.model import ComEModel
from skembed._come.objective import Objective
from skembed._come.parameters import ComEParameters, DirectionHooks, FittedComE, WarmStart
from skembed._community.detection import Detection, detect_communities
from skembed._community.graph import CommunityGraph, make_community_graph
from skembed._community.hierarchy import get_default_index
from skembed._community.resolution_path import Partition
from skembed._community.tracking import PreviousPartition, describe_changes
from skembed._embedding.readout import (
    DEGREE_WEIGHT,
    Batch,
    Readout,
    compute_log_threshold,
    log_scale_weights,
)
from skembed._embedding.spectral import compute_diffusion_table, embed_adjacency
from skembed._embedding.tables import rescale_rows
from skembed._graph.attributes import Attributes
from skembed._graph.csr import as_csr_arrays
from skembed._utils.folds import compute_typical_degree

# With fewer components, the embedding has no log-degree coordinate.
MIN_COMPONENTS_FOR_DEGREE = 32
# Below this `Detection.reliability`, attributes that are unrelated to the edges replace them.
MIN_EDGE_RELIABILITY = 0.5
# The leading eigenvectors that determine Leiden's edge weights.
N_EDGE_WEIGHT_DIMENSIONS = 64


class _FittedAttributes(NamedTuple):
    """The node attributes of a fit.

    `informs_communities` is False if they are only in the embedding. `is_reused` tells whether the
    encoder and the readout's projections come from the previous fit.
    """

    weight: float
    transformer: TransformerMixin | None
    encoder: AttributeEncoder
    features: Features
    informs_communities: bool
    is_reused: bool


class ComETrainer:
    """The mutable state of one fit. Its tables and labels stay on the device until the end.

    Parameters
    ----------
    parameters : ComEParameters
    matrix : csr_array of shape (n_nodes, n_nodes)
        A canonical symmetric adjacency matrix with at least one edge. It is not modified.
    attributes : table with n_nodes rows, or None
    warm_start : WarmStart or None
    backend : Backend
    rng : Generator
    direction : DirectionHooks or None
        Given if `matrix` is A + Aᵀ for a directed graph A.
    """

    _readout: Readout

    def __init__(
        self,
        parameters: ComEParameters,
        matrix: sparse.csr_array,
        attributes: Attributes,
        warm_start: WarmStart | None,
        backend: Backend,
        rng: np.random.Generator,
        direction: DirectionHooks | None = None,
    ) -> None:
        self._parameters = parameters
        self._matrix = matrix
        self._attribute_table = attributes
        self._warm_start = warm_start
        self._backend = backend
        self._rng = rng
        self._direction = direction
        self._n_dimensions = round_up_dimensions(parameters.n_components)
        self._attributes: _FittedAttributes | None = None
        check_covariance_memory(
            parameters.covariance_type, parameters.n_communities or 1, self._n_dimensions
        )

        self._previous_partition = None
        if warm_start is None:
            self._log_threshold = compute_log_threshold(matrix)
        else:
            model = warm_start.previous.model
            self._log_threshold = model.readout.log_threshold
            labels = warm_start.previous.hierarchy[model.default_index]
            sizes = np.bincount(labels + 1, minlength=model.n_communities + 1)[1:]
            self._previous_partition = PreviousPartition(warm_start.align_rows(labels, -1), sizes)
        adjacency = _remove_self_loops(log_scale_weights(matrix, self._log_threshold))
        self._host_rows = as_csr_arrays(adjacency)
        self._objective = Objective(backend, adjacency, self._host_rows, self._n_dimensions, rng)
        self._batch = Batch(self._objective.device_rows)
        self._graph = make_community_graph(backend, adjacency, self._batch.rows)
        if direction is not None:
            out_fractions = backend.to_device(direction.out_fractions)
            self._graph = self._graph._replace(out_fractions=out_fractions)

    def train(self, begin_stage: Callable[[str], None]) -> FittedComE:
        """Run the fit, once. `begin_stage` is called before each iteration and the fold-in."""
        objective, parameters = self._objective, self._parameters
        alpha, beta = parameters.alpha, parameters.beta
        schedule = parameters.make_learning_rate_schedule(self._warm_start is not None)

        # 1. Initialize the vectors from the spectrum, and the communities with Leiden.
        self._initialize_vectors()
        clustering, fused_vectors = self._initialize_communities()
        objective.prepare_steps(parameters.window, parameters.n_walks, parameters.negative_weight)

        loss_curve = []
        for learning_rate in schedule:
            begin_stage("EM and SGD")
            # 2. With the vectors fixed, fit the Gaussian mixture by EM.
            vectors = objective.node_table[:-1] if fused_vectors is None else fused_vectors
            clustering.run_em_step(vectors)
            targets = clustering.compute_targets(vectors)
            # 3. With the mixture fixed, descend on (O1 + α O2) / (1 + α) + β O3 + prior.
            o1 = objective.run_o1_epoch(learning_rate / (1 + alpha))
            o2 = objective.run_o2_epoch(learning_rate * alpha / (1 + alpha))
            prior, o3 = objective.apply_o3_step(targets, learning_rate, beta)
            loss_curve.append(float((o1 + alpha * o2) / (1 + alpha) + beta * o3 + prior))
        del vectors, fused_vectors

        # 4. Fold in every node, exactly as `transform` and `predict` do.
        begin_stage("fold-in")
        return self._finalize(clustering, loss_curve)

    def _initialize_vectors(self) -> None:
        """Initialize φ and the readout, whose table is still φ itself."""
        objective, parameters = self._objective, self._parameters
        if self._warm_start is None:
            self._eigenvalues = objective.initialize_from_spectrum(
                self._graph.find_host_components()
            )
            degrees = np.diff(self._matrix.indptr)
            # A directed embedding has the degree among its role features.
            has_degree_coordinate = (
                parameters.n_components >= MIN_COMPONENTS_FOR_DEGREE and self._direction is None
            )
            self._readout = Readout(
                objective.node_table,
                self._log_threshold,
                degree_weight=DEGREE_WEIGHT if has_degree_coordinate else 0.0,
                mean_log_degree=float(np.log1p(degrees[degrees > 0]).mean()),
            )
        else:
            model = self._warm_start.previous.model
            self._eigenvalues = model.eigenvalues
            objective.initialize_from_tables(
                model.node_table,
                model.context_table,
                self._warm_start.previous_indices,
                model.eigenvalues,
            )
            self._readout = model.readout._replace(table=objective.node_table, attribute_table=None)
            if model.attribute_encoder is None:
                # O3 requires Gaussians in the space of φ, but a format-1 model has a projection.
                self._readout = self._readout._replace(mixture_projection=None)

    def _initialize_communities(self) -> tuple[Clustering, Array]:
        """Detect the communities. Also return the mixture's fused input, or None if that is φ."""
        backend, parameters, graph = self._backend, self._parameters, self._graph
        detection = self._initialize_attributes()
        evidence = vectors = None
        if self._attributes is not None and self._attributes.informs_communities:
            # With "auto", the edges and the attributes count by their likelihoods alone.
            weight = 0.5 if parameters.attribute_weight is None else self._attributes.weight
            attribute_vectors = self._batch.attributes
            discriminant = AttributeDiscriminant(backend, attribute_vectors)
            evidence = AttributeEvidence(attribute_vectors, discriminant, weight)
            vectors = self._readout.compute_mixture_inputs(backend, self._batch)
            if detection is None:
                detection = self._detect_communities(vectors)
            detection = reconsider_detection(
                graph,
                detection,
                vectors,
                evidence._replace(weight=self._attributes.weight),
                parameters.n_communities,
                self._get_previous_labels(),
                self._rng,
            )
        elif detection is None:
            detection = self._detect_communities()
        clustering = Clustering(
            graph,
            self._batch.rows,
            detection,
            evidence,
            parameters.covariance_type,
            parameters.n_communities is not None,
            self._rng,
        )
        return clustering, vectors

    def _detect_communities(self, fused_vectors: Array = None) -> Detection:
        """Run Leiden on edges weighted by the similarity of φ, plus that of `fused_vectors`."""
        backend, rng, node_table = self._backend, self._rng, self._objective.node_table
        table = compute_diffusion_table(
            backend, self._batch.rows, node_table, self._eigenvalues, N_EDGE_WEIGHT_DIMENSIONS
        )
        if fused_vectors is not None:
            fused_table = backend.allocate_table(*fused_vectors.shape)
            backend.pack_rows(fused_vectors, fused_table[:-1])
            table = backend.xp.hstack([table, fused_table])
            rescale_rows(backend, table, 1.0)

        def embed_training_fold(fold: CommunityGraph) -> Array:
            rows = backend.to_device(as_csr_arrays(fold.adjacency))
            table, eigenvalues = embed_adjacency(
                backend, fold.adjacency, rows, fold.find_host_components(), PANEL_WIDTH, 1, rng
            )
            return compute_diffusion_table(backend, rows, table, eigenvalues, PANEL_WIDTH)

        return detect_communities(
            self._graph,
            table,
            embed_training_fold,
            self._parameters.n_communities,
            self._get_previous_labels(),
            rng,
        )

    def _get_previous_labels(self) -> Partition | None:
        if self._previous_partition is None:
            return None
        labels, sizes = self._previous_partition
        return Partition(self._backend.to_device(labels.astype(np.int32)), len(sizes))

    def _initialize_attributes(self) -> Detection | None:
        """Encode the attributes, and add them to the batch and the readout.

        With "auto", attributes that are unrelated to the edges are kept out of the communities,
        unless the edges have none. Returns the detection on the edges, if that test required it.
        """
        backend, weight = self._backend, self._parameters.attribute_weight
        if self._reuse_attribute_encoder():
            return None
        if self._attribute_table is None or weight == 0:
            self._readout = fusion.remove_attributes(self._readout)
            return None

        table, transformer = self._attribute_table, None
        if self._parameters.attribute_transformer is not None:
            transformer = clone(self._parameters.attribute_transformer)
            table = transformer.fit_transform(table)
        # Draw from a copy, so that unrelated attributes leave the communities bitwise unchanged.
        seed = int(copy.deepcopy(self._rng).integers(2**31))
        encoder, features, has_correlations = AttributeEncoder.fit(table, self._n_dimensions, seed)
        vectors = encoder.project_features(backend.host, features)
        self._readout = fusion.remove_attributes(self._readout)
        if not vectors.any():
            return None

        correlations, are_related = fusion.compute_edge_correlations(
            Batch(self._host_rows, vectors)
        )
        detection, informs_communities = None, True
        if weight is None and not are_related:
            detection = self._detect_communities()
            are_edges_weak = has_correlations and detection.reliability < MIN_EDGE_RELIABILITY
            informs_communities = are_edges_weak or not detection.has_communities
            weight = 1.0 if informs_communities else 0.5
        elif weight is None:
            weight = 0.5
        attributes = _FittedAttributes(
            weight, transformer, encoder, features, informs_communities, False
        )
        self._use_attributes(attributes, vectors)
        if informs_communities:
            self._readout = fusion.fit_mixture_projection(
                backend, self._readout, self._batch, weight, correlations
            )
        return detection

    def _reuse_attribute_encoder(self) -> bool:
        """In a warm start, keep the previous encoder if it fits the attributes and the weight."""
        if self._warm_start is None:
            return False
        previous = self._warm_start.previous
        encoder, transformer = previous.model.attribute_encoder, previous.attribute_transformer
        if encoder is None or self._parameters.attribute_weight not in (
            None,
            previous.attribute_weight,
        ):
            return False
        table = apply_attribute_transformer(self._attribute_table, transformer)
        if table is None or table.shape[1] > encoder.n_input_columns:
            return False
        features = encoder.extract_features(table)
        vectors = encoder.project_features(self._backend.host, features)
        informs_communities = self._readout.mixture_projection is not None and bool(vectors.any())
        attributes = _FittedAttributes(
            previous.attribute_weight, transformer, encoder, features, informs_communities, True
        )
        self._use_attributes(attributes, vectors)
        return True

    def _use_attributes(self, attributes: _FittedAttributes, vectors: np.ndarray) -> None:
        """Add the host attribute `vectors`, of shape (n_nodes, n_dimensions), to the fit."""
        self._attributes = attributes
        self._batch = self._batch._replace(attributes=self._backend.to_device(vectors))
        self._readout = self._readout._replace(
            attribute_table=fusion.propagate_attributes(self._backend, self._batch), output_norm=1.0
        )
        if attributes.informs_communities:
            self._readout = self._readout._replace(table=self._objective.compute_readout_table())

    def _finalize(self, clustering: Clustering, loss_curve: list[float]) -> FittedComE:
        """Build the model record, and compute the embedding and the labels of the fitted nodes."""
        backend, matrix, attributes = self._backend, self._matrix, self._attributes
        node_table, context_table = self._objective.export_tables()
        readout = self._readout._replace(table=self._objective.compute_readout_table())
        batch = self._batch
        if len(batch.rows.indices) < matrix.nnz:
            # Training excluded the self-loops, but `transform` includes them.
            batch = backend.to_device(readout.make_batch(matrix, batch.attributes))
        readout = self._fit_embedding_projection(readout, batch)

        previous = self._previous_partition
        levels, hierarchy = clustering.finalize(
            readout.compute_mixture_inputs(backend, batch), batch.rows, previous
        )
        if self._direction is not None:
            has_attributes = attributes is not None and attributes.informs_communities
            levels, hierarchy = self._direction.reconsider_levels(
                levels, hierarchy, previous, has_attributes
            )
        embedding = readout.compute_embedding(backend, batch, self._parameters.n_components)
        index = get_default_index(levels)
        labels, n_communities = hierarchy[index], levels[index].n_communities
        features = None if attributes is None else attributes.features
        summaries, community_links = summarize_levels(
            self._graph, matrix, features, levels, hierarchy
        )
        components = self._graph.components
        volumes = self._graph.sum_by_label(
            backend.to_device(labels), n_communities, self._graph.degrees
        )
        model = ComEModel(
            readout=readout._replace(
                table=backend.to_host(readout.table),
                attribute_table=map_arrays(backend.to_host, readout.attribute_table),
            ),
            levels=levels,
            level_summaries=summaries,
            node_table=node_table,
            context_table=context_table,
            eigenvalues=self._eigenvalues,
            covariance_type=self._parameters.covariance_type,
            volumes=volumes / max(volumes.sum(), np.finfo(float).tiny),
            nodes_per_edge=float(
                components.sizes.sum()
                / self._graph.merge_components().components.effective_edge_counts[0]
            ),
            typical_degree=compute_typical_degree(np.diff(matrix.indptr)),
            neighbor_indptr=matrix.indptr.astype(np.int64),
            neighbor_indices=matrix.indices.astype(np.int32),
            attribute_encoder=None if attributes is None else attributes.encoder,
            changes=None if previous is None else describe_changes(previous, labels, n_communities),
        )
        return FittedComE(
            model=model,
            embedding=embedding,
            hierarchy=hierarchy,
            community_links=community_links,
            window=self._objective.window,
            attribute_weight=0.0 if attributes is None else attributes.weight,
            attribute_transformer=None if attributes is None else attributes.transformer,
            loss_curve=loss_curve,
        )

    def _fit_embedding_projection(self, readout: Readout, batch: Batch) -> Readout:
        """Fit the readout's projection. A warm start keeps it, or aligns it with the old one."""
        attributes, warm_start, reference = self._attributes, self._warm_start, None
        if warm_start is not None:
            had_attributes = warm_start.previous.model.attribute_encoder is not None
            if attributes.is_reused if attributes is not None else not had_attributes:
                return readout
            reference = warm_start.align_rows(warm_start.previous.embedding, 0)
        weight = 0.0 if attributes is None else attributes.weight
        return fusion.fit_embedding_projection(
            self._backend, readout, batch, weight, self._parameters.n_components, reference
        )


def _remove_self_loops(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return the square `matrix` without self-loops, except where one is a node's only edge."""
    loop_weights = matrix.diagonal() * (np.diff(matrix.indptr) > 1)
    if not loop_weights.any():
        return matrix
    return sparse.csr_array(matrix - sparse.diags_array(loop_weights))
