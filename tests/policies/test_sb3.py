"""Expected actions come from Stable-Baselines3 itself."""

import json
import pickle
import zipfile

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from tests.envs.toys import shifted
from tests.policies.foreign import actions, imported, normal
from twbr_rllib.envs.factory import describe
from twbr_rllib.errors import InputError
from twbr_rllib.policies.files import load_any_policy, save_policy
from twbr_rllib.policies.obs_stats import HOW_TO_SAVE
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.records.messages import System

ARM = System(3, (0.0, -0.3), (10.0, 0.1), 5)
OBSERVATIONS = 3 * normal(50, 3)


class Arm(gymnasium.Env):
    action_space = spaces.Box(np.float32(ARM.action_low), np.float32(ARM.action_high))

    def __init__(self, parts=False):
        vectors = {"speed": spaces.Box(-9, 9, (1,)), "angle": spaces.Box(-9, 9, (2,))}
        self.observation_space = spaces.Dict(vectors) if parts else spaces.Box(-9, 9, (3,))


class Doubling(FlattenExtractor):
    pass


def saved(path, algorithm, env=None, options=None, **arguments):
    """Its weights are scattered, since a new model's actions are all near the middle."""
    env, sizes = env or Arm(), {} if algorithm is PPO else {"buffer_size": 2}
    kind = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    model = algorithm(kind, env, policy_kwargs={"net_arch": [8, 6]} | (options or {}), seed=0, **sizes, **arguments)
    for parameter in model.policy.parameters():
        parameter.data.normal_(0, 0.4)
    model.save(path / "model.zip")
    return model, path / "model.zip"


