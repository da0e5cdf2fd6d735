"""Ctrl-C and SIGTERM, as a request to stop at the next point where nothing is lost."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

SECONDS_OF_ONE_REQUEST = 1.0  # `timeout` and `make` pass one signal on twice


class StopRequest:
    def __init__(self) -> None:
        self._signal: int | None = None
        self._made_at = 0.0

    @property
    def is_made(self) -> bool:
        return self._signal is not None

    @property
    def exit_status(self) -> int:
        """As a shell reports a process that the signal ended."""
        return 128 + (self._signal or signal.SIGINT)

    def at_once(self) -> AbstractContextManager[None]:
        """In this block, either signal raises KeyboardInterrupt."""
        return _handling(lambda number, frame: self._receive(number, can_wait=False))

    def deferred(self) -> AbstractContextManager[None]:
        """In this block, a signal only sets `is_made`. A second Ctrl-C raises KeyboardInterrupt."""
        return _handling(lambda number, frame: self._receive(number, can_wait=True))

    def _receive(self, number: int, *, can_wait: bool) -> None:
        if self._signal is None:
            self._signal, self._made_at = number, time.monotonic()
            if not can_wait:
                raise KeyboardInterrupt
        elif number == signal.SIGINT and time.monotonic() - self._made_at > SECONDS_OF_ONE_REQUEST:
            raise KeyboardInterrupt


@contextmanager
def _handling(handler: Callable[[int, Any], None]) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier_handler in earlier.items():
            signal.signal(number, earlier_handler)
