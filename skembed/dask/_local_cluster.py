"""A cluster of worker processes on this machine."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Client, LocalCluster


@contextmanager
def start_local_client(n_workers: int, n_threads: int = 1, **options: Any) -> Iterator[Client]:
    """Yield the client of a new `LocalCluster` with `options`. It is not the default client.

    The cluster listens only on the loopback address, and does not log the errors of tasks.
    """
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=n_threads,
            host="127.0.0.1",
            dashboard_address=None,
            # Even without a dashboard, the scheduler serves HTTP, by default on every interface.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        # Ctrl-C reaches every process of a terminal's job. Only the client must handle it.
        client.run(_ignore_interrupts)
        yield client


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
