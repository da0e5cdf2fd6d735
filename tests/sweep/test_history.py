"""One history everywhere: in the data, in the environment, for priors and in the export."""

import json

import numpy as np
import onnx
import pytest
import ray
from onnx import parser

from tests.algorithm.tiny import TINY
from tests.policies.foreign import imported
from twbr_rllib import TWBRConfig
from twbr_rllib.data.collection import collect
from twbr_rllib.data.loading import load_offline
from twbr_rllib.data.recipes import behaviour_file, recipe_policies
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.twins import twin_rows
from twbr_rllib.errors import InputError
from twbr_rllib.policies.files import load_any_policy
from twbr_rllib.policies.imported import session_of
from twbr_rllib.policies.priors import load_prior
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.records.episodes import Purpose, episode_seed
from twbr_rllib.records.history import with_histories
from twbr_rllib.settings.task import PriorSettings, TaskSettings
from twbr_rllib.sweep.cluster import local_ray

PLAIN = TaskSettings(env="Pendulum-v1", data={"recipe": "expert", "rows": 500})
REMEMBERING = PLAIN.model_copy(update={"history": 3})
RUN = {**TINY, "env": PLAIN.env, "data": {"recipe": "expert", "rows": 500}, "history": 3, "budget": 2400}


def damping(observation):
    _, _, speed = observation
    return -speed


def play(task, prior):
    with make_env(task) as env:
        return play_episode(env, load_prior(prior, describe(env)), seed=0).transitions


def test_offline_rows_hold_the_histories_that_the_environment_shows(tmp_path):
    offline = load_offline(REMEMBERING, tmp_path).transitions
    with make_env(REMEMBERING) as env:
        online = collect(env, recipe_policies(REMEMBERING, describe(env)), 500, 0)
    assert offline.observations.shape == (500, 11)
    for name in ("observations", "next_observations"):
        # The widened policy sums in another order, so its episodes differ by rounding.
        assert getattr(offline, name) == pytest.approx(getattr(online, name), abs=1e-3)


def test_they_agree_to_the_bit_on_a_system_that_computes_in_doubles():
    def recorded(history):
        with make_env(TaskSettings(env="Hopper-v5", history=history)) as env:
            return collect(env, [UniformPolicy(describe(env))], 100, 0)

    assert with_histories(recorded(1), 4).content_hash() == recorded(4).content_hash()


def test_twin_rows_keep_their_own_past(tmp_path):
    rows = load_offline(REMEMBERING, tmp_path).transitions[::50]
    with make_env(REMEMBERING) as env:
        assert twin_rows(env, rows).next_observations == pytest.approx(rows.next_observations, abs=1e-5)


@pytest.mark.parametrize("shape", ["[N, 3]", "[3]", "[N, M]"])
def test_an_onnx_prior_of_the_present_acts_as_without_a_history(tmp_path, shape):
    graph = f"(float{shape} x) => (float[N] y) <float[3, 1] w = {{0, -1, -0.5}}> {{ y = MatMul(x, w) }}"
    onnx.save(parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> policy {graph}'), tmp_path / "model")
    prior = PriorSettings(path=str(tmp_path / "model"))
    assert play(REMEMBERING, prior).actions == pytest.approx(play(PLAIN, prior).actions, abs=1e-4)


def test_a_scripted_prior_is_given_the_present_observation():
    prior = PriorSettings(policy=f"{__name__}:damping")
    assert np.array_equal(play(REMEMBERING, prior).actions, play(PLAIN, prior).actions)


def test_a_prior_of_neither_size_is_refused():
    with make_env(REMEMBERING) as env, pytest.raises(InputError, match=r"maps 17 .* has 3 .* history of 11 numbers"):
        imported(behaviour_file("HalfCheetah-v5", "medium"), describe(env))


def test_the_export_plays_on_plain_observations_as_evaluate_does(twbr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run.yaml").write_text(json.dumps(RUN | {"gate": {"enabled": False}, "audit": {"episodes": 0}}))
    for command in (("run", "run.yaml", "--out", "results"), ("export", "results", "--out", "out")):
        status, _, errors = twbr(*command)
        assert status == 0, errors
    evaluate = ("evaluate", "out/policy.safetensors", "--env", PLAIN.env, "--episodes", 2, "--deterministic", "--json")
    assert "`history`" in twbr(*evaluate)[2]
    expected = json.loads(twbr(*evaluate, "--history", 3)[1])["returns"][0]

    remember, act = (session_of((tmp_path / "out" / name).read_bytes()).run for name in ("history.onnx", "policy.onnx"))
    env, seed = make_env(PLAIN), episode_seed(0, Purpose.AUDIT, 0)
    observation, total, histories = env.reset(seed=seed)[0], 0.0, []
    history, action = np.ones((1, 11), np.float32), np.ones((1, 1), np.float32)
    for step in range(200):
        inputs = {"last_history": history, "last_action": action, "is_first": [[step == 0]]}
        [history] = remember(None, inputs | {"observation": observation[None]})
        [action] = act(None, {"observation": history})
        observation, reward, *_ = env.step(action[0])
        total, histories = total + reward, [*histories, history[0]]
    assert total == pytest.approx(expected, rel=1e-3)
    policy = load_any_policy("out/policy.safetensors")
    shown = play_episode(make_env(REMEMBERING), policy, seed).transitions.observations
    assert np.array(histories[:20]) == pytest.approx(shown[:20], abs=1e-4)


@pytest.mark.ray
def test_a_remote_worker_shows_the_same_histories():
    config = TWBRConfig().update_from_dict(RUN)
    policy = UniformPolicy(config.system())
    with local_ray({"CPU": 1, "GPU": 0}):
        worker = ray.remote(config.env_runner_cls).remote(config=config)
        request = {"purpose": Purpose.COLLECT, "seeds": [0], "max_steps": 200, "steps": 0, "timeout": 0}
        [episode] = ray.get(worker.sample.remote(policy=policy, **request))
    plain = play_episode(make_env(PLAIN), policy, 0).transitions
    assert episode.transitions.content_hash() == with_histories(plain, 3).content_hash()
