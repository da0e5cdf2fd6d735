import math

import numpy as np
import pytest

from twbr_rllib.bounds.interval import Bound, RunningLower
from twbr_rllib.bounds.student import STUDENT


def looks_taken(batches, last):
    """The size and the delta of each look."""
    looks = []
    spy = Bound("spy", lambda values, delta: looks.append((len(values), delta)) or -math.inf)
    running = RunningLower(spy, 0.06, None, first=3, last=last)
    looks.clear()
    for size in batches:
        running.extend([0.0] * size)
    return looks


def test_delta_is_split_evenly_over_a_known_number_of_looks():
    assert looks_taken([30], last=9) == [(size, pytest.approx(0.02)) for size in (3, 5, 9)]


def test_delta_is_split_harmonically_over_an_unknown_number():
    assert looks_taken([8], last=None) == [(3, 0.03), (5, pytest.approx(0.01)), (8, pytest.approx(0.005))]


def test_looks_do_not_depend_on_how_values_are_batched():
    assert looks_taken([1] * 40, last=40) == looks_taken([7, 20, 13], last=40)


def test_repeated_looks_keep_the_error_rate_that_peeking_breaks():
    samples = np.random.default_rng(0).normal(0, 1, (400, 40))
    peeking = np.mean([any(STUDENT.lower(row[:size], 0.1) > 0 for size in range(2, 41, 2)) for row in samples])
    errors = 0
    for row in samples:
        running = RunningLower(STUDENT, 0.1, None, first=2, last=40)
        running.extend(row)
        errors += running.lower > 0
    assert errors / len(samples) <= 0.1 < 0.25 < peeking
