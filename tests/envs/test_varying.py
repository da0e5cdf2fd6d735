import numpy as np
import pytest
from scipy import stats

from twbr_rllib.envs.factory import make_env, physics_hash
from twbr_rllib.errors import InputError
from twbr_rllib.settings.schema import validated
from twbr_rllib.settings.task import TaskSettings


def drone(**shift):
    return make_env(validated(TaskSettings, {"env": "twbr/Drone-v0", "shift": {"kind": "payload", **shift}}))


def level_of(env, seed, **options):
    """As the simulator has it, which must be what `info` says."""
    info = env.reset(seed=seed, options=options)[1]
    level = 2 * (env.unwrapped.physics["mass"] - 1)
    assert info["shift_level"] == pytest.approx(level)
    return level


def test_a_spread_draws_levels_evenly_and_by_the_seed_alone():
    env = drone(level=0.6, spread=0.2)
    levels = [level_of(env, seed) for seed in range(100)]
    assert stats.kstest(levels, stats.uniform(0.4, 0.4).cdf).pvalue > 0.001
    assert level_of(drone(level=0.6, spread=0.2), 57) == levels[57]


@pytest.mark.parametrize(("steps", "levels"), [(100, [0.2, 0.2, 0.5, 0.8, 0.8]), (0, [0.2, 0.8, 0.8, 0.8, 0.8])])
def test_a_drift_follows_the_budget_spent_in_any_order(steps, levels):
    env = drone(level=0.2, drift={"to": 0.8, "start": 100, "steps": steps})
    assert [level_of(env, 0, twbr_steps=spent) for spent in (999, 200, 150, 100, 99)] == pytest.approx(levels[::-1])


def test_outside_a_run_a_drift_counts_its_own_steps():
    env = drone(drift={"to": 1, "steps": 10})
    env.reset(seed=0)
    for _ in range(4):
        env.step(np.zeros(3, np.float32))
    assert level_of(env, 0) == pytest.approx(0.4)


def test_the_fingerprint_tells_targets_apart_and_stays_through_their_episodes():
    envs = [drone(level=0.5), drone(level=0.5, spread=0.1), drone(level=0.5, spread=0.2)]
    before = list(map(physics_hash, envs))
    for env in envs:
        env.reset(seed=1)
    assert list(map(physics_hash, envs)) == before
    assert len(set(before)) == 3


@pytest.mark.parametrize(
    ("shift", "message"),
    [
        ({"level": 0.9, "spread": 0.2}, "leaves 0 to 1"),
        ({"level": 0.5, "spread": 0.2, "drift": {"to": 1}}, "leaves 0 to 1"),
        ({"drift": {"start": 5}}, "set shift.drift.to"),
        ({"kind": None, "drift": {"to": 1}}, "needs a kind"),
    ],
)
def test_a_variation_that_cannot_be_is_refused(shift, message):
    with pytest.raises(InputError, match=message):
        drone(**shift)
