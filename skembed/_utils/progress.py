"""The progress bar of a fit, with a notice when JIT compilation delays it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from numba.core import event

# Takes a description and the number of stages. Its context yields a callback for each new stage.
type ProgressReporter = Callable[[str, int], AbstractContextManager[Callable[[str], None]]]

# If set, this replaces the progress bar. A fit on a worker uses it to report to the client.
progress_reporter: ContextVar[ProgressReporter | None] = ContextVar("reporter", default=None)


class _CompilationListener(event.Listener):
    """Calls `write_message` once, when numba first starts to compile a function."""

    def __init__(self, write_message: Callable[[str], None]) -> None:
        self._write_message = write_message
        self._has_notified = False

    def on_start(self, compile_event: event.Event) -> None:
        if not self._has_notified:
            self._has_notified = True
            self._write_message(
                "Compiling the kernels for this machine. This takes a few seconds on first use."
            )

    def on_end(self, compile_event: event.Event) -> None:
        pass


@contextmanager
def track_progress(
    description: str, n_stages: int, verbose: int
) -> Iterator[Callable[[str], None]]:
    """Show a progress bar if `verbose`, and yield a callback that takes each new stage's name."""
    if (reporter := progress_reporter.get()) is not None:
        with reporter(description, n_stages) as report_stage:
            yield report_stage
        return
    if not verbose:
        yield lambda stage_name: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=n_stages, desc=description, unit="stage") as progress_bar:

        def begin_stage(stage_name: str) -> None:
            n_finished_stages = 1 if progress_bar.postfix else 0  # The previous stage, if any.
            progress_bar.update(n_finished_stages)
            progress_bar.set_postfix_str(stage_name)

        listener = _CompilationListener(lambda text: progress_bar.write(text, file=sys.stderr))
        with event.install_listener("numba:compile", listener):
            yield begin_stage
        progress_bar.update(n_stages - progress_bar.n)
