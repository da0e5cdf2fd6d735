import json
import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import ray
import torch
from ray import tune

from tests.algorithm.tiny import ledge_values
from tests.envs import toys
from twbr_rllib import TWBR, TWBRConfig
from twbr_rllib.envs.factory import make_env
from twbr_rllib.errors import InputError
from twbr_rllib.experiments.cluster import local_ray
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.local import LocalEpisodes
from twbr_rllib.loop.run import Run
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.tables import read_table

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module", autouse=True)
def shared_ray(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, local_ray({"CPU": 2, "GPU": 0}):
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path_factory.mktemp("logs")))
        ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import the tests
        yield


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    return ledge_values(tmp_path_factory.mktemp("ledge"))


def config_of(values, **changes):
    return TWBRConfig().update_from_dict(values).training(**changes).debugging(seed=3, log_sys_usage=False)


def finish(algorithm):
    while not algorithm.train()["done"]:
        pass
    return algorithm.run.history


def sabotage(deep):
    """Makes the candidate jump off the ledge."""
    candidate = deep.candidate()
    deep.restart_from(replace(candidate, biases=(*candidate.biases[:-1], candidate.biases[-1] + np.float32([9, 0]))))


def wildest_actions(pool):
    return pool.foreach_env_runner(lambda runner: runner.env.unwrapped.wildest_action, local_env_runner=False)


@pytest.fixture(scope="module")
def sabotaged(values, tmp_path_factory):
    """A run on 2 + 2 remote workers and a remote learner, put through each call in which RLlib syncs weights."""
    checkpoint = tmp_path_factory.mktemp("checkpoint")
    algorithm = (
        config_of(values, collect={"episodes": 2})
        .env_runners(num_env_runners=2, num_cpus_per_env_runner=0.1)
        .evaluation(evaluation_num_env_runners=2, evaluation_interval=1, evaluation_duration=2)
        .learners(num_learners=1, num_cpus_per_learner=0.1)
        .build_algo()
    )
    while not algorithm.train()["done"]:
        algorithm.learner_group.foreach_learner(lambda learner: sabotage(learner.deep))
        algorithm.restore_from_path(algorithm.save_to_path(checkpoint))
        algorithm.set_state(algorithm.get_state())
        algorithm.env_runner_group.sync_weights(from_worker_or_learner_group=algorithm.learner_group)
    yield algorithm
    algorithm.stop()


def test_no_collector_ever_runs_a_sabotaged_candidate(sabotaged):
    history = sabotaged.run.history
    hashes = {purpose: {row.policy_hash for row in history.episodes if row.purpose == purpose} for purpose in Purpose}
    assert len(history.gates) >= 2
    assert {gate.verdict for gate in history.gates} == {"harmful"}
    assert len(hashes["prior"]) == 2
    assert hashes["collect"]
    assert hashes["collect"] <= hashes["prior"]  # either prior, since the choice between close ones may change
    assert not hashes["gate"] & (hashes["collect"] | hashes["audit"])


def test_only_the_evaluation_workers_environments_ever_felt_the_sabotage(sabotaged):
    collectors, evaluators = map(wildest_actions, (sabotaged.env_runner_group, sabotaged.eval_env_runner_group))
    assert len(collectors) == len(evaluators) == 2
    assert all(0 < action < 0.5 for action in collectors)
    assert all(action > 0.99 for action in evaluators)


def test_the_module_and_the_evaluation_are_of_the_deployed_policy(sabotaged):
    observations = torch.zeros(1, 2)
    assert abs(sabotaged.get_module().forward_inference({"obs": observations})["actions"].item()) < 0.2
    assert sabotaged.evaluate()["env_runners"]["episode_return_min"] > 8


def test_remote_workers_give_the_episodes_and_decisions_of_a_run_without_ray(sabotaged, cache_dir):
    learner = build_learner(sabotaged.settings, cache_dir)
    run = Run(sabotaged.settings, 10, learner, LocalEpisodes(make_env(sabotaged.settings)))
    while not run.done:
        run.step()
        sabotage(learner)
    assert run.history.episodes == sabotaged.run.history.episodes
    assert run.history.gates == sabotaged.run.history.gates


def test_an_environments_error_on_a_worker_reaches_the_user(sabotaged):
    def set_fault(fault):
        sabotaged.eval_env_runner_group.foreach_env_runner(
            lambda runner: vars(runner.env.unwrapped).update(fault=fault, steps=999)
        )

    set_fault("raises")
    with pytest.raises(RuntimeError, match="the motor burned out"):
        sabotaged.evaluate()
    set_fault(None)


def test_a_dead_workers_episodes_are_played_again(sabotaged):
    state, pool = sabotaged.get_state(), sabotaged.eval_env_runner_group
    expected = sabotaged.evaluate()
    sabotaged.set_state(state)
    pool.foreach_env_runner(
        lambda runner: vars(runner.env.unwrapped).update(fault="dies", steps=999),
        local_env_runner=False,
        remote_worker_ids=[1],
    )
    assert sabotaged.evaluate() == expected
    assert pool.healthy_worker_ids() == [2]


