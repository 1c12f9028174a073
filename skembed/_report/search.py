"""The data of the search box above a map."""

import base64
import gzip
import json
from typing import NamedTuple, Self

import numpy as np

_N_ESTIMATION_IDS = 10_000


class SearchIndex(NamedTuple):
    """The description of each node, and the position of those that the map draws.

    Attributes
    ----------
    ids : ndarray of shape (n_nodes,)
    description_indices : ndarray of shape (n_nodes,)
        Indices into `descriptions`.
    descriptions : list of str
    drawn_nodes : ndarray of shape (n_drawn_nodes,)
        The node of each marker of the map.
    is_complete : bool
        Whether `ids` has every fitted node.
    """

    ids: np.ndarray
    description_indices: np.ndarray
    descriptions: list[str]
    drawn_nodes: np.ndarray
    is_complete: bool = True

    def drop_undrawn_nodes(self) -> Self:
        """Return the index of only the nodes that the map draws."""
        nodes = self.drawn_nodes
        used, indices = np.unique(self.description_indices[nodes], return_inverse=True)
        descriptions = [self.descriptions[index] for index in used]
        is_complete = len(nodes) == len(self.ids)
        return type(self)(
            self.ids[nodes], indices, descriptions, np.arange(len(nodes)), is_complete
        )

    def estimate_id_bytes(self) -> float:
        """Return the approximate size of `ids` in the result of `encode`, without encoding all."""
        first_ids = self.ids[:_N_ESTIMATION_IDS]
        return (
            len(_encode_json(list(map(str, first_ids.tolist())))) * len(self.ids) / len(first_ids)
        )

    def encode(self) -> str:
        """Return the index as Base64 of gzipped JSON, which report.js decodes."""
        content = {
            "ids": list(map(str, self.ids.tolist())),
            "descriptionIndices": self.description_indices.tolist(),
            "descriptions": self.descriptions,
            "drawnNodes": self.drawn_nodes.tolist(),
        }
        return _encode_json(content)


def _encode_json(content: object) -> str:
    text = json.dumps(content, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=4, mtime=0)).decode()
