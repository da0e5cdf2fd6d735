"""Whole linear runs, as a user starts them."""

import json
import re

import gymnasium
import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from tests.linear import own
from twbr_rllib.errors import InputError
from twbr_rllib.linear.assembly import build_linear_learner
from twbr_rllib.linear.features import NamedFeatures, indices_as_actions
from twbr_rllib.linear.files import HEADER_KEY, load_linear_policy, save_linear_policy
from twbr_rllib.linear.policy import LinearPolicy
from twbr_rllib.linear.problems import counterexample
from twbr_rllib.settings.resolve import resolve_run

CART = {
    "env": "CartPole-v1",
    "env_config": {"max_episode_steps": 30},
    "linear.features": "tests.linear.own:cart_features",
}


def log_random_episodes(env_id, path, episodes, **config):
    """A user's own log, in which a finite state or action is its index."""
    env, rows = gymnasium.make(env_id, **config), []
    env.action_space.seed(0)
    for episode in range(episodes):
        (state, _), done = env.reset(seed=episode), False
        while not done:
            action = env.action_space.sample()
            following, reward, ended, cut, _ = env.step(action)
            columns = {
                f"{name}_{index}": value
                for name, vector in (("obs", state), ("next_obs", following))
                for index, value in enumerate(np.atleast_1d(vector))
            }
            rows.append(columns | {"action": action, "reward": reward, "terminated": ended, "truncated": cut})
            state, done = following, ended or cut
    pd.DataFrame(rows).to_csv(path, index=False)
    return str(path)


@pytest.fixture(scope="module")
def cart_log(tmp_path_factory):
    return log_random_episodes("CartPole-v1", tmp_path_factory.mktemp("logs") / "cart.csv", 30)


@pytest.fixture
def run(twbr, tmp_path):
    def run(**values):
        (tmp_path / "task.yaml").write_text(json.dumps({"name": "task", "method": "twbr_linear"} | values))
        status, _, errors = twbr("run", tmp_path / "task.yaml", "--out", tmp_path / "out")
        assert status == 0, errors
        [policy] = (tmp_path / "out").rglob("*.safetensors")
        return pd.read_parquet(tmp_path / "out" / "runs.parquet").iloc[0], policy

    return run


def test_a_shipped_sweep_writes_the_four_tables_a_report_and_an_optimal_policy(twbr, tmp_path, cache_dir):
    cell = ("method=twbr_linear", "shift.level=0.4", "seeds=1", "data.rows=2000", "budget=400", "audit.episodes=10")
    assert twbr("run", "linear-strict", *cell, "--out", tmp_path)[0] == 0
    tables = {name: pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("runs", "progress", "gates", "episodes")}
    [path] = tmp_path.rglob("*.safetensors")
    policy = load_linear_policy(path)
    assert policy.hash == tables["gates"].query("verdict == 'pass'").policy_hash.iloc[-1]
    assert policy.hash == tables["progress"].deployed_hash.iloc[-1]
    assert counterexample(0.4).expected_return(policy, 0.9) == pytest.approx(9 - 0.025 * 3.6)  # it still explores
    assert set(tables["episodes"].episode_return) == {0, 9}
    assert tables["runs"].guaranteed.item()
    assert "A linear policy has no ONNX form" in twbr("export", tmp_path, "--out", tmp_path / "onnx")[2]
    assert twbr("report", tmp_path)[0] == 0
    assert "twbr_linear" in next(tmp_path.rglob("report.html")).read_text()


def test_a_discrete_environment_is_learned_from_a_log_with_one_hot_features(run, tmp_path):
    lake = {"desc": ["SHG", "FFF"], "max_episode_steps": 10}
    log = log_random_episodes("FrozenLake-v1", tmp_path / "slippery.csv", 200, **lake)
    task = {"env": "FrozenLake-v1", "env_config": lake | {"is_slippery": False}, "data": log, "priors": {"cloned": {}}}
    row, _ = run(**task, budget=1500, collect={"steps": 100}, gate={"enabled": False}, kl={"weight": 0.005})
    assert row.final_return > 0.7 * 0.9**3 > row.prior_return  # the goal is four steps away
    assert row.admit_rate == 0  # nothing slips on the target


