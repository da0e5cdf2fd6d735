import itertools
import math

import numpy as np
import pytest

from twbr_rllib.bounds.changepoint import log_change_evidence


def test_evidence_averages_to_the_weight_of_the_points_so_far_over_all_orders():
    evidence = [math.exp(log_change_evidence(np.array(order))) for order in itertools.permutations(range(6))]
    assert np.mean(evidence) == pytest.approx(5 / 25)  # the sum of 20/((k + 19)(k + 20)) for k from 1 to 5


@pytest.mark.parametrize("direction", [1, -1])
def test_a_step_in_either_direction_is_strong_evidence(direction):
    values = np.random.default_rng(0).normal(0, 1, 30)
    assert log_change_evidence(values.argsort()) < 1
    values[22:] += 10 * direction
    assert log_change_evidence(values.argsort()) > math.log(1000)
