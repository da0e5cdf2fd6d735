"""The same system in other units is the same problem."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.derivation import with_derived
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.settings.resolve import resolve_run

STEPS = 20
SHORT_PRETRAINING = {"pretrain": {"cloning_updates": 200, "offline_updates": 100}, "mismatch.pretrain_updates": 200}


class Cart(gymnasium.Env):
    """A unit is a pair: what a number is multiplied by, and what is then added."""

    def __init__(self, reward=1.0, observation=(1.0, 0.0), action=(1.0, 0.0), gain=0.8):
        self._reward, self._observation, self._action, self._gain = reward, observation, action, gain
        self.observation_space = Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = Box(action[1] - action[0], action[1] + action[0], (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self._steps = self.np_random.uniform(0.8, 1, 2), 0
        return self._observed(), {}

    def step(self, action):
        push, (place, speed) = (float(action[0]) - self._action[1]) / self._action[0], self.state
        self.state, self._steps = (
            np.array([place + 0.2 * speed, 0.9 * speed + 0.3 * self._gain * push]),
            self._steps + 1,
        )
        return self._observed(), -self._reward * abs(self.state[0]), False, self._steps == STEPS, {}

    def _observed(self):
        return np.float32(self._observation[0] * self.state + self._observation[1])


def make(**units):
    return gymnasium.wrappers.TimeLimit(Cart(**units), STEPS)


def record(path, units):
    env, rng, rows = Cart(**units, gain=1.0), np.random.default_rng(0), []
    for seed in range(60):
        observation, _ = env.reset(seed=seed)
        for _ in range(STEPS):
            push = np.clip(-0.2 * env.state.sum() + rng.normal(0, 0.4), -1, 1)
            action = env.action_space.low + (env.action_space.high - env.action_space.low) * np.float32(push + 1) / 2
            following, reward, ended, is_cut, _ = env.step(action)
            rows.append((observation, action, reward, following, ended, is_cut))
            observation = following
    names = ("observations", "actions", "rewards", "next_observations", "terminations", "truncations")
    np.savez(path, **dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))


def finished(folder, cache_dir, **units):
    """A default run, and its episodes' returns in the plain unit."""
    record(folder / "old.npz", units)
    values = {"env": f"{__name__}:make", "env_config": units, "data": str(folder / "old.npz"), "budget": 25 * STEPS}
    settings = with_derived(resolve_run(values | SHORT_PRETRAINING), cache_dir)
    run = Run(settings, STEPS, build_learner(settings, cache_dir), LocalEpisodes(make(**units)))
    while not run.done:
        run.step()
    return run, np.array([row.episode_return for row in run.history.episodes]) / units.get("reward", 1)


@pytest.fixture(scope="module")
def plain(tmp_path_factory, cache_dir):
    run, returns = finished(tmp_path_factory.mktemp("plain"), cache_dir)
    assert returns[-3:].mean() > 0.7 * returns[:4].mean()  # or there would be nothing to be the same
    assert max(row.model_trust or 0 for row in run.history.progress) > 0.5
    return run, returns


@pytest.mark.parametrize("power", [10, -10])
def test_scaling_by_powers_of_two_which_rounds_nothing_gives_the_very_same_run(plain, tmp_path, cache_dir, power):
    units = {"reward": 2.0**power, "observation": (2.0**-power, 0.0), "action": (2.0**power, 0.0)}
    np.testing.assert_array_equal(finished(tmp_path, cache_dir, **units)[1], plain[1])


def test_other_scales_and_offsets_change_nothing_but_rounding(plain, tmp_path, cache_dir):
    """Learning amplifies rounding until it acts like another seed. So this compares the episodes before any update,
    and the first after some hundreds."""
    units = {"reward": 1000.0, "observation": (300.0, -273.0), "action": (50.0, 50.0)}
    (usual, expected), (_, returns) = plain, finished(tmp_path, cache_dir, **units)
    unlearned = usual.history.progress[1].steps // STEPS
    np.testing.assert_allclose(returns[:unlearned], expected[:unlearned], rtol=1e-3)
    gain, expected_gain = (each[unlearned] - each[:unlearned].mean() for each in (returns, expected))
    assert gain == pytest.approx(expected_gain, rel=0.1)
    assert returns[-3:].mean() > 0.7 * returns[:4].mean()