def test_a_restored_run_ends_as_an_undisturbed_one_does(values, tmp_path):
    algorithm = config_of(values, gate={"epsilon": "50%"}).build_algo()
    for _ in range(3):
        algorithm.train()
    algorithm.save(str(tmp_path))
    expected, restored = finish(algorithm), finish(TWBR.from_checkpoint(str(tmp_path)))
    assert "pass" in {gate.verdict for gate in expected.gates}
    assert (restored.episodes, restored.gates) == (expected.episodes, expected.gates)


def test_results_use_rllibs_keys_and_stop_at_the_budget(values):
    algorithm = config_of(values).build_algo()
    with pytest.raises(InputError, match="Call train"):
        algorithm.get_module()
    returns = [row.episode_return for row in finish(algorithm).episodes if row.purpose == "collect"]
    result = algorithm.train()
    assert (result["done"], result["num_env_steps_sampled_lifetime"]) == (True, 600)
    assert result["env_runners"]["episode_return_mean"] == pytest.approx(np.mean(returns))


def test_the_module_acts_as_the_deployed_policy_does(values):
    algorithm = config_of(values, method="naive").evaluation(evaluation_config={"explore": False}).build_algo()
    finish(algorithm)
    observations = np.random.default_rng(0).uniform(-1, 1, (5, 2)).astype(np.float32)
    deterministic = replace(algorithm.deployed_policy, deterministic=True)
    actions = algorithm.get_module().forward_inference({"obs": torch.tensor(observations)})["actions"]
    np.testing.assert_allclose(actions, deterministic.act(observations, None), atol=1e-6)
    assert algorithm.evaluate()["policy_hash"] == deterministic.hash


class MyLedge(gymnasium.Wrapper):
    def __init__(self, config):
        super().__init__(sys.modules["ledge"].make(flag=config["flag"]))


@pytest.mark.parametrize("env", ["my-ledge", MyLedge])
def test_an_environment_named_in_rllibs_ways_gets_its_config(values, env):
    tune.register_env("my-ledge", MyLedge)
    algorithm = config_of(values).environment(env, env_config={"flag": "mine"}).build_algo()
    algorithm.train()
    assert algorithm.env_runner.env.unwrapped.flag == "mine"


def test_a_remote_worker_builds_the_users_factory_with_its_dict_and_shift(values, tmp_path):
    log = "goal_x,goal_y,position,action,reward,episode\n"
    log += "".join(f"7,8,{2 * step},2,{2 * step + 2},{episode}\n" for episode in range(20) for step in range(4))
    (tmp_path / "cart.csv").write_text(log)
    cart = {
        "code": [toys.__file__],
        "env": "toys:cart",
        "env_config": {"observations": "dict"},
        "shift": {"kind": "toys:push", "level": 0.5, "range": [0, 2]},
        "data": {"paths": str(tmp_path / "cart.csv"), "columns": {"observations": ["goal*", "position"]}},
        "priors": {"steady": {"policy": "toys:two", "noise": 0}},
        "gate": {"baseline": 1e6},
        "budget": 120,
    }
    algorithm = config_of(values | cart).env_runners(num_env_runners=1, num_cpus_per_env_runner=0.1).build_algo()
    try:
        returns = {
            row.episode_return for row in finish(algorithm).episodes if row.purpose == "collect" and row.length == 4
        }
        [(reached, start)] = algorithm.env_runner_group.foreach_env_runner(
            lambda runner: (runner.env.unwrapped.position.item(), runner.env.reset()[0].tolist()),
            local_env_runner=False,
        )
    finally:
        algorithm.stop()
    assert returns == {3 + 6 + 9 + 12}  # each step is the prior's 2, and the shift's 1
    assert reached in (3, 6, 9, 12)
    assert start == [7, 8, 0]


def test_a_plain_tuner_searches_our_nested_settings(values, tmp_path):
    space = config_of(values, replay={"threshold": tune.uniform(0.2, 0.3)}, budget=tune.grid_search([400]))
    results = tune.Tuner(
        TWBR,
        param_space=space,
        tune_config=tune.TuneConfig(metric="env_runners/episode_return_mean", mode="max"),
        run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0),
    ).fit()
    best = results.get_best_result()
    assert best.metrics["num_env_steps_sampled_lifetime"] == 400
    assert best.metrics_dataframe["twbr/threshold"][0] == best.config["replay"]["threshold"]
    assert 0.2 <= best.config["replay"]["threshold"] <= 0.3
    assert TWBR.from_checkpoint(best.checkpoint).run.done


def test_a_sweep_connects_to_a_running_ray_and_leaves_it_running(values, tmp_path):
    file, address = tmp_path / "sweep.yaml", ray.get_runtime_context().gcs_address
    remote = {"num_env_runners": 1, "num_cpus_per_env_runner": 0.1, "num_learners": 1, "num_cpus_per_learner": 0.1}
    file.write_text(json.dumps(values | {"resources": remote}))
    command = [sys.executable, "-m", "twbr_rllib.cli", "sweep", file]
    subprocess.run([*command, "--address", address, "--out", tmp_path], check=True, timeout=200)
    assert list(read_table(tmp_path, "runs")["status"]) == ["finished"]
    assert ray.cluster_resources()["CPU"] == 2
