"""The progress of a fit, sent from the coordinator to a bar on the client as Dask events."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from uuid import uuid4

from distributed import Client, get_worker
from tqdm.auto import tqdm

from skembed._utils.progress import progress_reporter


@contextmanager
def show_progress(client: Client, description: str, verbose: int) -> Iterator[str | None]:
    """If `verbose`, show a progress bar, and yield the event topic that updates it."""
    if not verbose:
        yield None
        return
    topic = f"skembed-progress-{uuid4().hex}"
    with tqdm(desc=description, unit="stage", postfix="input") as progress_bar:

        def update_bar(event: tuple[float, tuple[int, int, str]]) -> None:
            _, (progress_bar.n, progress_bar.total, stage_name) = event
            progress_bar.set_postfix_str(stage_name, refresh=False)
            # This runs on the client's event loop, which must not block. tqdm does not release its
            # global lock if an exception, such as KeyboardInterrupt, occurs while it draws any bar.
            progress_bar.refresh(nolock=True)

        client.subscribe_topic(topic, update_bar)
        try:
            yield topic
        finally:
            if client.status == "running":
                client.unsubscribe_topic(topic)
        progress_bar.n = progress_bar.total or 0


@contextmanager
def publish_progress(topic: str | None) -> Iterator[None]:
    """On a worker, publish the stages of the fit in this context to `topic`, unless it is None."""
    token = progress_reporter.set(None if topic is None else partial(_report_stages, topic))
    try:
        yield
    finally:
        progress_reporter.reset(token)


@contextmanager
def _report_stages(topic: str, description: str, n_stages: int) -> Iterator[Callable[[str], None]]:
    worker, stage_indices = get_worker(), count()
    yield lambda stage_name: worker.log_event(topic, (next(stage_indices), n_stages, stage_name))
