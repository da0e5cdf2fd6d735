import numpy as np
import pandas as pd

from twbr_rllib.diagnose.support import Support
from twbr_rllib.records.transitions import Transitions

LEVER = ("--observations", "angle", "--actions", "torque")


def lever(seed, *, around=0.0):
    """Past an angle of 4 it leans on a spring, which a log around 0 never shows."""
    rng = np.random.default_rng(seed)
    angle, rows = around + rng.uniform(-0.5, 0.5, 10), []
    for _ in range(60):
        torque = 0.5 * (around - angle) + rng.uniform(-0.5, 0.5, 10)
        rows.append(pd.DataFrame({"episode": range(10), "angle": angle, "torque": torque}))
        angle = angle + torque - 0.3 * (angle - 4).clip(min=0)
    return pd.concat(rows).sort_values("episode", kind="stable")


def cloud(seed, scatter):
    points = np.random.default_rng(seed).normal(0, scatter, (1000, 12)).astype(np.float32)
    ends = np.arange(1000) % 100 == 99
    return Transitions(points[:, :9], points[:, 9:], points[:, 0], points[:, :9], np.zeros(1000, bool), ends)


def test_logs_that_never_meet_cannot_tell(diagnose):
    result = diagnose(lever(0), lever(1, around=6), columns=LEVER)
    assert (result["dynamics_verdict"], result["tested"], result["unfamiliar_rate"]) == ("cannot tell", False, 1)
    assert result["conclusion"].startswith("These logs cannot tell")


def test_a_log_that_dwells_on_one_spot_is_within_reach_and_still_remote():
    alike, dwelling = (Support.of(cloud(0, 1), cloud(1, scatter), span=1) for scatter in (1, 0.1))
    assert alike.shared.float().mean() > 0.8
    assert alike.covered().mean() > 0.9
    assert dwelling.old.distances(dwelling.new).max() < dwelling.old.reach()
    assert not dwelling.testable.any()
