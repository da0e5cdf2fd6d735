"""Whole runs on Pendulum, with a learner too small to learn much."""

import re
from pathlib import Path

import pytest
from gymnasium.wrappers import TransformReward

from tests.loop.test_real_runs import TINY
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.derivation import with_derived
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.settings.resolve import resolve_run
from twbr_rllib.settings.yaml_text import read_yaml

MANUAL = Path(__file__).parents[2] / "docs" / "mismatch.md"
REVERSED = {"shift.kind": "actuator", "shift.level": 1}


def finished(cache_dir, changes, methods=None):
    settings = with_derived(resolve_run(TINY | changes, methods), cache_dir)
    with make_env(settings) as env:
        run = Run(settings, describe(env).max_episode_steps, build_learner(settings, cache_dir), LocalEpisodes(env))
        while not run.done:
            run.step()
    return run


def test_the_manuals_plug_ins_run_from_outside_the_package(cache_dir, tmp_path):
    for language, name in (("python", "own_filter.py"), ("yaml", "own_filter.yaml")):
        (tmp_path / name).write_text(re.search(rf"```{language}\n(# {name}.*?)```", MANUAL.read_text(), re.S)[1])
    sweep = read_yaml(tmp_path / "own_filter.yaml")
    ours = {"method": sweep["method"], "code": [str(tmp_path / name) for name in sweep["code"]]}
    same, shifted = (finished(cache_dir, ours | shift, sweep["methods"]).summary() for shift in ({}, REVERSED))
    assert same.admit_rate > 0.5 > shifted.admit_rate


def test_a_run_says_that_it_fell_back_to_online_rows(cache_dir):
    run = finished(cache_dir, {"mismatch.min_rows": 1100})
    [notice] = [text for text in run.notices if "online rows only" in text]
    assert "1,100 online rows" in notice
    assert run.history.progress[1].admit_rate == 0
    assert run.history.progress[-1].admit_rate > 0.9


def with_offset(env, value):
    return TransformReward(env, lambda reward: reward + value)


def test_a_run_says_that_only_the_reward_differs(cache_dir):
    offset = {"shift": {"kind": f"{__name__}:with_offset", "level": 1, "range": [0, 5]}}
    assert any("replay.reward: relabel" in text for text in finished(cache_dir, offset).notices)
    assert not any("reward" in text for text in finished(cache_dir, REVERSED).notices)


def test_an_adaptive_threshold_moves_and_a_fixed_one_does_not(cache_dir):
    steady = REVERSED | {"regimes.enabled": False, "gate.enabled": False, "replay.threshold": 0.6}
    fixed, adaptive = (
        [row.threshold for row in finished(cache_dir, steady | {"replay.adaptive": on}).history.progress]
        for on in (False, True)
    )
    assert set(fixed) == {0.6} != set(adaptive)


@pytest.mark.parametrize("seed", [0, 1])
def test_with_the_random_filter_a_gated_run_still_holds_the_floor(cache_dir, seed):
    """The step size is reckless, so that the same run without a gate falls through the floor."""
    reckless = {"mismatch.estimator": "random", "learner.actor_step_size": 0.1, "kl.weight": 0, "seed": seed}
    task = reckless | {"shift.kind": "actuator", "shift.level": 0.05, "audit": {"episodes": 5}}
    gated, ungated = (finished(cache_dir, task | {"gate.enabled": on}).summary() for on in (True, False))
    assert gated.admit_rate == pytest.approx(0.5, abs=0.3)
    assert (gated.floor_violated, ungated.floor_violated) == (False, True)