@pytest.mark.parametrize(
    ("algorithm", "options", "arguments"),
    [
        (SAC, {}, {}),
        (SAC, {"net_arch": [4] * 6, "activation_fn": torch.nn.SiLU}, {}),
        (SAC, {"clip_mean": 0.3}, {"use_sde": True}),
        (SAC, {"clip_mean": 0.0, "activation_fn": torch.nn.ELU}, {"use_sde": True}),
        (TD3, {"activation_fn": torch.nn.LeakyReLU}, {}),
        (PPO, {}, {}),
        (PPO, {"net_arch": []}, {}),
        (PPO, {"squash_output": True}, {"use_sde": True}),
    ],
)
def test_a_model_acts_as_it_does_in_its_library(tmp_path, algorithm, options, arguments):
    model, path = saved(tmp_path, algorithm, options=options, **arguments)
    expected = model.predict(OBSERVATIONS, deterministic=True)[0]
    assert np.ptp(expected, axis=0).max() > 1e-3
    np.testing.assert_allclose(actions(imported(path, ARM, noise=0), OBSERVATIONS), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("algorithm", [SAC, PPO])
def test_a_stochastic_model_keeps_its_own_noise_also_in_our_file(tmp_path, algorithm):
    model, path = saved(tmp_path, algorithm)
    torch.manual_seed(1)
    expected = model.predict(OBSERVATIONS)[0]
    torch.manual_seed(1)
    noise = torch.randn(50, 2).numpy()
    save_policy(imported(path, ARM), tmp_path / "ours")
    policy = pickle.loads(pickle.dumps(load_any_policy(tmp_path / "ours")))
    np.testing.assert_allclose(actions(policy, OBSERVATIONS, noise), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("algorithm", "stated", "share"), [(TD3, None, 0), (TD3, 0.1, 0.1), (SAC, 0.25, 0.25)])
def test_stated_noise_is_added_to_the_deterministic_action(tmp_path, algorithm, stated, share):
    (model, path), noise = saved(tmp_path, algorithm), normal(50, 2, seed=1)
    noisy = model.predict(OBSERVATIONS, deterministic=True)[0] + share * np.array([5, 0.2]) * noise
    played = actions(imported(path, ARM, noise=stated), OBSERVATIONS, noise)
    np.testing.assert_allclose(played, noisy.clip(ARM.action_low, ARM.action_high), atol=1e-5)


def test_a_dict_observation_is_joined_as_the_library_joins_it(tmp_path):
    model, path = saved(tmp_path, SAC, Arm(parts=True))
    expected = model.predict({"speed": OBSERVATIONS[:, 2:], "angle": OBSERVATIONS[:, :2]}, deterministic=True)[0]
    np.testing.assert_allclose(actions(imported(path, ARM, noise=0), OBSERVATIONS), expected, atol=1e-5)


@pytest.mark.parametrize("parts", [False, True])
def test_statistics_saved_as_advised_apply_as_in_vec_normalize(tmp_path, monkeypatch, parts):
    v = VecNormalize(DummyVecEnv([lambda: Arm(parts)]), clip_obs=1.5, epsilon=0.1)
    seen = {"angle": OBSERVATIONS[:, :2], "speed": OBSERVATIONS[:, 2:]} if parts else OBSERVATIONS
    for statistics, values in [(v.obs_rms[key], seen[key]) for key in seen] if parts else [(v.obs_rms, seen)]:
        statistics.update(values * [1, 0.1, 2][-values.shape[1] :] + 1)
    monkeypatch.chdir(tmp_path)
    exec(HOW_TO_SAVE.partition("with: ")[2], {"v": v, "numpy": np})
    model, path = saved(tmp_path, TD3, Arm(parts))
    policy = imported(path, ARM, noise=0, obs_stats=str(tmp_path / "stats.npz"))
    expected = model.predict(v.normalize_obs(seen), deterministic=True)[0]
    np.testing.assert_allclose(actions(policy, OBSERVATIONS), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("algorithm", "name", "env_id", "stats", "returns"),
    [
        (SAC, "sb3_sac_halfcheetah-v3.zip", "HalfCheetah-v5", None, (9000, 9800)),
        (PPO, "sb3_ppo_hopper-v3.zip", "Hopper-v5", "sb3_ppo_hopper-v3_obs_stats.npz", (2400, 2480)),
        (PPO, "sb3_ppo_hopper-v3.zip", "Hopper-v5", None, (58, 68)),
        (SAC, "sb3_sac_pendulum-v1.zip", "Pendulum-v1", None, (-400, 0)),
    ],
)
def test_a_public_model_acts_and_earns_as_published(public_data, algorithm, name, env_id, stats, returns):
    env = shifted(env_id)
    policy = imported(public_data / name, describe(env), noise=0, obs_stats=stats and str(public_data / stats))
    episode = play_episode(env, policy, seed=0)
    seen = episode.transitions.observations
    if stats:
        with np.load(public_data / stats) as file:
            seen = ((seen - file["mean"]) / np.sqrt(file["var"] + file["epsilon"])).clip(-file["clip"], file["clip"])
    expected = in_library(algorithm, public_data / name, env).predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(episode.transitions.actions, expected, atol=1e-5, rtol=0)
    assert returns[0] < episode.total_reward() < returns[1]


def in_library(algorithm, path, env):
    """Without the file's pickles, which need the old `gym`."""
    options = {"ppo": {"activation_fn": torch.nn.ReLU, "net_arch": [256, 256]}, "pendulum": {"net_arch": [64, 64]}}
    options = next((value for key, value in options.items() if key in path.name), {})
    sizes = {} if algorithm is PPO else {"buffer_size": 2}
    model = algorithm("MlpPolicy", env, policy_kwargs=options, use_sde="pendulum" in path.name, **sizes)
    with zipfile.ZipFile(path) as archive, archive.open("policy.pth") as file:
        tensors = torch.load(file, weights_only=True, map_location="cpu")
    model.policy.load_state_dict({name: tensors.get(name, own) for name, own in model.policy.state_dict().items()})
    return model


def test_missing_statistics_draw_a_warning(twbr, public_data):
    model, stats = public_data / "sb3_ppo_hopper-v3.zip", public_data / "sb3_ppo_hopper-v3_obs_stats.npz"
    task = ("--env", "Hopper-v5", "--env-config", "{max_episode_steps: 3}", "--episodes", 2, "--json")
    assert "VecNormalize" in twbr("evaluate", model, *task)[2]
    as_option = twbr("evaluate", model, "--obs-stats", stats, *task)
    as_mapping = twbr("evaluate", json.dumps({"path": str(model), "obs_stats": str(stats)}), *task)
    assert (as_option[:2], "VecNormalize" in as_option[2]) == ((0, as_mapping[1]), False)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: saved(path, DQN, gymnasium.make("CartPole-v1")), "actions are Discrete"),
        (lambda path: saved(path, SAC, options={"activation_fn": torch.nn.Mish}), "activation is Mish"),
        (lambda path: saved(path, SAC, options={"features_extractor_class": Doubling}), "extractor, Doubling"),
        (lambda path: saved(path, SAC, gymnasium.make("Pendulum-v1")), "maps 3 observations to 1 actions"),
        (lambda path: torch.save({"weight": torch.ones(1)}, path / "model.zip"), "not a Stable-Baselines3 model"),
        (lambda path: (path / "model.zip").write_bytes(saved(path, SAC)[1].read_bytes()[:-99]), "truncated"),
        (lambda path: (path / "model.zip").write_text("gain: 3"), "is neither"),
    ],
)
def test_what_cannot_be_imported_is_refused_by_name(tmp_path, make, message):
    make(tmp_path)
    with pytest.raises(InputError, match=message):
        imported(tmp_path / "model.zip", ARM)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: pickle.dump({}, file), "a pickle is not read.*numpy.savez"),
        (lambda file: np.savez(file, mean=np.zeros(3)), "no observation statistics"),
        (lambda file: np.savez(file, mean=np.zeros(2), var=np.ones(2)), "has 2 means"),
        (lambda file: np.savez(file, mean=np.zeros(3), var=-np.ones(3)), "not positive"),
    ],
)
def test_bad_statistics_are_refused_by_name(tmp_path, write, message):
    with (tmp_path / "stats").open("wb") as file:
        write(file)
    with pytest.raises(InputError, match=message):
        imported(saved(tmp_path, TD3)[1], ARM, obs_stats=str(tmp_path / "stats"))
