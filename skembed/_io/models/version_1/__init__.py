"""Migration of format-1 files, whose `_model` is a nested dict of trainer state."""

from typing import Any

from skembed._bine import BiNE
from skembed._come import ComE
from skembed._io.models.version_1 import bine, come


def migrate_estimator(estimator: ComE | BiNE, state: dict[str, Any]) -> None:
    """Convert `state` to a model record, and set it on `estimator`.

    The stored parameters and public fitted attributes must already be set.
    """
    if isinstance(estimator, ComE):
        come.migrate_estimator(estimator, state)
    else:
        bine.migrate_estimator(estimator, state)
