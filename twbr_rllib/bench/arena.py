"""Timing contenders fairly on a noisy machine: each in a process of its own, on one core, taking turns."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeVar

import psutil

from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.sweep.environment import ONE_THREAD, environment

# A generator function. It sets up and warms up before its first yield, and then yields the units of each turn's work.
Work = Callable[[], Iterator[float]]
Result = TypeVar("Result")

_ON_ONE_CORE = ONE_THREAD | {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}


@dataclass(frozen=True)
class Turn:
    units: float
    seconds: float  # of CPU time, in all the process's threads
    resident_bytes: int


@dataclass(frozen=True)
class Rate:
    """Units for each CPU-second."""

    median: float
    low: float  # the quartiles of the turns
    high: float

    @classmethod
    def of(cls, turns: list[Turn]) -> "Rate":
        low, median, high = statistics.quantiles([turn.units / turn.seconds for turn in turns], method="inclusive")
        return cls(median, low, high)


def overall_rate(turns: list[Turn]) -> float:
    """For a contender whose turns differ in kind, as a run's iterations do."""
    return sum(turn.units for turn in turns) / sum(turn.seconds for turn in turns)


def take_turns(contenders: Mapping[str, Work], label: str, show: ShowProgress) -> dict[str, list[Turn]]:
    """Runs every contender to its end, a turn at a time, so that a slow spell of the machine slows them all."""
    turns: dict[str, list[Turn]] = {name: [] for name in contenders}
    with environment(_ON_ONE_CORE), ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in contenders}
        starts = [processes[name].submit(_start, work, seat) for seat, (name, work) in enumerate(contenders.items())]
        for ready, start in enumerate(starts):
            show(f"{label}: warming up", ready, len(starts))
            start.result()
        show(f"{label}: warming up", len(starts), len(starts))
        while processes:
            for name, process in list(processes.items()):
                if turn := process.submit(_take_turn).result():
                    turns[name].append(turn)
                else:
                    del processes[name]
            done = sum(map(len, turns.values()))
            show(f"{label}: turns", done, done + len(processes))
    return turns


def run_alone(work: Callable[[], Result]) -> Result:
    """In a process of its own, on one core."""
    with (
        environment(_ON_ONE_CORE),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _take_seat, (0,)) as pool,
    ):
        return pool.submit(work).result()


_work: Iterator[float] = iter(())  # this process's contender


def _take_seat(seat: int) -> None:
    """JAX sizes its thread pool from the affinity."""
    os.dup2(2, 1)  # what a peer prints must not reach standard output
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(os.getppid()))
        for thread in psutil.Process().threads():
            os.sched_setaffinity(thread.id, {cores[seat % len(cores)]})


def _start(work: Work, seat: int) -> None:
    """Contenders warm up side by side, and are timed on one core."""
    global _work
    _take_seat(seat)
    _work = work()
    next(_work)
    _take_seat(0)


def _take_turn() -> Turn | None:
    start = time.process_time()
    units = next(_work, None)
    return None if units is None else Turn(units, time.process_time() - start, psutil.Process().memory_info().rss)
