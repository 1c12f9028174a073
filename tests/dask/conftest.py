"""The cluster that the tests of `skembed.dask` share."""

import pytest

from skembed.dask._local_cluster import start_local_client


@pytest.fixture(scope="package")
def client():
    """A client of two single-thread worker processes. It is not the default client."""
    with start_local_client(2) as client:
        yield client
