"""Synthetic purchase data with known categories, and event logs."""

import numpy as np
import pandas as pd
from scipy import sparse

from skembed import Graph

N_ROWS, N_COLUMNS = 1500, 600
START_TIME, DAY = 1.7e9, 86400


def make_purchases(n_categories=10, within_fraction=0.85, popularity_exponent=1.0, mean_degree=15):
    """Return a binary biadjacency matrix, the row categories and the column categories.

    A column's popularity decreases with its index, as a power law.
    """
    rng = np.random.default_rng(0)
    row_labels, column_labels = (
        np.arange(N_ROWS) % n_categories,
        np.arange(N_COLUMNS) % n_categories,
    )
    between_fraction = (1 - within_fraction) / (n_categories - 1)
    rates = np.where(row_labels[:, None] == column_labels, within_fraction, between_fraction)
    rates = rates * (np.arange(N_COLUMNS) + 10.0) ** -popularity_exponent
    probabilities = mean_degree * rates / rates.sum(axis=1, keepdims=True)
    matrix = sparse.csr_array(rng.random(rates.shape) < probabilities, dtype=float)
    return matrix, row_labels, column_labels


def make_events(n_users=400, n_items=100, n_steps=12):
    """Return a (user, item, timestamp) table in time order.

    Each user steps forward through a cycle of items, one item a day, from a random start.
    """
    rng = np.random.default_rng(0)
    steps = np.arange(n_steps)
    items = (rng.integers(n_items, size=(n_users, 1)) + steps) % n_items
    days = rng.uniform(0, 30, (n_users, 1)) + steps
    columns = {
        "user": np.repeat(np.arange(n_users), n_steps),
        "item": items.ravel(),
        "timestamp": START_TIME + DAY * days.ravel(),
    }
    return pd.DataFrame(columns).sort_values("timestamp", ignore_index=True)


def make_graph(table, **options):
    return Graph.from_edges(table, bipartite=True, **options)


def make_table(matrix):
    """Return the (user, item) table of a matrix's edges."""
    return pd.DataFrame(dict(zip(("user", "item"), matrix.nonzero(), strict=True)))
