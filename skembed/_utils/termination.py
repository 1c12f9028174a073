"""Cleanup on SIGTERM and SIGHUP, whose default action skips every `finally` block."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_EXIT_STATUS_OFFSET = 128  # By shell convention.


@contextmanager
def unwind_on_termination(*, resend_signal: bool) -> Iterator[None]:
    """Raise SystemExit in the block if a termination signal that has no handler arrives.

    If `resend_signal`, the signal's default action then ends the process. Otherwise the exception
    propagates, so that `atexit` functions run too. Python allows signal handlers only in the main
    thread, so this has no effect in another thread.
    """
    signals = []
    if threading.current_thread() is threading.main_thread():
        signals = [number for number in _SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    received_signals: list[int] = []

    def raise_system_exit(signal_number: int, frame: FrameType | None) -> None:
        if not received_signals:  # A repeated signal must not interrupt the cleanup.
            received_signals.append(signal_number)
            raise SystemExit(_EXIT_STATUS_OFFSET + signal_number)

    try:
        for number in signals:
            signal.signal(number, raise_system_exit)
        yield
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        if received_signals:
            if resend_signal:
                signal.raise_signal(received_signals[0])
            # The block may have suppressed the first exception, or replaced it with another.
            raise SystemExit(_EXIT_STATUS_OFFSET + received_signals[0])
