import pytest

from skembed import NodeFeatures
from tests.features.samples import ADJACENCY, BIADJACENCY, RecordingComE, make_bine, make_come


@pytest.fixture(scope="package")
def reference_come():
    """A ComE fitted directly to ADJACENCY."""
    return make_come().fit(ADJACENCY)


@pytest.fixture(scope="package")
def reference_bine():
    """A BiNE fitted directly to BIADJACENCY."""
    return make_bine().fit(BIADJACENCY)


@pytest.fixture
def fitted_betas():
    """The `beta` of each RecordingComE fit in a test, which starts with an empty cache."""
    NodeFeatures.clear_cache()
    RecordingComE.fitted_betas.clear()
    return RecordingComE.fitted_betas
