import subprocess
import sys
import time

import pytest

from twbr_rllib.errors import InputError
from twbr_rllib.policies.watchdog import step_timeout, watching
from twbr_rllib.records.episodes import EpisodeError, Place, Purpose

HANG_IN_C = """
import ctypes
from twbr_rllib.policies import watchdog
from twbr_rllib.records.episodes import Place, Purpose

watchdog._GRACE_SECONDS = 0.5
lock, library = ctypes.create_string_buffer(64), ctypes.{library}(None)
with watchdog.before_giving_up(lambda hang: print(hang, flush=True)):
    with watchdog.watching(Place(Purpose.GATE, 7, 3), 0.1):
        library.pthread_mutex_lock(lock), library.pthread_mutex_lock(lock)
"""


def deadlock(library):
    command = [sys.executable, "-c", HANG_IN_C.format(library=library)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, check=False)


def test_a_busy_loop_is_interrupted():
    def spin():
        while True:
            pass

    message = "policy gave no answer for 0.05 s at step 3 of the gate episode with seed 7"
    with pytest.raises(EpisodeError, match=message), watching(Place(Purpose.GATE, 7, 3, "policy"), 0.05):
        spin()


def test_the_limit_is_on_one_step_and_not_on_their_sum():
    with watching(place := Place(), 0.5):
        end = time.monotonic() + 1
        while time.monotonic() < end:
            place.step += 1
            time.sleep(0.005)
    assert place.step > 1


def test_a_deadlock_in_c_ends_the_process_with_the_message():
    ended, message = deadlock("CDLL"), "environment gave no answer for 0.1 s at step 3 of the gate episode with seed 7"
    assert ended.returncode == 2
    assert message in ended.stdout
    assert message in ended.stderr


def test_a_deadlock_that_keeps_the_interpreters_lock_ends_the_process_with_the_stack():
    ended = deadlock("PyDLL")
    assert ended.returncode == 1
    assert "Timeout" in ended.stderr
    assert 'File "<string>", line 10' in ended.stderr


@pytest.mark.parametrize(("text", "seconds"), [("", 300), ("0", 0), (" 1.5 ", 1.5)])
def test_the_limit_can_be_raised_or_turned_off(monkeypatch, text, seconds):
    monkeypatch.setenv("TWBR_STEP_TIMEOUT", text)
    assert step_timeout() == seconds


@pytest.mark.parametrize("text", ["5m", "-1", "nan", "inf"])
def test_a_limit_that_is_no_number_of_seconds_is_refused(monkeypatch, text):
    monkeypatch.setenv("TWBR_STEP_TIMEOUT", text)
    with pytest.raises(InputError, match="Give seconds"):
        step_timeout()
