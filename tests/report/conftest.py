"""A fitted model that the tests of reports share."""

import networkx as nx
import pandas as pd
import pytest

from skembed import ComE

CLIQUE_SIZES = [5, 7, 9, 12, 100]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture(scope="package")
def cliques():
    """A ring of cliques, the ComE fitted to it, and a table. The ids are "CLIQUE_SIZE-INDEX"."""
    network = nx.Graph()
    for size in CLIQUE_SIZES:
        network.update(nx.complete_graph([f"{size}-{index}" for index in range(size)]))
    nx.add_cycle(network, [f"{size}-0" for size in CLIQUE_SIZES])
    model = ComE(8, n_communities=len(CLIQUE_SIZES), random_state=0).fit(network)
    table = pd.DataFrame({"fraud": [node in ("7-1", "7-2") for node in network]}, list(network))
    return network, model, table.iloc[::-1]
