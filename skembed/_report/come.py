"""The content of a ComE report."""

from typing import Any

import numpy as np
from scipy import sparse

from skembed._come import ComE
from skembed._graph.graph import Graph
from skembed._graph.indices import get_node_ids
from skembed._graph.node_columns import NodeColumn
from skembed._report.community_map import make_community_map
from skembed._report.figures import Figure, format_label
from skembed._report.levels import get_community_name, summarize_levels
from skembed._report.search import SearchIndex
from skembed._report.tables import Table, make_number_column, make_text_column
from skembed._report.treemap import make_treemap
from skembed.plot._community_data import (
    count_members,
    extract_community_links,
    sort_nonempty_labels,
)

MAX_HEATMAP_COMMUNITIES = 30
MAX_LINKS = 200
MAX_CHANGES = 1000


def build_come_context(
    model: ComE, graph: Graph | None, by_columns: list[NodeColumn], names: dict[int, str]
) -> dict[str, Any]:
    """Return the variables of the template come.html. `graph` has the fitted nodes, in order."""
    n_nodes = len(model.labels_)
    sizes = count_members(model.labels_, model.n_communities_)
    levels = summarize_levels(model, by_columns, names)
    community_map = make_community_map(model, graph, by_columns, names)
    descriptions = [
        f"in community {get_community_name(label, names)}, of {size:,} nodes"
        for label, size in enumerate(sizes[:-1].tolist())
    ]
    search_index = SearchIndex(
        get_node_ids(np.arange(n_nodes), model.row_ids_),
        model.labels_ + 1,
        ["in no community", *descriptions],
        community_map.nodes,
    )
    links = model.community_links_
    if model.directed_:
        links = sparse.triu(links, k=1) + sparse.tril(links, k=-1)
    else:
        links = sparse.triu(links + links.T, k=1) / 2
    return {
        "is_directed": model.directed_,
        "n_nodes": n_nodes,
        "n_unassigned": int(sizes[-1]),
        "levels": levels,
        "default_level": levels[model.default_level_],
        "treemap": make_treemap(model, levels, by_columns),
        "community_map": community_map,
        "search_index": search_index,
        "n_links": links.nnz,
        "link_heatmap": _make_link_heatmap(model, sizes, names),
        "link_table": _make_link_table(model, links.tocoo(), names),
        "changes": _describe_changes(model, names),
    }


def _make_link_heatmap(model: ComE, sizes: np.ndarray, names: dict[int, str]) -> Figure:
    """Return the fraction of each large community's edge weight that goes to each other one."""
    labels = sort_nonempty_labels(sizes[:-1])[:MAX_HEATMAP_COMMUNITIES]
    volumes = model.community_links_.sum(axis=1)[labels]
    links = extract_community_links(model, labels, keep_direction=True)
    fractions = links / np.maximum(volumes, 1e-300)[:, None]
    np.fill_diagonal(fractions, np.nan)
    texts = [format_label(get_community_name(label, names)) for label in labels.tolist()]
    trace = {
        "type": "heatmap",
        "z": fractions.round(5).tolist(),
        "zmin": 0,
        "zmax": np.nanmax(fractions, initial=1e-4),
        "text": [[f"{source} to {target}" for target in texts] for source in texts],
        "hovertemplate": "%{text}: %{z:.2%} of its edge weight<extra></extra>",
        "hoverongaps": False,
        "colorscale": [(0, "#f1f5fa"), (1, "#1d4e89")],
        "colorbar": {"tickformat": ".2~%", "thickness": 14, "outlinewidth": 0},
        "xgap": 1,
        "ygap": 1,
    }
    axis = {
        "tickvals": list(range(len(labels))),
        "ticktext": texts,
        "tickfont": {"size": 11},
        "ticks": "",
        "automargin": True,
        "showgrid": False,
        "zeroline": False,
        "fixedrange": True,
    }
    height = max(260, 100 + 15 * len(labels))
    layout = {"height": height, "xaxis": axis, "yaxis": axis | {"autorange": "reversed"}}
    return {"data": [trace], "layout": layout}


def _make_link_table(model: ComE, links: sparse.coo_array, names: dict[int, str]) -> Table:
    """Return the heaviest entries of `links`, which has each link between communities once."""
    top = np.argsort(-links.data, kind="stable")[:MAX_LINKS]
    sources, targets, weights = links.row[top], links.col[top], links.data[top]
    volumes = (model.community_links_.sum(axis=0) + model.community_links_.sum(axis=1)) / 2
    source_title, target_title = ("From", "To") if model.directed_ else ("Community", "Linked to")
    fraction_description = "Of the edge weight of the one that has less."
    denominators = np.minimum(volumes[sources], volumes[targets])
    if model.directed_:
        fraction_description = "Of the weight of the first community's out-edges."
        denominators = model.community_links_.sum(axis=1)[sources]
    return [
        make_text_column(source_title, (get_community_name(label, names) for label in sources)),
        make_text_column(target_title, (get_community_name(label, names) for label in targets)),
        make_number_column("Weight", weights, "The total weight of their edges.", has_bars=True),
        make_number_column(
            "Fraction", weights / denominators, fraction_description, format_spec=".1%"
        ),
    ]


def _describe_changes(model: ComE, names: dict[int, str]) -> dict[str, Any] | None:
    """Return the count of each kind of change and a table, or None if there was no warm start."""
    if not hasattr(model, "community_changes_"):
        return None
    changes = model.community_changes_
    counts, n_changes = changes["change"].value_counts().to_dict(), len(changes)
    changes = changes.assign(growth=changes["size"] - changes["previous_size"])
    order = np.lexsort((-changes["growth"].abs(), changes["change"] == "kept"))
    changes = changes.iloc[order[:MAX_CHANGES]]
    prepositions = {"split": "from", "merged": "into"}
    descriptions = [
        f"{change} {prepositions[change]} {get_community_name(label, names)}"
        if change in prepositions
        else change
        for change, label in zip(changes["change"], changes["related_community"], strict=True)
    ]
    table = [
        make_text_column(
            "Community", (get_community_name(label, names) for label in changes.index)
        ),
        make_text_column("Change", descriptions),
        make_number_column("Previous size", changes["previous_size"]),
        make_number_column("Size", changes["size"]),
        make_number_column("Growth", changes["growth"], format_spec="+,.0f"),
    ]
    return {"counts": counts, "n_changes": n_changes, "table": table}
