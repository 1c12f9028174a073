"""Migration of a format-2 attribute encoder to the current record."""

from typing import Any

import numpy as np

from skembed._attributes.encoding import AttributeEncoder


def migrate_encoder(state: dict[str, Any]) -> AttributeEncoder:
    """Return the encoder that gives the same vectors as the format-2 encoder `state`.

    In format 2, either all numeric columns are terms or none is.
    """
    return AttributeEncoder(
        column_names=state["columns"],
        categories=state["categories"],
        term_mask=np.full(len(state["scales"]), state["are_counts"], dtype=bool),
        term_norm=1.0,
        offsets=state["offsets"],
        scales=state["scales"],
        components=state["components"],
        projected_mean=state["centre"],
    )
