"""The content of a BiNE report."""

from collections import defaultdict
from typing import Any

import numpy as np

from skembed._bine import BiNE, score_terms
from skembed._bine.model import get_latent_factors
from skembed._graph.graph import Graph
from skembed._graph.ids import IdIndex, as_ids
from skembed._graph.indices import get_node_ids
from skembed._graph.node_columns import NodeColumn
from skembed._report.coloring import PALETTE, color_by_column
from skembed._report.figures import (
    Figure,
    format_hover_field,
    format_label,
    make_map,
    make_map_label,
)
from skembed._report.holdout import TOP_K, rank_by_popularity, validate_model
from skembed._report.search import SearchIndex
from skembed._report.tables import Table, make_number_column, make_text_column
from skembed.plot._bipartite import select_local_hubs
from skembed.plot._layout import compute_landmark_layout
from skembed.plot._selection import sample_nodes, truncate_text

# Each query scores every column, so the number of queries decreases with the number of columns.
MAX_SCORED_PAIRS = 200_000_000
QUERY_RANGE = 200, 5000
N_NEIGHBORS = 5
N_SAMPLE_ROWS = 20
N_SAMPLE_RECOMMENDATIONS = 3
N_CURVE_POINTS = 200

TERM_DESCRIPTIONS = {
    score_terms.LATENT_FACTORS: ("Latent factors", "The dot product of the two learned vectors."),
    score_terms.POPULARITY: ("Popularity", "How many edges the item has."),
    score_terms.PATHS: ("Paths", "How often the item shares users with the user's items."),
    score_terms.NEIGHBOR_MEAN: ("Own items", "The similarity to the user's items."),
    score_terms.DISLIKE_MEAN: ("Dislikes", "The similarity to the items that the user disliked."),
    score_terms.TREND: ("Trend", "The item's recent popularity."),
    score_terms.RECENT_MEAN: ("Recent items", "The similarity to the user's recent items."),
    score_terms.RECENT_TRANSITIONS: ("Recent transitions", "How often it follows those items."),
    score_terms.LATEST_TRANSITIONS: ("Latest transitions", "How often it follows the last item."),
}


def build_bine_context(
    model: BiNE, graph: Graph | None, by_columns: list[NodeColumn]
) -> dict[str, Any]:
    """Return the variables of the template bine.html. `graph` has the fitted nodes, in order."""
    edges = model._model.history.select_edges()
    row_degrees = np.diff(edges.indptr)
    n_queries = int(np.clip(MAX_SCORED_PAIRS // model.n_features_in_, *QUERY_RANGE))
    active_rows = np.flatnonzero(row_degrees)
    has_graph = graph is not None
    if graph is None:
        graph = Graph(edges.as_matrix(edges.weights), bipartite=not model._model.has_shared_nodes)
    item_map, search_index = _make_item_map(model, n_queries, by_columns)
    sample_rows = active_rows[sample_nodes(len(active_rows), N_SAMPLE_ROWS)]
    return {
        "n_rows": len(row_degrees),
        "n_columns": model.n_features_in_,
        "n_edges": len(edges.indices),
        "has_graph": has_graph,
        "validation": validate_model(model, graph),
        "coverage": _measure_coverage(
            model, active_rows[sample_nodes(len(active_rows), n_queries)]
        ),
        "term_table": _make_term_table(model, row_degrees[active_rows]),
        "item_map": item_map,
        "search_index": search_index,
        "sample_table": _make_sample_table(model, sample_rows, row_degrees[sample_rows]),
    }


def _measure_coverage(model: BiNE, rows: np.ndarray) -> dict[str, Any]:
    """Return the fraction of the columns that are recommended to `rows`, and its distribution."""
    n_columns = model.n_features_in_
    column_index = IdIndex(get_node_ids(np.arange(n_columns), model.column_ids_))
    table = model.recommendations(rows=get_node_ids(rows, model.row_ids_), n=min(TOP_K, n_columns))
    known = model._model.history.take_rows(rows).get_edge_matrix()
    popular_columns = rank_by_popularity(model.column_degrees_, known)
    counts = {
        "BiNE": np.bincount(column_index.find_indices(as_ids(table["column"])), None, n_columns),
        "Popularity": np.bincount(popular_columns[popular_columns >= 0], None, n_columns),
        "Training edges": model.column_degrees_,
    }

    order = np.argsort(-model.column_degrees_, kind="stable")
    ranks = np.unique(np.geomspace(1, n_columns, N_CURVE_POINTS).round().astype(np.int64))
    traces = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": name,
            "x": ranks.tolist(),
            "y": (values[order].cumsum()[ranks - 1] / max(values.sum(), 1)).round(4).tolist(),
            "line": {"color": color},
        }
        for (name, values), color in zip(counts.items(), PALETTE, strict=False)
    ]
    layout = {
        "height": 340,
        "showlegend": True,
        "hovermode": "x unified",
        "xaxis": {"title": {"text": "Most popular items"}, "type": "log", "automargin": True},
        "yaxis": {
            "title": {"text": "Cumulative fraction"},
            "tickformat": ".0%",
            "automargin": True,
        },
    }
    return {
        "n_rows": len(rows),
        "fraction": np.count_nonzero(counts["BiNE"]) / n_columns,
        "popularity_fraction": np.count_nonzero(counts["Popularity"]) / n_columns,
        "figure": {"data": traces, "layout": layout},
    }


