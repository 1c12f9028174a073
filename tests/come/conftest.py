import pytest

from skembed import ComE


@pytest.fixture(scope="session")
def make_come(device):
    """A factory of seeded ComE estimators on the device under test."""

    def make_estimator(**parameters):
        return ComE(**{"device": device, "random_state": 0, **parameters})

    return make_estimator
