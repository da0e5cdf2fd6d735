"""The controller with the deep learner on Pendulum, in runs of about a second."""

import pytest

from twbr_rllib.data.recipes import behaviour_file
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.shifts import actuator
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.derivation import with_derived
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.policies.modes import without_noise
from twbr_rllib.settings.run import RunSettings

TINY = {
    "env": "Pendulum-v1",
    "data": {"recipe": "expert", "rows": 6000},
    "budget": 3000,
    "networks": {"hidden": [32, 32]},
    "learner": {"batch_size": 64, "update_ratio": 0.1, "critic_warmup": 50},
    "pretrain": {"cloning_updates": 1000, "offline_updates": 200},
    "mismatch": {"hidden": [32, 32], "pretrain_updates": 800, "updates": 60, "batch_size": 64},
    "replay": {"refresh_every": 400, "pool_rows": 2048},
    "prior_choice": {"episodes": 2},
    "audit": {"episodes": 0},
}
IDLE = {"idle": {"policy": "tests.loop.scripts:idle"}}


def iterations(cache_dir, **changes):
    """Yields the run and its environment after each iteration."""
    settings = with_derived(RunSettings(**TINY | changes), cache_dir)
    with make_env(settings) as env:
        run = Run(settings, describe(env).max_episode_steps, build_learner(settings, cache_dir), LocalEpisodes(env))
        while not run.done:
            run.step()
            yield run, env


def progress(cache_dir, **changes):
    *_, (run, _) = iterations(cache_dir, **changes)
    return run.history.progress


@pytest.mark.parametrize(
    ("prior", "level", "regime"), [("offline", 0, "I"), ("offline", 1, "II"), ("cloned", 0, "III"), ("cloned", 1, "IV")]
)
def test_real_runs_reach_each_regime(cache_dir, prior, level, regime):
    # Under a reversed motor, doing nothing beats both trained priors.
    priors = {prior: {}} | (IDLE if level == 0 else {})
    last = progress(cache_dir, priors=priors, shift={"kind": "actuator", "level": level})[-1]
    assert (last.prior, last.regime) == (prior, regime)


def test_a_scripted_prior_is_deployed_where_it_is_the_best(cache_dir):
    rows = progress(
        cache_dir,
        priors={"cloned": {}} | IDLE,
        shift={"kind": "actuator", "level": 1},
        budget=4000,
        prior_choice={"episodes": 6},
    )
    assert rows[0].prior == "idle"


def test_a_run_leaves_a_low_overlap_regime_as_its_data_grows(cache_dir):
    rows = progress(
        cache_dir,
        data={"recipe": "medium", "rows": 6000},
        env_config={"max_episode_steps": 20},
        collect={"steps": 100},
        replay={"threshold": 0.0045, "refresh_every": 100, "pool_rows": 2048},
    )
    assert rows[1].regime in ("II", "IV")
    assert rows[-1].regime in ("I", "III")


@pytest.mark.parametrize(("gain", "alarms"), [(1, 0), (-1, 1)])
def test_the_watch_catches_a_motor_that_reverses_under_a_policy_with_a_long_record(cache_dir, gain, alarms):
    changed_at = alarm_at = None
    learner = TINY["learner"] | {"update_ratio": 0.02}
    for run, env in iterations(cache_dir, budget=10000, gate={"count": 1, "trials": False}, learner=learner):
        if changed_at is None and run.steps >= 5000:
            changed_at = run.steps
            actuator.apply(env, gain)
        if alarm_at is None and run.summary().drift_alarms:
            alarm_at = next(row.steps for row in reversed(run.history.episodes) if row.purpose == "collect")
    assert run.summary().drift_alarms == alarms
    if alarms:
        assert changed_at < alarm_at <= changed_at + 10 * 200
        assert run.history.gates[-1].floor < -1000


def test_the_actor_takes_the_layers_of_a_policy_that_twbr_trained_earlier(cache_dir):
    hopper = {"env": "Hopper-v5", "data": {"recipe": "medium", "rows": 200}}
    earlier = {"old": {"path": str(behaviour_file("Hopper-v5", "expert"))}}  # it has two layers of 128
    assert with_derived(RunSettings(**hopper), cache_dir).networks.hidden == (64, 64)
    assert with_derived(RunSettings(**hopper, priors=earlier), cache_dir).networks.hidden == (128, 128)


@pytest.mark.parametrize("is_noise_free", [False, True])
def test_audits_may_drop_the_noise_and_change_nothing_else(cache_dir, is_noise_free):
    noisy = {"budget": 1200, "gate": {"enabled": False, "deterministic": False}}
    *_, (run, _) = iterations(cache_dir, audit={"episodes": 1, "deterministic": is_noise_free}, **noisy)
    audits = {row.policy_hash for row in run.history.episodes if row.purpose == "audit"}
    assert (without_noise(run.deployed).hash in audits, run.deployed.hash in audits) == (
        is_noise_free,
        not is_noise_free,
    )
    assert run.deployed.hash == progress(cache_dir, **noisy)[-1].deployed_hash
    played = [row.episode_return for row in run.history.episodes if row.purpose != "audit"]
    assert run.summary().worst_episode == min(played)
