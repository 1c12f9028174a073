"""The sizes, names and links of a fitted ComE's communities, as plots and reports show them."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from skembed._come import ComE

type CommunityNames = Mapping[int, str] | Sequence[str]

MAX_UNASSIGNED_AREA = 0.03  # Of the total area of the communities' disks.
_LINKS_PER_COMMUNITY = 2


def count_members(labels: np.ndarray, n_communities: int) -> np.ndarray:
    """Return the community sizes, of shape (n_communities + 1,). The last is that of label -1."""
    return np.bincount(np.where(labels < 0, n_communities, labels), minlength=n_communities + 1)


def sort_nonempty_labels(sizes: np.ndarray) -> np.ndarray:
    """Return the indices of the nonzero entries of `sizes`, by decreasing size."""
    return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]


def compute_disk_areas(sizes: np.ndarray, drawn_labels: np.ndarray) -> np.ndarray:
    """Return `sizes[drawn_labels]`, with that of label -1 limited by `MAX_UNASSIGNED_AREA`."""
    areas = sizes[drawn_labels].astype(np.float64)
    is_community = drawn_labels >= 0
    max_area = max(MAX_UNASSIGNED_AREA * areas[is_community].sum(), 1)
    return np.where(is_community, areas, np.minimum(areas, max_area))


def check_community_names(names: CommunityNames | None, n_communities: int) -> dict[int, str]:
    """Return the parameter `community_names` as a dict from label to name."""
    if names is None:
        return {}
    name_by_label = dict(names.items() if hasattr(names, "items") else enumerate(names))
    for label in name_by_label:
        if label not in range(-1, n_communities):
            raise ValueError(
                f"community_names must have labels from -1 to {n_communities - 1}, got {label!r}."
            )
    return {int(label): str(name) for label, name in name_by_label.items()}


def extract_community_links(
    model: ComE, drawn_labels: np.ndarray, keep_direction: bool = False
) -> np.ndarray:
    """Return the dense submatrix of `community_links_` for `drawn_labels`.

    The diagonal is zero, and so are the row and the column of label -1. Unless `keep_direction`,
    the two directions of a link are averaged.
    """
    is_community = drawn_labels >= 0
    links = model.community_links_[drawn_labels][:, drawn_labels].toarray()
    links = links * np.outer(is_community, is_community)
    np.fill_diagonal(links, 0)
    return links if keep_direction else (links + links.T) / 2


def select_top_links(links: np.ndarray) -> sparse.coo_array:
    """Return the upper triangle of `links`, symmetrized and pruned to each row's largest entries.

    A link is kept if it is among the `_LINKS_PER_COMMUNITY` largest of either endpoint.
    """
    ranks = (-links).argsort(axis=1).argsort(axis=1)
    top_links = np.where(ranks < _LINKS_PER_COMMUNITY, links, 0)
    return sparse.coo_array(np.triu(np.maximum(top_links, top_links.T), k=1))
