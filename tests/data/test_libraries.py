"""One dataset, stored by each library in its own way, reads back the same."""

import os
import pickle
import shutil
import warnings
from pathlib import Path
from zipfile import ZipFile

import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces

from tests.data.rows import EPISODE_OF_ROW, EPISODES, RETURNS, assert_rows, flat, log, read, without_last_observations
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import DataSettings

SAMPLES = Path(__file__).with_name("samples")
OBSERVATIONS, ACTIONS = spaces.Box(-9, 9, (3,)), spaces.Box(-2, 2, (1,))
PARTS = spaces.Dict([("tilt", spaces.Box(-9, 9, (2,))), ("speed", spaces.Box(-9, 9, (1,)))])  # not in name order
D4RL = {"terminations": "terminals", "truncations": "timeouts"}


def in_parts(observations):
    return {"speed": observations[..., 2:], "tilt": observations[..., :2]}


def renamed(names, drop=()):
    return {names.get(name, name): column for name, column in flat().items() if name not in drop}


def hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays | {"metadata/algorithm": "SAC"})
    return path


def npz(path, arrays):
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)
    return path


def minari_dataset(folder, monkeypatch, storage, as_dict=False):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(folder))
    episodes = [one | {"observations": in_parts(one["observations"])} if as_dict else one for one in EPISODES]
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers(
            "toy-v0",
            [EpisodeBuffer(**episode) for episode in episodes],
            observation_space=PARTS if as_dict else OBSERVATIONS,
            action_space=ACTIONS,
            data_format=storage,
        )
    return folder / "toy-v0"


def sb3_buffer(path, size=40, environments=1, as_dict=False, **options):
    from stable_baselines3.common import buffers, save_util

    kind, space = (buffers.DictReplayBuffer, PARTS) if as_dict else (buffers.ReplayBuffer, OBSERVATIONS)
    buffer = kind(size, space, ACTIONS, device="cpu", n_envs=environments, **options)
    for row in range(13):
        step = {name: np.stack([column[row]] * environments) for name, column in flat().items()}
        before, after = (
            (in_parts if as_dict else np.array)(step[name]) for name in ("observations", "next_observations")
        )
        infos = [{"TimeLimit.truncated": flag} for flag in step["truncations"]]
        buffer.add(
            before, after, step["actions"] / 2, step["rewards"], step["terminations"] | step["truncations"], infos
        )
    save_util.save_to_pkl(path, buffer)
    return path


@pytest.mark.parametrize("write", [hdf5, npz])
@pytest.mark.parametrize(
    "arrays",
    [
        renamed(D4RL) | {"rewards": flat()["rewards"][:, None].astype(float)},
        renamed({"observations": "obs", "next_observations": "next_obs", "actions": "acts", "rewards": "rews"}),
        renamed({"observations": "States", "next_observations": "Next_States"}, drop=["truncations"]),
        renamed({}, drop=D4RL) | {"done": flat()["terminations"] | flat()["truncations"]},
        renamed({"truncations": "timeouts"}, ["terminations"])
        | {"dones": flat()["terminations"] | flat()["truncations"]},
        renamed({}, drop=["next_observations"])
        | {"observations": np.vstack([one["observations"] for one in EPISODES])},
    ],
)
def test_flat_arrays_in_their_usual_spellings(tmp_path, write, arrays):
    assert_rows(read(write(tmp_path / "data", arrays)))


@pytest.mark.parametrize("write", [hdf5, npz])
@pytest.mark.parametrize(
    "marks",
    [
        {"timeouts": flat()["truncations"]},
        {"episode_starts": np.diff(EPISODE_OF_ROW, prepend=-1) != 0},
        {"episode_starts": [0, 5, 8]},
        {"episode": EPISODE_OF_ROW},
        {"episode_terminals": flat()["terminations"] | flat()["truncations"]},
        {},  # only the environment's limit shows where they end
    ],
)
def test_without_next_observations_no_episode_is_joined_to_the_next(tmp_path, write, marks):
    reading = read(write(tmp_path / "data", renamed(D4RL, drop=["next_observations", "truncations"]) | marks))
    assert_rows(reading, without_last_observations())
    assert reading.files[0].returns.tolist() == RETURNS


@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize("as_dict", [False, True])
def test_minari(tmp_path, monkeypatch, storage, as_dict):
    folder = minari_dataset(tmp_path, monkeypatch, storage, as_dict)
    for path in (folder, folder / "data", *folder.glob("data/*.hdf5")):
        assert_rows(read(path))


def test_a_misspelt_part_of_a_dict_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"no part `sped`.*tilt, speed"):
        read(minari_dataset(tmp_path, monkeypatch, "hdf5", True), columns={"observations": ["sped", "tilt"]})


def test_the_parts_of_a_dict_can_be_put_in_another_order(tmp_path, monkeypatch):
    reading = read(minari_dataset(tmp_path, monkeypatch, "hdf5", True), columns={"observations": ["speed", "tilt"]})
    np.testing.assert_array_equal(reading.transitions.observations, flat()["observations"][:, [2, 0, 1]])


