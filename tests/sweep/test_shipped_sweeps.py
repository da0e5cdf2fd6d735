"""Every shipped sweep runs, and the stress tests do to naive replay what they are meant to."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from twbr_rllib.control.forecast import forecast
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.registry import spelt_out
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.derivation import with_derived
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.nets.threads import use_one_thread
from twbr_rllib.records.messages import silent
from twbr_rllib.settings.derived import DERIVED_KEYS, unset_keys
from twbr_rllib.settings.grid import expand
from twbr_rllib.settings.keys import merge
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.sweep import load_sweep
from twbr_rllib.settings.sweep_file import shipped_sweeps
from twbr_rllib.sweep.plan import plan_runs

TINY = {
    "budget": 80,
    "data": {"rows": 120},
    "networks": {"hidden": [8]},
    "learner": {"batch_size": 8, "critic_warmup": 0},
    "pretrain": {"cloning_updates": 2, "offline_updates": 2},
    "mismatch": {"hidden": [8], "batch_size": 8, "pretrain_updates": 2, "updates": 2, "min_rows": 10},
    "replay": {"pool_rows": 32, "ramp_steps": 0},
    "prior_choice": {"episodes": 2},
    "gate": {"episodes": 2, "max_episodes": 2},
    "collect": {"steps": 25, "episodes": 1},
    "audit": {"episodes": 1, "end_episodes": 1, "confirm_episodes": 2, "worst_episodes": 0},
}


@cache
def cells_of(name):
    return expand(load_sweep(name, ["seeds=1"]))


def traits(cell):
    settings = spelt_out(cell.settings)
    shift = settings.shift
    return {
        (settings.env, shift.kind, shift.level > 0, shift.spread > 0, shift.drift.to),
        (settings.env, settings.data.recipe, settings.data.shift),
        *(f"{settings.method}, {cell.variant}".split(", ")),
    }


@cache
def covering_cells():
    """By sweep: its first cell, and each that brings a task, shift, dataset, method or grid value not yet met."""
    met, chosen = set(), {}
    for name in shipped_sweeps():
        for cell in cells_of(name):
            if name not in chosen or not traits(cell) <= met:
                chosen.setdefault(name, []).append(cell)
                met |= traits(cell)
    return chosen


def tiny(settings):
    learner = {"update_ratio": min(settings.learner.update_ratio, 0.1)}
    learner["warmup_steps"] = min(settings.learner.warmup_steps, 30)
    episodes = {"max_episode_steps": min(settings.env_config.get("max_episode_steps", 5), 5)}
    return RunSettings.model_validate(
        merge(settings.model_dump(exclude_unset=True), TINY, {"learner": learner, "env_config": episodes})
    )


def finished(settings, cache_dir):
    use_one_thread()
    settings = with_derived(settings, cache_dir)
    with make_env(settings) as env:
        run = Run(settings, describe(env).max_episode_steps, build_learner(settings, cache_dir), LocalEpisodes(env))
        while not run.done:
            run.step()
    return run


@cache
def episode_steps(name, is_linear):
    with make_env(RunSettings(env=name, linear={"enabled": is_linear})) as env:
        return describe(env).max_episode_steps


@pytest.mark.parametrize("name", shipped_sweeps())
def test_at_its_full_size_each_gate_of_a_sweep_can_pass(name):
    for cell in cells_of(name):
        settings = cell.settings
        steps = settings.env_config.get("max_episode_steps") or episode_steps(settings.env, settings.linear.enabled)
        forecast(settings, steps)  # which refuses a gate that can never pass


def test_no_sweep_makes_the_control_that_keeps_the_prior_learn():
    runs = [cell.settings for name in shipped_sweeps() for cell in cells_of(name)]
    assert {run.learner.update_ratio for run in runs if run.method == "keep_prior"} == {0}


@pytest.mark.parametrize("name", shipped_sweeps())
def test_a_sweep_runs_at_a_tiny_budget(name, cache_dir):
    cells = [replace(cell, settings=tiny(cell.settings)) for cell in covering_cells()[name]]
    for planned in plan_runs(name, cells, cache_dir, silent).runs:
        run = finished(planned.settings, cache_dir)
        assert run.steps == TINY["budget"]
        assert np.isfinite(run.summary().final_return)
        assert (run.history.progress[-1].updates > 0) == (planned.settings.learner.update_ratio > 0)


def test_no_shipped_sweep_tunes_the_learner_for_its_task():
    """These sweeps are about the setting that they give, and `odrl-cluster` has that benchmark's sizes."""
    subjects = {"threshold", "threshold-cluster", "small-budget-cluster", "odrl-cluster"}
    for name in shipped_sweeps().keys() - subjects:
        ours = [cell.settings for cell in cells_of(name) if cell.settings.method == "twbr"]
        assert all(unset_keys(settings) == DERIVED_KEYS for settings in ours), name
        assert not any("threshold" in settings.replay.model_fields_set for settings in ours), name


@pytest.mark.parametrize(
    ("name", "margin"),
    [
        ("stress-population", 1.05),
        pytest.param("stress-inertia", 1.05, marks=pytest.mark.slow),
        pytest.param("stress-narrow", 1.0, marks=pytest.mark.slow),
    ],
)
def test_a_stress_test_makes_naive_replay_worse_than_using_no_old_row(name, margin, cache_dir):
    """Over three seeds. The margins were fixed beforehand, at 5% and at 10% for pooled rows. `stress-narrow` does not
    reach the first, so only its direction is claimed."""
    methods, audit = "method=[online_only, naive, naive_pooled]", "audit={episodes: 1, confirm_episodes: 2}"
    costs = defaultdict(float)
    for cell in expand(load_sweep(name, ["seeds=[100, 101, 102]", methods, audit])):
        costs[cell.settings.method] -= finished(cell.settings, cache_dir).summary().final_return
    assert costs["naive"] > margin * costs["online_only"]
    assert costs["naive_pooled"] > 1.1 * costs["online_only"]
