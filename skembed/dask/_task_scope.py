"""Ownership of the futures that one operation creates on a cluster."""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from distributed import Client, Future


class TaskScope:
    """Submits tasks, and releases their results when the `with` block ends.

    Garbage collection would not release them after an error, whose traceback refers to the futures.
    The scheduler retains the lineage of a result that is still referenced, and can recompute it.
    """

    def __init__(self, client: Client) -> None:
        self.client = client
        self._futures: list[Future] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.release(self._futures)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """Return the future of `function(*arguments)`, in which futures are replaced by results."""
        self._futures.append(self.client.submit(function, *arguments, pure=False))
        return self._futures[-1]

    def compute_partitions(self, table: Any) -> list[Future]:
        """Return one future per partition of the Dask DataFrame `table`."""
        partitions = self.client.compute(table.to_delayed())
        self._futures.extend(partitions)
        return partitions

    def run_with_warnings(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return the result of a task, and issue its warnings on the client."""
        result, messages = self.submit(record_warnings, function, *arguments).result()
        issue_warnings(messages)
        return result

    def detach(self, future: Future) -> Future:
        """Return `future`, which the caller now owns."""
        self._futures = [other for other in self._futures if other is not future]
        return future

    @staticmethod
    def release(futures: Iterable[Future]) -> None:
        """Release the results of `futures`, as soon as no pending task depends on them."""
        for future in futures:
            future.release()


def get_results(futures: Iterable[Future]) -> list[Any]:
    """Return the results of `futures`. If several fail, raise the error of the first in order."""
    return [future.result() for future in futures]


def record_warnings(function: Callable[..., Any], *arguments: Any) -> tuple[Any, list[Warning]]:
    """Return `function(*arguments)`, and the user warnings that it issued."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as records:
        result = function(*arguments)
    messages = [record.message for record in records]
    return result, [message for message in messages if isinstance(message, UserWarning)]


def issue_warnings(messages: list[Warning]) -> None:
    """Issue the results of `record_warnings`, attributed to the caller of skembed."""
    for message in messages:
        warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parents[1]),), stacklevel=2)