def test_d3rlpy_gives_all_that_it_stores():
    assert_rows(read(SAMPLES / "d3rlpy.h5"), without_last_observations())


@pytest.mark.parametrize("name", ["episodes", "steps", "packed"])
def test_rllib_episodes_are_put_together_from_their_pieces_and_files(tmp_path, name):
    path = SAMPLES / f"rllib-{name}.parquet"
    table = pq.read_table(path)
    for number, part in enumerate([table[:4], table[4:]]):
        (tmp_path / f"run-{number}").mkdir()
        pq.write_table(part, tmp_path / f"run-{number}" / "0.parquet")
    for source in (path, tmp_path):
        reading = read(source, allow_pickle=name == "packed")
        assert_rows(reading)
        assert "data.normalised_actions" in reading.warnings[0]


@pytest.mark.parametrize("as_dict", [False, True])
def test_sb3_actions_are_scaled_back_and_each_environment_keeps_its_own_steps(tmp_path, as_dict):
    reading = read(sb3_buffer(tmp_path / "b.pkl", environments=2, as_dict=as_dict), allow_pickle=True)
    assert_rows(reading, {name: np.concatenate([column] * 2) for name, column in flat().items()})


def test_a_full_sb3_buffer_starts_at_its_oldest_step(tmp_path):
    reading = read(sb3_buffer(tmp_path / "b.pkl", size=10), allow_pickle=True)
    assert_rows(reading, {name: column[3:] for name, column in flat().items()})


def test_an_sb3_buffer_that_saves_memory_never_gives_a_reset_as_a_step(tmp_path):
    path = sb3_buffer(tmp_path / "b.pkl", size=9, optimize_memory_usage=True, handle_timeout_termination=False)
    assert_rows(read(path, allow_pickle=True), {name: rows[4:] for name, rows in without_last_observations().items()})


def test_logs_as_csv_and_as_parquet(tmp_path):
    log().to_csv(tmp_path / "log.csv")
    frame = log().assign(episode=log().episode.map("run {}".format), time=pd.to_datetime(log().time, unit="s"))
    frame.to_parquet(tmp_path / "log.parquet")
    for name in ("log.csv", "log.parquet"):
        reading = read(tmp_path / name)
        assert_rows(reading)
        assert (reading.warnings, reading.files[0].sample_time) == ([], pytest.approx(0.05))


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_nothing_is_unpickled_unless_allowed(tmp_path):
    marker = Marker(tmp_path / "unpickled")
    (tmp_path / "buffer.pkl").write_bytes(pickle.dumps(marker))
    arrays = npz(tmp_path / "objects.npz", flat() | {"observations": np.array([marker] * 13)})
    for path in (tmp_path / "buffer.pkl", arrays, SAMPLES / "rllib-packed.parquet"):
        with pytest.raises(InputError, match=r"unpickling runs code.*--allow-pickle.*data\.allow_pickle"):
            read(path)
    assert_rows(read(npz(tmp_path / "infos.npz", flat() | {"infos": np.array([marker] * 13)})))
    assert not marker.path.exists()


def test_a_truncated_file_is_named_in_every_binary_format(tmp_path, monkeypatch):
    minari = minari_dataset(tmp_path, monkeypatch, "hdf5") / "data" / "main_data.hdf5"
    copies = [Path(shutil.copy(SAMPLES / name, tmp_path)) for name in ("d3rlpy.h5", "rllib-episodes.parquet")]
    for path in (hdf5(tmp_path / "d4rl", flat()), sb3_buffer(tmp_path / "b.pkl"), minari, *copies):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(InputError, match=f"{path.name} is truncated or damaged"):
            read(path, allow_pickle=True)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((10**9, 3), "limit is 50,000,000"),
        ((10, 10**6), "limit is 10,000"),
        ((10**7, 10**3), "limit is 4,000,000,000"),
        ((13, 8, 8), "Images are not supported"),
    ],
)
def test_a_shape_past_the_limits_is_refused_from_the_header_alone(tmp_path, shape, message):
    others = renamed({}, drop=["observations"])
    with h5py.File(hdf5(tmp_path / "huge.h5", others), "a") as file:
        file.create_dataset("observations", shape, np.float32, chunks=True)
    with ZipFile(npz(tmp_path / "huge.npz", others), "a") as archive, archive.open("observations.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    for name in ("huge.h5", "huge.npz"):
        with pytest.raises(InputError, match=message):
            read(tmp_path / name)


def test_a_folders_identity_follows_its_content(tmp_path, monkeypatch):
    here, there = (minari_dataset(tmp_path / name, monkeypatch, "hdf5", name == "b") for name in "ab")
    moved = shutil.copytree(here, tmp_path / "moved")
    dumps = [DataSettings(paths=folder).content_dump() for folder in (here, moved, there)]
    assert dumps[0] == dumps[1] != dumps[2]
