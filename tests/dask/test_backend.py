"""The Dask back end's primitives, and its response to errors, cancellation and lost workers."""

import os
import signal

import numpy as np
import pytest
from distributed import get_worker

from skembed import ComE
from skembed._backend import CpuBackend
from skembed._embedding.tables import compute_gram_matrix, make_random_table, multiply_table
from skembed._graph.csr import as_csr_arrays
from skembed.dask._coordinator import download_result, run_on_cluster
from skembed.dask._shards import ShardLostError
from tests.dask.helpers import wait_until

N_ROWS = 5003  # The shards' boundary falls inside a chunk, and inside segments of sums.


def submit_function(client, function):
    return client.submit(run_on_cluster, function, pure=False)


def count_shards(client):
    return sum(client.run(lambda dask_worker: len(dask_worker.state.actors)).values())


def make_table(backend, n_rows=N_ROWS):
    return make_random_table(backend, np.ones(n_rows, np.float32), 96, seed=0)


def multiply_in_chunks(backend):
    table = make_table(backend)
    multiply_table(backend, table, np.random.default_rng(0).random((96, 96)))
    return table, compute_gram_matrix(backend, table, np.ones(N_ROWS, np.float32))


def reduce_by_label(backend):
    labels = np.random.default_rng(0).integers(-1, 3, N_ROWS, np.int32)
    return backend.reduce_moments(make_table(backend)[:-1], labels, 4)


def index_rows(backend):
    table, indices = make_table(backend), np.array([4000, -1, 7, 7, 2600])
    copy = backend.copy_table(table)
    copy[np.array([5000, 1])] = table[np.array([2, 3000])]
    copy[2400:2700] = table[:300]
    return table, copy, table[indices], table[::700], backend.gather_rows(copy, indices)


def write_host_array_in_chunks(backend):
    table, out = make_table(backend), np.zeros((N_ROWS, 4))

    def write_chunk(rows):
        out[rows, 1:3] = backend.unpack_rows(table[rows])[:, :2]

    backend.run_row_chunks(write_chunk, N_ROWS, 96)
    return (out,)


def fit_fewer_rows_than_one_block(backend):
    table = make_table(backend, 3)
    return table, compute_gram_matrix(backend, table, np.ones(3, np.float32))


@pytest.mark.parametrize(
    "function",
    [
        multiply_in_chunks,
        reduce_by_label,
        index_rows,
        write_host_array_in_chunks,
        fit_fewer_rows_than_one_block,
    ],
)
def test_primitives_equal_cpu_backend(client, function):
    results = download_result(client, submit_function(client, function))
    with CpuBackend(1) as backend:
        for result, expected in zip(results, function(backend), strict=True):
            np.testing.assert_array_equal(result, expected, strict=True)


def test_shards_keep_only_referenced_arrays_and_own_rows(client, planted_partition):
    graph = as_csr_arrays(planted_partition[0])

    def propagate_table(backend):
        source, target = make_table(backend, 600), backend.allocate_table(600, 96)
        backend.propagate(graph, None, source, source, target, 1, 1, 0)
        return target

    def count_nonzero_rows(dask_worker):
        (shard,) = dask_worker.state.actors.values()
        return [int(array.any(axis=1).sum()) for array in shard.arrays.values()]

    wait_until(lambda: count_shards(client) == 0)
    future = submit_function(client, propagate_table)
    future.result()
    assert sorted(client.run(count_nonzero_rows).values()) == [[296], [304]]


def test_released_result_frees_shards(client):
    future = submit_function(client, make_table)
    table = future.result()
    future.release()
    wait_until(lambda: count_shards(client) == 0)
    with pytest.raises(ShardLostError, match="Fit the model again"):
        client.submit(table.read_range, 0, N_ROWS).result()


def test_error_on_shard_propagates_and_frees_shards(client):
    def raise_error(backend):
        table = make_table(backend)
        backend.run_row_chunks(lambda rows: table[rows].reshape(7, 7), N_ROWS, 96)

    future = submit_function(client, raise_error)
    with pytest.raises(ValueError, match="cannot reshape"):
        future.result()
    wait_until(lambda: count_shards(client) == 0)


def test_cancellation_stops_coordinator_and_frees_shards(client):
    def run_forever(backend):
        while True:
            make_table(backend)

    def is_executing(dask_worker):
        return bool(dask_worker.active_keys)

    wait_until(lambda: count_shards(client) == 0)
    future = submit_function(client, run_forever)
    wait_until(lambda: count_shards(client) == 2)
    future.cancel()
    wait_until(lambda: count_shards(client) == 0)
    wait_until(lambda: not any(client.run(is_executing).values()))


def test_repeatedly_lost_shards_raise_error(client):
    def lose_shard(backend):
        raise ShardLostError

    with pytest.raises(RuntimeError, match="lost a worker 4 times"):
        submit_function(client, lose_shard).result()


def test_killed_worker_leaves_result_unchanged(client, planted_partition, tmp_path):
    adjacency, process_ids = planted_partition[0], client.run(os.getpid)
    marker_path = tmp_path / "killed"

    def fit_and_kill_worker(backend):
        launch_kernel, coordinator_address = backend.launch_kernel, get_worker().address

        def kill_worker_and_launch(kernel, *arguments, **options):
            if kernel.__name__ == "train_rows" and not marker_path.exists():
                marker_path.touch()
                (address,) = process_ids.keys() - {coordinator_address}
                os.kill(process_ids[address], signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
            launch_kernel(kernel, *arguments, **options)

        backend.launch_kernel = kill_worker_and_launch
        model = ComE(random_state=0)
        model._training_backend = backend
        model.fit(adjacency)
        return model.embedding_, model.hierarchy_

    embedding, hierarchy = download_result(client, submit_function(client, fit_and_kill_worker))
    client.wait_for_workers(2)
    expected = ComE(random_state=0).fit(adjacency)
    assert marker_path.exists()
    np.testing.assert_array_equal(embedding, expected.embedding_)
    np.testing.assert_array_equal(hierarchy, expected.hierarchy_)
