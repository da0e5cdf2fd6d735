"""Ends an episode that hangs. The environment stays in its caller's thread, as drivers and debuggers need."""

import faulthandler
import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.records.episodes import EpisodeError, Place

VARIABLE = "TWBR_STEP_TIMEOUT"
DEFAULT_SECONDS = 300.0
_LONGEST_SECONDS = 10**6
_LOOKS = 10  # in one timeout; counting them, and not seconds, excuses a process that was suspended
_GRACE_SECONDS = 10.0  # for an interrupted environment to clean up
_STANDARD_ERROR = 2

_listeners: list[Callable[[EpisodeError], None]] = []


class _Interrupt(BaseException):
    """Not an Exception, so that a driver's own retry loop lets it through."""


def step_timeout() -> float:
    """The seconds that one reset, step or action may take; 0 for no limit."""
    text, seconds = os.environ.get(VARIABLE) or str(DEFAULT_SECONDS), math.nan
    with suppress(ValueError):
        seconds = float(text)
    if not 0 <= seconds <= _LONGEST_SECONDS:
        raise InputError(f"{VARIABLE} cannot be {text!r}. Give seconds, up to {_LONGEST_SECONDS}, or 0 for no limit.")
    return seconds


@contextmanager
def before_giving_up(listener: Callable[[EpisodeError], None]) -> Iterator[None]:
    """If a hang cannot be interrupted, another thread tells `listener` just before the process ends."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def watching(place: Place, seconds: float) -> Iterator[None]:
    """Raises EpisodeError once `place` has not moved for that long. Where nothing can be raised, the process ends."""
    if not seconds:
        yield
        return
    watchdog = _Watchdog(place, seconds)
    with suppress(_Interrupt), watchdog.running():
        yield
    if watchdog.hang:
        raise watchdog.hang


class _Watchdog:
    def __init__(self, place: Place, seconds: float) -> None:
        self.hang: EpisodeError | None = None
        self._place, self._seconds = place, seconds
        self._ended = threading.Event()
        self._player = threading.get_ident()
        self._can_interrupt = threading.current_thread() is threading.main_thread() and os.name == "posix"

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as cleanup:
            if self._can_interrupt:  # with a signal that is harmless if it comes late
                previous = signal.signal(signal.SIGURG, self._interrupt)
                cleanup.callback(signal.signal, signal.SIGURG, previous or signal.SIG_DFL)
            self._postpone_last_resort()
            cleanup.callback(faulthandler.cancel_dump_traceback_later)
            thread = threading.Thread(target=self._watch, name="twbr-watchdog", daemon=True)
            thread.start()
            cleanup.callback(thread.join)
            cleanup.callback(self._ended.set)
            yield

    def _watch(self) -> None:
        seen, looks = str(self._place), 0
        while looks < _LOOKS:
            if self._ended.wait(self._seconds / _LOOKS):
                return
            self._postpone_last_resort()
            seen, looks = (seen, looks + 1) if str(self._place) == seen else (str(self._place), 0)
        self.hang = EpisodeError(
            f"The {self._place.actor} gave no answer for {self._seconds:g} s {seen}. Mend it, or if it is only slow, "
            f"set {VARIABLE} to more seconds, or to 0 for no limit."
        )
        if self._can_interrupt:
            signal.pthread_kill(self._player, signal.SIGURG)
        if not self._ended.wait(_GRACE_SECONDS):
            _give_up(self.hang)

    def _interrupt(self, number: int, frame: Any) -> None:
        if self.hang and not self._ended.is_set():
            raise _Interrupt

    def _postpone_last_resort(self) -> None:
        """C code that keeps the interpreter's lock stops our thread too. This one needs none, and prints the stack."""
        faulthandler.dump_traceback_later(2 * (self._seconds + _GRACE_SECONDS), file=_STANDARD_ERROR, exit=True)


def _give_up(hang: EpisodeError) -> None:
    try:
        print(f"Error: {hang} It could not be interrupted, so this process ends.", file=sys.stderr, flush=True)
        for listener in _listeners:
            listener(hang)
    finally:
        os._exit(2)
