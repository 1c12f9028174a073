"""The largest communities of each level of a ComE hierarchy."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skembed._come import ComE
from skembed._graph.node_columns import NodeColumn
from skembed._report.tables import (
    Cell,
    Table,
    TableColumn,
    make_number_column,
    make_text_column,
)
from skembed.plot._community_data import sort_nonempty_labels
from skembed.plot._selection import truncate_text

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_COMMUNITIES = 3000  # In the whole hierarchy.
N_MEMBERS = 5


class LevelReport(NamedTuple):
    """One level of the hierarchy. Every sequence has one entry per listed community.

    Attributes
    ----------
    row : int
        The row of `hierarchy_`.
    n_communities : int
        The number of non-empty communities, including those that are not listed.
    summary : DataFrame
        The listed rows of `community_summary`, by decreasing size.
    names : list of str
    by_values : list of ndarray
        For each `by` column, the means, or the index of the most over-represented category.
    table : Table
    """

    row: int
    n_communities: int
    summary: "DataFrame"
    names: list[str]
    by_values: list[np.ndarray]
    table: Table


def get_community_name(label: int, names: dict[int, str]) -> str:
    """Return the name of a community of the default level."""
    return names.get(label, f"#{label}" if label >= 0 else "unassigned")


def summarize_levels(
    model: ComE, by_columns: list[NodeColumn], names: dict[int, str]
) -> list[LevelReport]:
    """Return every level, from coarse to fine, with `MAX_COMMUNITIES` communities in total.

    The default level may use half of that limit. The others share the rest.
    """
    n_levels, default_row = len(model.hierarchy_), model.default_level_
    rows = [default_row, *(row for row in range(n_levels) if row != default_row)]
    levels, n_remaining = [], MAX_COMMUNITIES
    for index, row in enumerate(rows):
        n_shares = min(n_levels, 2) if row == default_row else n_levels - index
        levels.append(_summarize_level(model, row, n_remaining // n_shares, by_columns, names))
        n_remaining -= len(levels[-1].names)
    return sorted(levels, key=lambda level: level.row)


def _summarize_level(
    model: ComE, row: int, max_listed: int, by_columns: list[NodeColumn], names: dict[int, str]
) -> LevelReport:
    summary = model.community_summary(N_MEMBERS, level=row)
    n_labels, nonempty_labels = len(summary), sort_nonempty_labels(summary["size"].to_numpy())
    labels = nonempty_labels[:max_listed]
    summary = summary.iloc[labels]

    def get_name(level_row: int, label: int) -> str:
        is_default = level_row == model.default_level_
        return get_community_name(label, names) if is_default else f"L{level_row}-{label}"

    community_names = [get_name(row, label) for label in labels.tolist()]
    table = [make_text_column("Community", community_names)]
    if row > 0:
        parent_names = [get_name(row - 1, parent) for parent in summary["parent"]]
        table.append(make_text_column("Part of", parent_names))
    table += [
        make_number_column("Size", summary["size"], "The number of nodes.", has_bars=True),
        make_number_column(
            "Conductance",
            summary["conductance"],
            "The fraction of its edge weight that leaves it. Lower is more separate.",
            format_spec=".2f",
        ),
        make_number_column(
            "Stability",
            summary["stability"],
            "How well independent runs reproduce it, from 0 to 1.",
            format_spec=".2f",
        ),
    ]
    by_values = []
    for column in by_columns:
        values, table_column = _summarize_by_column(column, model.hierarchy_[row], n_labels, labels)
        by_values.append(values)
        table.append(table_column)
    if "attributes" in summary:
        table.append(make_text_column("Top attributes", map(_join_texts, summary["attributes"])))
    members = map(_join_texts, summary["members"])
    table.append(make_text_column("Top members", members, "The members of highest degree."))
    return LevelReport(row, len(nonempty_labels), summary, community_names, by_values, table)


def _summarize_by_column(
    column: NodeColumn, node_labels: np.ndarray, n_labels: int, labels: np.ndarray
) -> tuple[np.ndarray, TableColumn]:
    """Return the entry of `LevelReport.by_values` and the table column, for the listed `labels`."""
    header = truncate_text(str(column.name))
    if column.categories is None:
        means = column.compute_means(node_labels, n_labels)[labels]
        is_binary = np.isin(column.values[column.is_present], (0, 1)).all()
        explanation = "The mean over the members that have a value."
        table_column = make_number_column(
            header, means, explanation, format_spec=".1%" if is_binary else None, has_bars=True
        )
        return means, table_column

    top_categories = column.find_top_categories(node_labels, n_labels)
    codes, cells = [], []
    for label in labels:
        texts = [
            f"{truncate_text(str(column.categories[code]))} ({fraction:.0%})"
            for code, fraction in top_categories[label]
        ]
        cells.append(Cell(", ".join(texts)))
        codes.append(top_categories[label][0][0] if texts else -1)
    explanation = "The most over-represented values, with their fraction of the members."
    return np.array(codes, np.int64), TableColumn(header, cells, explanation=explanation)


def _join_texts(values: list) -> str:
    return ", ".join(truncate_text(str(value)) for value in values)
