import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.sweep import locks
from twbr_rllib.sweep.locks import SECONDS_UNTIL_DEAD, Driver, LostLockError, driving, has_driver


@pytest.fixture
def folder(tmp_path):
    return ResultsFolder(tmp_path / "100% [a] study?")


@pytest.fixture
def elsewhere(folder, monkeypatch):
    """A driver on another machine, whose process cannot be seen from here."""
    with monkeypatch.context() as patch:
        patch.setattr(locks, "_machine", lambda: "far")
        patch.setattr(os, "getpid", lambda: 2**30)
        driver = Driver(folder, b"its settings")
    driver.beat()
    return driver


def silence(folder, seconds):
    for file in folder.locks.glob("far-*.heartbeat"):
        os.utime(file, (time.time() - seconds,) * 2)


def test_a_run_has_one_holder_at_a_time_and_other_runs_stay_free(folder):
    with driving(folder) as first, driving(folder) as second:
        lock = first.try_lock("a")
        assert (second.try_lock("a"), second.try_lock("ab") is None) == (None, False)
        lock.release()
        assert (second.try_lock("a") is None, first.try_lock("a")) == (False, None)
    assert folder.locks.glob("*") == []


def test_drivers_that_race_never_hold_a_lock_together(folder, monkeypatch):
    monkeypatch.setattr(locks.random, "uniform", lambda low, high: 0.001)
    counter = folder.path / "counter"
    counter.write_bytes(b"0")

    def count(driver):
        for _ in range(10):
            with driver.waiting_for("counter"):
                counter.write_bytes(b"%d" % (int(counter.read_bytes()) + 1))

    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        list(pool.map(count, [stack.enter_context(driving(folder)) for _ in range(3)]))
    assert counter.read_bytes() == b"30"


def test_a_killed_driver_on_this_machine_blocks_nothing(folder, monkeypatch):
    with subprocess.Popen([sys.executable, "-Sc", "input()"], stdin=subprocess.PIPE) as process:
        with monkeypatch.context() as patch:
            patch.setattr(os, "getpid", lambda: process.pid)
            doomed = Driver(folder, b"")
        doomed.beat()
        doomed.try_lock("a")
        assert has_driver(folder)
        process.kill()
    assert not has_driver(folder)
    with driving(folder) as driver:
        assert driver.try_lock("a")


def test_a_silent_driver_elsewhere_loses_its_runs_and_cannot_write_to_them_again(folder, elsewhere):
    old = elsewhere.try_lock("a")
    with driving(folder) as driver:
        silence(folder, SECONDS_UNTIL_DEAD - 30)
        assert (driver.try_lock("a"), list(driver.notes_of_others())) == (None, [b"its settings"])
        old.require()
        silence(folder, SECONDS_UNTIL_DEAD + 1)
        assert (driver.try_lock("a") is None, list(driver.notes_of_others())) == (False, [])
        elsewhere.beat()
        assert elsewhere.try_lock("a") is None
        with pytest.raises(LostLockError):
            old.require()


def test_a_machine_whose_clock_is_wrong_takes_over_nothing(folder, elsewhere, monkeypatch):
    elsewhere.try_lock("a")
    tomorrow = time.time() + 86_400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    with driving(folder) as driver:
        assert driver.try_lock("a") is None
