"""The data set and the report of `skembed demo`."""

import numpy as np

from skembed._come import ComE
from skembed._graph import Graph
from skembed._utils.extras import import_extra

INSTRUCTOR_NODE = 0
OFFICER_NODE = 33
N_UNCERTAIN_NODES = 3


def load_karate_club() -> tuple[Graph, np.ndarray]:
    """Return Zachary's karate club graph and a boolean mask of the instructor's faction."""
    network = import_extra("networkx", "cli").karate_club_graph()
    joined_instructor = np.array([club == "Mr. Hi" for _, club in network.nodes(data="club")])
    return Graph.from_networkx(network), joined_instructor


def format_demo_report(model: ComE, graph: Graph, joined_instructor: np.ndarray) -> str:
    """Compare the two communities of the fitted `model` with the mask `joined_instructor`."""
    labels = model.labels_
    n_nodes = len(labels)
    community_lines = [
        f"  community {label}: {_format_nodes(np.flatnonzero(labels == label))}"
        for label in range(model.n_communities_)
    ]

    misclassified = np.flatnonzero((labels == labels[INSTRUCTOR_NODE]) != joined_instructor)
    exceptions = f" (all except {_format_nodes(misclassified)})" if len(misclassified) else ""
    confidence = model.predict_proba(graph).max(axis=1)
    least_confident = ", ".join(
        f"{node} ({confidence[node]:.0%})" for node in np.argsort(confidence)[:N_UNCERTAIN_NODES]
    )

    lines = [
        f"Zachary's karate club had {n_nodes} members and {graph.n_edges} friendships. It split "
        "into two factions after a dispute",
        f"between its instructor (member {INSTRUCTOR_NODE}) and its chief officer "
        f"(member {OFFICER_NODE}).",
        "",
        f"From the friendship graph alone, ComE computed {model.n_components}-dimensional vectors "
        "and two communities:",
        "",
        *community_lines,
        "",
        f"The community matches the faction for {n_nodes - len(misclassified)} of the {n_nodes} "
        f"members{exceptions}.",
        f"Members with the lowest confidence: {least_confident}.",
        "",
    ]
    return "\n".join(lines)


def _format_nodes(node_indices: np.ndarray) -> str:
    return " ".join(map(str, node_indices))
