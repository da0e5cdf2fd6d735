"""Whole runs on the oven, counted on the oven."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.loop.golden.runs import facts
from tests.policies.foreign import normal
from tests.residual import oven
from tests.residual.test_policy import PI, actions, corrected
from twbr_rllib.checkpoints.file import dump_checkpoint, load_checkpoint
from twbr_rllib.errors import InputError
from twbr_rllib.jobs import diagnose, fine_tune
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.policies.files import save_policy
from twbr_rllib.policies.modes import without_noise
from twbr_rllib.settings.resolve import resolve_run

LIMITS = {"observations": {"air": [None, oven.LIMIT]}, "action_change": 15}
VALUES = oven.SMALL | {
    "env": "tests.residual.oven:make",
    "data": {"paths": "old.csv", "columns": oven.COLUMNS},
    "priors": {"pi": {"policy": "tests.residual.oven:PI"}},
    "limits": LIMITS,
    "budget": 1000,
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    oven.log().to_csv("old.csv", index=False)
    Path("oven.yaml").write_text(json.dumps(VALUES))


def tuned(env, **options):
    options = {"limits": LIMITS, "episodes": 40, "columns": oven.COLUMNS} | oven.SMALL | options
    return fine_tune(oven.log().drop(columns="reward"), env, oven.PI(), reward=oven.reward, **options)


def started(cache_dir, **changes):
    settings = resolve_run(VALUES | changes).with_paths_under(Path.cwd())
    learner = build_learner(settings, cache_dir)
    return Run(settings, oven.STEPS, learner, LocalEpisodes(oven.make())), learner


def hottest(env):
    return [max(air for air, _ in bake) for bake in env.unwrapped.bakes if bake]


def test_a_run_from_python_certifies_a_correction_that_stays_inside_the_limits(twbr):
    result = tuned(env := oven.make(), out="run")
    assert (result.answer, env.unwrapped.is_closed, len(hottest(env))) == ("certified", False, 40)
    assert 206 < max(hottest(env)) <= oven.LIMIT
    assert max(np.abs(np.diff([power for _, power in bake])).max() for bake in env.unwrapped.bakes if bake) <= 15
    assert result.episodes["takeovers"].sum() == pd.read_parquet("run/runs.parquet")["takeovers"].item() > 0
    assert pd.read_parquet("run/progress.parquet")["reach"].dropna().iloc[[0, -1]].diff().iloc[-1] > 0
    assert "The shield gave" in twbr("status", "run")[1]

    certificate = result.export("deploy")
    assert set(certificate["sha256"]) == {"correction.onnx", "example.py", "policy.safetensors"}
    assert (certificate["interface"]["state_size"], certificate["limits"]["action_change"]) == (2, [15])
    wrapped = runpy.run_path("deploy/example.py")["corrected"]
    tested = result.episodes.query("purpose == 'gate' and policy_hash == @certificate['policy_hash']").iloc[0]
    ours, alone = (np.array(list(oven.play(env, act, int(tested.seed)))) for act in (wrapped(oven.PI()), oven.PI()))
    assert ours[:, -1].sum() == pytest.approx(tested.episode_return, abs=1e-3)
    assert ours[:, -1].sum() > 0.8 * alone[:, -1].sum()

    with pytest.raises(InputError, match="holds a run already"):
        tuned(env, out="run")
    with pytest.raises(InputError, match=r"cannot go on, since this has changed: `gate\.delta`"):
        tuned(env, out="run", resume=True, gate={"delta": 0.1})
    played = len(hottest(env))
    assert (tuned(env, out="run", resume=True).statement, len(hottest(env))) == (result.statement, played)


def test_without_the_shield_candidates_cross_the_limit():
    result = tuned(env := oven.make(), limits=LIMITS | {"shield": False})
    crossed = [air > oven.LIMIT for air in hottest(env)]
    assert any(crossed)
    assert result.episodes["failed"].tolist() == crossed


QUICK = {"episodes": 12, "residual": {"enabled": True}, "learner": {"update_ratio": 0}, "columns": oven.COLUMNS}


def test_a_closure_starts_every_episode_with_the_memory_that_it_was_given():
    pi, env = oven.PI(), oven.make()
    fine_tune(oven.log(), env, lambda observation: pi(observation), **oven.SMALL | QUICK)
    first_powers = [bake[0][1] for bake in env.unwrapped.bakes if bake]
    assert (pi.integral, max(first_powers) < 45 + 1.75 * 8.5) == (45, True)


def test_a_controller_whose_memory_outlives_an_episode_never_drives_the_plant(monkeypatch):
    monkeypatch.setattr(oven, "_shared", oven.PI())
    with pytest.raises(InputError, match="gave other commands when it met the same episode again"):
        fine_tune(oven.log(), env := oven.make(), oven.shared_pi, **oven.SMALL | QUICK)
    assert not hottest(env)


def test_a_limit_that_the_controller_cannot_keep_ends_the_run_after_its_first_episodes():
    log, columns = oven.log().rename(columns={"air": "TI.101.PV"}), {"observations": ["TI.101.PV", "element"]}
    options = oven.SMALL | QUICK | {"columns": oven.COLUMNS | columns}
    with pytest.raises(InputError, match=r"reached \S+, past 190\. The prior failed in most of its own episodes"):
        fine_tune(log, env := oven.make(), oven.PI, limits={"observations": {"TI.101.PV": [None, 190]}}, **options)
    assert len(hottest(env)) <= 4


def test_python_code_with_added_noise_is_not_exported_without_it():
    priors = {"pi": {"policy": "tests.residual.oven:PI", "noise": 0.1}}
    result = fine_tune(oven.log(), oven.make, priors=priors, limits={"action_change": 5}, **oven.SMALL | QUICK)
    with pytest.raises(InputError, match="cannot be written as ONNX"):
        result.export("deploy")


def test_a_call_that_was_refused_leaves_no_model_for_the_next_to_play():
    from stable_baselines3 import PPO

    first, second = (PPO("MlpPolicy", oven.make(), seed=seed) for seed in (0, 1))
    second.policy.action_net.bias.data += 40
    options = oven.SMALL | QUICK | {"out": "run"}
    with pytest.raises(InputError, match="is no observation"):
        fine_tune(oven.log(), oven.make, first, limits={"observations": {"aire": [0, 1]}}, **options)
    fine_tune(oven.log(), env := oven.make(), second, **options)
    assert min(power for bake in env.unwrapped.bakes for _, power in bake) > 39


def test_an_export_brings_no_limits_that_the_new_run_does_not_declare(twbr):
    save_policy(corrected(PI, change=5.0), "first.safetensors")
    status, _, errors = twbr("run", "oven.yaml", "priors.pi.path=first.safetensors", "limits.action_change=null")
    assert (status, "Declare them under `limits` again" in errors) == (2, True)


def test_the_first_candidate_is_the_prior(cache_dir):
    _, learner = started(cache_dir, limits={})
    observations = np.float32([200, 245]) + 5 * normal(20, 2)
    ours, theirs = (
        actions(each, observations) for each in (without_noise(learner.candidate()), learner.priors()["pi"])
    )
    np.testing.assert_array_equal(ours, theirs)


def test_a_resumed_run_goes_on_exactly(cache_dir):
    (run, learner), (twin, twins_learner) = (started(cache_dir, budget=400, collect={"steps": 100}) for _ in range(2))
    run.step()
    run.step()
    assert learner.candidate().shield is not None
    load_checkpoint(dump_checkpoint(run, learner), twin, twins_learner)
    run.step()
    twin.step()
    assert facts(twin, twins_learner) == facts(run, learner)


def test_the_dry_run_says_how_far_trials_stray(twbr):
    """The reach is 0.3 of 50, and the noise has its least size, 0.04 of 50, of which 2.5 are allowed."""
    text = " ".join(twbr("sweep", "oven.yaml", "--dry-run")[1].split())
    assert "by at most 20 in `power`, noise included. That has a standard deviation of up to 2 in `power`" in text
    assert "may grow to 100 in `power`" in text
    assert "may grow" not in twbr("sweep", "oven.yaml", "residual.max_reach=0.3", "--dry-run")[1]


def test_every_command_that_reads_logs_lists_their_columns(twbr):
    Path("oven.yaml").write_text(json.dumps(VALUES | {"pretrain": {"cloning_updates": 1, "offline_updates": 1}}))
    for command in (
        "sweep oven.yaml --dry-run",
        "pretrain old.csv --config oven.yaml --out priors",
        "diagnose old.csv old.csv --config oven.yaml",
        "batch init oven.yaml --out rig budget=3000",
    ):
        assert "observations air, element actions power" in " ".join(" ".join(twbr(*command.split())[1:]).split())


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("limits.observations={aire: [0, 1]}", "`aire` is no observation. Did you mean `air`?"),
        ("limits.observations={2: [0, 1]}", "an index from 0 to 1"),
        ("limits.observations={0: [0, 300]}", "`air` and `0`, which are one column"),
        ("limits.observations={air: [300, 0]}", "the lowest below the highest"),
        ("limits.action_change=[1, 2]", "has 2 numbers, but an action has 1"),
        ("limits.action_change=0", "greater than 0"),
        ("residual=false", "limits needs a residual policy"),
        ("priors.pi={policy: null, external: true}", "`pi` is external, so twbr cannot play it"),
    ],
)
def test_what_cannot_hold_is_refused_before_any_episode(twbr, argument, message):
    status, _, errors = twbr("run", "oven.yaml", argument)
    assert (status, Path("results/oven/runs.parquet").exists()) == (2, False)
    assert message in " ".join(errors.split())


def test_a_diagnosis_takes_two_frames():
    rng = np.random.default_rng(0)
    old, new = (oven.log(heater, 40, lambda: lambda _: rng.uniform(20, 80)) for heater in (1.0, 0.9))
    old, new = (log.drop(columns="reward") for log in (old, new))
    found = diagnose(old, new, columns=oven.COLUMNS, mismatch={"hidden": [32], "pretrain_updates": 500})
    assert "constant" not in str(found)
    assert "`power` on `element` is 0.90 times what it was" in " ".join(str(found).split())
