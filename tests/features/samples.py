"""Graphs and estimators that the feature tests share."""

from typing import ClassVar

from skembed import BiNE, ComE, Graph, datasets

ADJACENCY, LABELS = datasets.make_communities(120, 3, mean_degree=12, inside=0.9, random_state=0)
BIADJACENCY, _, _ = datasets.make_bipartite_communities(90, 60, 3, mean_degree=8, random_state=0)
NODE_IDS = [f"n{index}" for index in range(120)]
GRAPH = Graph(ADJACENCY, NODE_IDS)
# The same id denotes different nodes on the two sides: "n1" is row 1 and column 58.
BIPARTITE_GRAPH = Graph(BIADJACENCY, NODE_IDS[:90], NODE_IDS[:60][::-1])
QUERY_INDICES = [7, 3, 7, 119]
QUERY_IDS = [NODE_IDS[index] for index in QUERY_INDICES]


class RecordingComE(ComE):
    """A ComE that records the `beta` of each fit, which makes cache misses observable."""

    fitted_betas: ClassVar[list[float]] = []

    def fit(self, X, y=None):
        RecordingComE.fitted_betas.append(self.beta)
        return super().fit(X)


def make_come(estimator_class=ComE, **params):
    return estimator_class(8, n_communities=3, max_iter=1, random_state=0).set_params(**params)


def make_recording_come(**params):
    return make_come(RecordingComE, **params)


def make_bine():
    return BiNE(8, max_iter=3, random_state=0)
