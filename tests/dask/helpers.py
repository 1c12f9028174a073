"""Helpers for the tests of `skembed.dask`."""

import time

import dask.dataframe as dd
import numpy as np


def split_table(table, n_partitions):
    """Return `table` as a Dask DataFrame, with its rows in the same order."""
    return dd.from_pandas(table, npartitions=n_partitions, sort=False)


def get_task_keys(client):
    """Return the keys of the tasks that the scheduler knows."""
    return set(client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks)))


def wait_until(condition, timeout=20):
    """Poll `condition` until it is true, and fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"{condition} is false after {timeout} s"
        time.sleep(0.02)


def make_string_ids(indices, prefix="node"):
    """Return ids whose sorted order differs from that of `indices`."""
    return np.char.add(prefix, np.asarray(indices).astype(str))
