"""The terms O2 and O3: skip-gram losses on random walks that stay on one side."""

from typing import NamedTuple, Self

import numpy as np

from skembed._backend.primitives import Array, Backend, map_arrays
from skembed._bine.edges import Edges
from skembed._bine.history import check_csr_structure, pad_indptr
from skembed._bine.minhash import compute_minhash_signatures
from skembed._embedding.alias import AliasTable
from skembed._embedding.sampling import NegativeSampler, WalkSampler
from skembed._embedding.sgd import Term
from skembed._embedding.terms import MAX_WINDOW, NO_KEYS, make_term
from skembed._utils.records import check_array, check_field

WALK_POSITIVE_SCALE = 3.0  # The total weight of the contexts on one walk.
WALK_NEGATIVE_RATIO = 4.0  # The weight of the negative samples, relative to the contexts.
WALK_PENALTY = 0.2


class WalkParameters(NamedTuple):
    """The estimator's parameters that define O2 and O3."""

    centrality: str
    min_walks: int
    max_walks: int
    stop_probability: float
    window: int
    negative_sampling: str


class WalkLoss(NamedTuple):
    """The training graph and the context vectors, which define O2 and O3 for any node.

    Every tuple and every leading axis of length 2 is indexed by side.
    """

    transitions: tuple[AliasTable, ...]  # From each node to the opposite side.
    context_tables: tuple[np.ndarray, ...]  # The paper's θ and ϑ.
    signatures: tuple[np.ndarray, ...]  # MinHash values. Empty arrays disable LSH.
    signature_seed: int
    window: int
    stop_probability: float
    fold_in_learning_rates: np.ndarray  # (2, n_epochs)

    def make_term(
        self,
        side: int,
        first_hop: AliasTable,
        signatures: np.ndarray,
        walk_counts: np.ndarray,
        pools: np.ndarray,
        row_keys: Array = NO_KEYS,
    ) -> Term:
        """Return the walk term of the nodes of `side` whose edges are the rows of `first_hop`."""
        walks = WalkSampler(
            first_hop,
            self.transitions[1 - side],
            self.transitions[side],
            walks_per_batch=1,
            window=self.window,
            stride=2,
            stop_probability=float(self.stop_probability),
        )
        return make_term(
            walks,
            NegativeSampler(pools, signatures, self.signatures[side]),
            walk_counts,
            positive_scale=WALK_POSITIVE_SCALE,
            negative_scale=WALK_POSITIVE_SCALE * WALK_NEGATIVE_RATIO,
            penalty=WALK_PENALTY,
            logit_bias=-np.log(WALK_NEGATIVE_RATIO),
            row_keys=row_keys,
        )

    def make_fold_in_term(
        self, backend: Backend, side: int, edges: Edges, link_term: Term, pools: np.ndarray
    ) -> Term:
        """Return the walk term of the nodes of `edges`, whose O1 is `link_term`.

        Each node starts one walk per epoch, because a new node has no centrality.
        """
        signatures = NO_KEYS
        if len(self.signatures[side]):
            signatures = compute_minhash_signatures(backend, edges.graph, self.signature_seed)
        walk_counts = np.minimum(edges.degrees, 1)
        first_hop = link_term.walks.first_hop
        return self.make_term(side, first_hop, signatures, walk_counts, pools, link_term.row_keys)

    def to_host(self, backend: Backend) -> Self:
        """Return the record with its arrays on the host."""
        arrays = self.transitions, self.context_tables, self.signatures
        transitions, context_tables, signatures = map_arrays(backend.to_host, arrays)
        return self._replace(
            transitions=transitions, context_tables=context_tables, signatures=signatures
        )

    def add_nodes(self, shape: tuple[int, int]) -> Self:
        """Return the loss on a graph of `shape`, whose additional nodes have no edges."""
        sides = [
            (
                transitions._replace(indptr=pad_indptr(transitions.indptr, n_nodes)),
                pad_rows(contexts, n_nodes + 1),
                pad_rows(signatures, n_nodes) if len(signatures) else signatures,
            )
            for transitions, contexts, signatures, n_nodes in zip(
                self.transitions, self.context_tables, self.signatures, shape, strict=True
            )
        ]
        transitions, context_tables, signatures = zip(*sides, strict=True)
        return self._replace(
            transitions=transitions, context_tables=context_tables, signatures=signatures
        )

    def check_fields(self, shape: tuple[int, int], n_dimensions: int, n_epochs: int) -> None:
        """Raise a ValueError if a field has an invalid dtype, shape or index."""
        for name in "transitions", "context_tables", "signatures":
            check_field(name, len(getattr(self, name)) == 2)
        for side in range(2):
            table, n_nodes, n_targets = self.transitions[side], shape[side], shape[1 - side]
            n_entries = check_csr_structure("transitions", *table[:2], n_nodes, n_targets)
            n_weights = n_entries if table.alias.size else 0
            check_array("alias", table.alias, np.int32, n_weights, value_range=(0, n_targets))
            check_array(
                "acceptance_probability", table.acceptance_probability, np.float32, n_weights
            )
            contexts, signatures = self.context_tables[side], self.signatures[side]
            check_array("context_tables", contexts, np.uint32, n_nodes + 1, n_dimensions // 2)
            check_array("signatures", signatures, np.uint64, n_nodes if signatures.size else 0)
        check_field("signature_seed", 0 <= self.signature_seed < 2**64)
        check_field("window", self.window in range(1, MAX_WINDOW + 1))
        check_array("fold_in_learning_rates", self.fold_in_learning_rates, np.float64, 2, n_epochs)


def pad_rows(array: np.ndarray, n_rows: int) -> np.ndarray:
    """Return a copy of `array` with rows of zeros appended, so that it has `n_rows` rows."""
    padded = np.zeros((n_rows, *array.shape[1:]), dtype=array.dtype)
    padded[: len(array)] = array
    return padded