def test_a_users_features_and_scripted_prior_run_and_the_policy_is_saved(run, cart_log):
    priors = {"lean": {"policy": "tests.linear.own:lean", "noise": 0}, "cloned": {}}
    values = {"linear.state_features": "tests.linear.own:cart_state", "gate.enabled": False, "kl.weight": 100}
    row, path = run(**CART, **values, data=cart_log, priors=priors, budget=600)
    assert (row.prior, row.prior_return) == ("lean", pytest.approx(10 * (1 - 0.9**30)))
    policy = load_linear_policy(path, "tests.linear.own:cart_features")
    states = np.random.default_rng(0).normal(0, [0.1, 0.5, 0.1, 0.8], (200, 4))
    preferred = policy.probabilities(policy.features.of_choices(states)).argmax(axis=1)
    assert np.mean(preferred == [own.lean(state) for state in states]) > 0.9  # the KL term holds it near the script


def test_a_box_is_played_with_the_listed_actions_and_a_saved_policy_is_a_prior(run, cache_dir):
    linear = {"features": "tests.linear.own:pendulum_features", "actions": [-2, 0, 2]}
    task = {"env": "Pendulum-v1", "env_config": {"max_episode_steps": 20}, "data": {"rows": 300}, "linear": linear}
    _, path = run(**task, budget=400)
    settings = resolve_run(task | {"method": "twbr_linear", "priors": {"last": {"path": str(path)}}})
    act = build_linear_learner(settings, cache_dir).priors()["last"].start_episode(np.random.default_rng(0))
    assert {act(np.zeros(3, np.float32)).item() for _ in range(50)} == {-2, 0, 2}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"linear.features": None}, "One-hot features need Discrete observations"),
        ({"linear.features": "tests.linear.own:too_long"}, "a vector of norm 2"),
        ({"linear.features": "tests.linear.own:one_row"}, "one vector for each row"),
        ({"linear.features": "tests.linear.own:cart_state"}, "must take a batch"),
        ({"linear.actions": [0, 1]}, "for a Box action space"),
        ({"env": "Pendulum-v1", "linear.actions": [0, 3]}, r"each between \[-2.0\] and \[2.0\]"),
        ({"prior_choice.blend": "mixture"}, "Set prior_choice.blend to product"),
        ({"linear.radius": "certified", "mismatch.window": 10}, "which would not hold"),
        ({"replay.reward": "relabel"}, "set linear.reward_bound"),
        ({"linear.radius": "certified", "linear.radius_scale": 0.1}, "never scaled"),
        ({"method": "twbr"}, "features is for the linear learner"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(values, message, cart_log, twbr, tmp_path):
    (tmp_path / "task.yaml").write_text(json.dumps({"method": "twbr_linear", "data": cart_log} | CART | values))
    status, _, errors = twbr("sweep", tmp_path / "task.yaml", "--dry-run", "--out", tmp_path / "out")
    assert status == 2
    assert re.search(message, errors)


def test_a_policy_file_that_is_newer_damaged_or_for_other_features_is_refused(tmp_path):
    name, path = "tests.linear.own:cart_features", tmp_path / "policy.safetensors"
    save_linear_policy(LinearPolicy(NamedFeatures(name, None, indices_as_actions(2), True), np.ones(10)), path)
    with pytest.raises(InputError, match="Pass it as `features`"):
        load_linear_policy(path)
    with pytest.raises(InputError, match="saved with other features"):
        load_linear_policy(path, counterexample().features)
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[HEADER_KEY])
    save_file(load_file(path), tmp_path / "newer", {HEADER_KEY: json.dumps(header | {"format_version": 2})})
    with pytest.raises(InputError, match="later release"):
        load_linear_policy(tmp_path / "newer", name)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="truncated"):
        load_linear_policy(path, name)
