from dataclasses import replace

import numpy as np
import pytest

from tests.envs.toys import gaussian_policy, shifted
from twbr_rllib.data import loading, recipes
from twbr_rllib.data.collection import collect, origin_of
from twbr_rllib.data.formats import parquet
from twbr_rllib.data.loading import load_offline
from twbr_rllib.envs.twins import twin_rows
from twbr_rllib.errors import InputError
from twbr_rllib.policies.files import save_policy
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.task import TaskSettings


@pytest.fixture
def load(tmp_path):
    return lambda data, env="Pendulum-v1", **keys: load_offline(
        TaskSettings(env=env, data=data, **keys), tmp_path / "c"
    )


def record(path, seed=0, **origin):
    env, policy = shifted("Pendulum-v1"), gaussian_policy()
    rows = collect(env, [policy], 30, seed)
    parquet.write(rows, replace(origin_of(TaskSettings(env="Pendulum-v1"), env, policy, seed), **origin), path)
    return rows


def ship(folder, skill, bias):
    """A behaviour policy that always pushes one way."""
    policy = gaussian_policy()
    policy = replace(policy, biases=(policy.biases[0], np.array([bias, 0], np.float32)))
    save_policy(policy, folder / f"Pendulum-v1-{skill}.safetensors")


def test_the_public_imitation_file_gives_its_published_figures_and_obeys_pendulum(load, public_data):
    dataset = load(public_data / "imitation_pendulum.npz")
    rows = dataset.transitions
    assert (len(rows), rows.truncations.sum(), rows.terminations.sum()) == (11_200, 56, 0)
    assert rows.episode_returns().mean() == pytest.approx(-189.40, abs=0.005)
    assert "56 of 56 episodes" in dataset.warnings[0]
    cos, sin, speed = rows.observations.T.astype(float)
    rows = replace(rows, simulator_states=np.column_stack([np.arctan2(sin, cos), speed]))[150:650]
    twins = twin_rows(shifted("Pendulum-v1"), rows)
    np.testing.assert_allclose(twins.next_observations, rows.next_observations, atol=1e-5)


def test_several_files_form_one_dataset_and_other_versions_are_reported(load, tmp_path):
    parts = [record(tmp_path / "a.parquet"), record(tmp_path / "b.parquet", 1, env="Pendulum-v0")]
    dataset = load(tmp_path / "*.parquet")
    assert dataset.hash == Transitions.concatenate(parts).content_hash() == dataset.transitions.content_hash()
    assert dataset.warnings == ("b.parquet: Recorded with environment Pendulum-v0, not Pendulum-v1.",)


def test_a_cached_load_maps_the_rows_and_reads_nothing(load, tmp_path, monkeypatch):
    record(tmp_path / "a.parquet")
    first = load(tmp_path / "a.parquet")
    for owner, name in [(loading, "read_files"), (loading, "file_hash"), (Transitions, "content_hash")]:
        monkeypatch.delattr(owner, name)
    again = load(tmp_path / "a.parquet")
    assert again.hash == first.hash
    assert all(isinstance(column, np.memmap) for column in again.transitions.columns().values())


def test_a_rewritten_file_is_read_again(load, tmp_path):
    for seed in (0, 1):
        assert record(tmp_path / "a.parquet", seed).content_hash() == load(tmp_path / "a.parquet").hash


def test_a_change_to_the_columns_or_to_the_reward_function_is_never_served_stale(load, tmp_path):
    (tmp_path / "log.csv").write_text("a,b,c,u\n1,0,3,1\n0,1,4,2\n1,1,5,\n")

    def rewards(observations, factor):
        (tmp_path / "paid.py").write_text(f"def reward(now, action, then): return {factor} * now[0] + action + then[2]")
        columns = {"observations": observations, "actions": "u"}
        data = {"paths": tmp_path / "log.csv", "columns": columns, "reward": "paid:reward"}
        return load(data, code=tmp_path / "paid.py").transitions.rewards.tolist()

    assert rewards(["a", "b", "c"], 10) == [15, 7]
    assert rewards(["b", "a", "c"], 10) == [5, 17]
    assert rewards(["b", "a", "c"], 20) == [5, 27]


def test_data_from_another_system_is_refused_even_when_cached(load, tmp_path):
    record(tmp_path / "a.parquet")
    load(tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"a\.parquet: An observation has 3 numbers, but in Hopper-v5 it has 11"):
        load(tmp_path / "a.parquet", env="Hopper-v5")


def test_a_recipe_follows_its_policies_size_and_seed_and_ignores_the_shift(load, tmp_path, monkeypatch):
    monkeypatch.setattr(recipes, "BEHAVIOUR_FOLDER", tmp_path)
    ship(tmp_path, "medium", -1000)
    ship(tmp_path, "expert", 1000)
    recipe = {"recipe": "mixed", "rows": 50}
    mixed = load(recipe, shift={"kind": "actuator", "level": 1})
    assert mixed.transitions.actions.ravel().tolist() == [-2] * 25 + [2] * 25
    twins = twin_rows(shifted("Pendulum-v1"), mixed.transitions)
    np.testing.assert_array_equal(twins.next_observations, mixed.transitions.next_observations)
    assert load(recipe).hash == mixed.hash != load(recipe | {"seed": 1}).hash
    ship(tmp_path, "medium", 1000)
    assert load(recipe).transitions.actions.min() == 2


def test_a_system_with_no_shipped_policy_is_told_how_to_record_data(load):
    with pytest.raises(InputError, match="twbr collect --env MountainCarContinuous-v0"):
        load("medium", env="MountainCarContinuous-v0")


def test_a_file_past_the_limit_is_refused_unread(load, tmp_path):
    with (tmp_path / "sparse.parquet").open("wb") as file:
        file.truncate(33 * 10**9)
    with pytest.raises(InputError, match="limit of 32 GB"):
        load(tmp_path / "sparse.parquet")


def test_the_shipped_pendulum_expert_beats_medium(load):
    medium, expert = (load({"recipe": name, "rows": 2000}).transitions for name in ("medium", "expert"))
    assert medium.episode_returns().mean() < expert.episode_returns().mean()
    assert expert.episode_returns().mean() > -300
