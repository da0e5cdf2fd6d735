"""Section 8: an online step costs O(d²), and the running inverse stays accurate."""

import time
from collections.abc import Callable
from timeit import repeat

import numpy as np

from twbr_rllib.linear.certificate import mismatch_bound
from twbr_rllib.linear.ridge import Array, RidgeModel
from twbr_rllib.theory.finding import Finding, log_log_slope
from twbr_rllib.theory.samples import SCALED

DIMENSIONS = (32, 64, 128, 256, 512)
_OUTPUTS = 3


def inverse_error(updates: int, dimension: int) -> float:
    """The running inverse's distance from a direct one, relative to the latter's size."""
    features = _unit_rows(updates, dimension)
    model = RidgeModel.fit(features[:0], np.zeros((0, 1)), np.zeros(0), ridge=1.0)
    for feature in features:
        model.update(feature, feature[:1])
    direct = np.linalg.inv(np.eye(dimension) + features.T @ features)
    return float(np.linalg.norm(model.inverse - direct) / np.linalg.norm(direct))


def step_seconds(dimension: int, models: int) -> float:
    """To take in one row, and to certify one. With many models at once, Python's cost for each call drops out."""
    features, targets = _unit_rows(models, dimension)[:, None], _unit_rows(models, _OUTPUTS)[:, None]
    online, offline = (RidgeModel.fit(features, targets, np.ones((models, 1)), ridge=1.0) for _ in range(2))

    def step() -> None:
        online.update(features[:, 0], targets[:, 0])
        mismatch_bound(online, offline, features, SCALED)

    return _seconds(step) / models


def run() -> Finding:
    batched = [step_seconds(dimension, models=4 * (DIMENSIONS[-1] // dimension) ** 2) for dimension in DIMENSIONS]
    alone = [step_seconds(dimension, models=1) for dimension in DIMENSIONS]
    gram = np.eye(DIMENSIONS[-1]) + np.cov(_unit_rows(DIMENSIONS[-1], DIMENSIONS[-1]))
    numbers = {
        "slope": log_log_slope(DIMENSIONS, batched),
        "slope_alone": log_log_slope(DIMENSIONS, alone),
        "inversion_over_step": _seconds(lambda: np.linalg.inv(gram)) / alone[-1],
        "inverse_error": inverse_error(100_000, DIMENSIONS[0]),
    }
    sentences = [
        "From d = 32 to 512 a step's time has a log-log slope of {slope:.2f}, and of {slope_alone:.2f} with Python's "
        "cost for each call. At 512, inverting afresh takes {inversion_over_step:.0f} times as long.",
        "After 100,000 updates at d = 32, the running inverse has a relative error of {inverse_error:.1e}.",
    ]
    return Finding(numbers, [sentence.format(**numbers) for sentence in sentences])


def _seconds(work: Callable[[], object]) -> float:
    return min(repeat(work, timer=time.process_time, number=5, repeat=5)) / 5


def _unit_rows(count: int, dimension: int) -> Array:
    rows = np.random.default_rng(0).normal(size=(count, dimension))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