def _make_term_table(model: BiNE, row_degrees: np.ndarray) -> Table:
    """Return the weight of each used score term, at the lowest, median and a high degree."""
    degrees = np.unique(np.quantile(row_degrees, [0, 0.5, 0.95], method="nearest"))
    weights = model._model.ranker.get_term_weights(degrees)
    is_used = np.count_nonzero(weights, axis=0) > 0
    is_used[score_terms.DISLIKE_MEAN] &= (model._model.history.confidences <= 0).any()
    is_used[score_terms.TREND] &= model._model.has_times
    terms = np.flatnonzero(is_used).tolist()
    return [
        make_text_column("Term", (TERM_DESCRIPTIONS[term][0] for term in terms)),
        *(
            make_number_column(f"Degree {degree:,}", values[terms], format_spec=".2f")
            for degree, values in zip(degrees, weights, strict=True)
        ),
        make_text_column("Meaning", (TERM_DESCRIPTIONS[term][1] for term in terms)),
    ]


def _make_item_map(
    model: BiNE, n_items: int, by_columns: list[NodeColumn]
) -> tuple[Figure, SearchIndex]:
    """Return the map of the `n_items` columns of highest degree, and its search index."""
    items = np.argsort(-model.column_degrees_, kind="stable")[:n_items]
    ids, degrees = get_node_ids(items, model.column_ids_), model.column_degrees_[items]
    factors = get_latent_factors(model.column_embedding_[items], model._model.has_times)
    positions = compute_landmark_layout(factors[:0], factors, degrees)

    neighbors = defaultdict(list)
    table = model.similar_columns(ids, min(N_NEIGHBORS, model.n_features_in_))
    for item_id, neighbor_id in zip(table["id"], table["similar"], strict=True):
        neighbors[item_id].append(truncate_text(str(neighbor_id)))
    neighbor_lists = [neighbors[item_id] for item_id in ids.tolist()]

    columns = [column._replace(values=column.values[items]) for column in by_columns]
    hover_fields = [
        ("Edges", [f"{degree:,}" for degree in degrees]),
        *map(format_hover_field, columns),
        (
            "Nearest",
            ["".join(f"<br>  {format_label(text)}" for text in texts) for texts in neighbor_lists],
        ),
    ]
    columns.append(NodeColumn("edges", degrees.astype(np.float64), None))
    labels = [
        make_map_label(positions[hub], str(ids[hub]), yshift=5)
        for hub in select_local_hubs(positions, degrees)
    ]
    colorings = list(map(color_by_column, columns))
    figure = make_map(positions, degrees, ids, hover_fields, colorings, annotations=labels)
    del figure["layout"]["yaxis"]["scaleanchor"]  # Without disks, the map can fill the width.

    descriptions = [
        "a fitted item",
        *(f"nearest to {', '.join(texts)}" for texts in neighbor_lists),
    ]
    description_indices = np.zeros(model.n_features_in_, np.int64)
    description_indices[items] = 1 + np.arange(len(items))
    all_ids = get_node_ids(np.arange(model.n_features_in_), model.column_ids_)
    return figure, SearchIndex(all_ids, description_indices, descriptions, items)


def _make_sample_table(model: BiNE, rows: np.ndarray, degrees: np.ndarray) -> Table:
    """Return the top recommendations of `rows`, whose `degrees` are given, with explanations."""
    row_ids = get_node_ids(rows, model.row_ids_)
    n_top = min(N_SAMPLE_RECOMMENDATIONS, model.n_features_in_)
    table = model.recommendations(rows=row_ids, n=n_top)
    causes = defaultdict(list)
    if len(table):
        explanations = model.explanations(of=table)[["id", "column", "because"]]
        for row_id, column_id, cause in explanations.itertuples(index=False):
            causes[row_id, column_id].append(truncate_text(str(cause)))
    pairs = list(zip(table["id"], table["column"], strict=True))
    degree_by_id = dict(zip(row_ids.tolist(), degrees.tolist(), strict=True))
    return [
        make_text_column("User", (truncate_text(str(row_id)) for row_id, _ in pairs)),
        make_number_column("Edges", (degree_by_id[row_id] for row_id, _ in pairs)),
        make_number_column("Rank", table["rank"]),
        make_text_column("Item", (truncate_text(str(column_id)) for _, column_id in pairs)),
        make_number_column("Score", table["score"], format_spec=".2f"),
        make_text_column("Because of", (", ".join(causes[pair]) or "popularity" for pair in pairs)),
    ]
