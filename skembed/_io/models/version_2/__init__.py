"""Migration of format-2 model files, written by skembed 0.2.0, to the current records."""

from typing import Any

from skembed._bine import BiNE
from skembed._come import ComE
from skembed._io.models.version_2 import bine, come


def migrate_estimator(estimator: ComE | BiNE, state: dict[str, Any]) -> None:
    """Set the model record from `state`, the decoded values of the file's model by key.

    `estimator` must already have the file's fitted attributes.
    """
    if isinstance(estimator, ComE):
        come.migrate_estimator(estimator, state)
    else:
        bine.migrate_estimator(estimator, state)
