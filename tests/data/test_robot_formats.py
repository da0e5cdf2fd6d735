import h5py
import numpy as np
import pandas as pd
import pytest

from tests.data.rows import EPISODES, RETURNS, TILT_FIRST, assert_rows, flat, read, without_last_observations
from twbr_rllib.errors import InputError


@pytest.fixture
def lerobot(tmp_path):
    for folder in ("meta", "data/chunk-000"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "meta/info.json").write_text('{"codebase_version": "v2.1", "fps": 10}')
    pd.DataFrame({"task": ["swing"]}).to_parquet(tmp_path / "meta/tasks.parquet")
    for number, episode in enumerate(EPISODES):
        states, frames = episode["observations"][:-1], np.arange(len(episode["actions"]))
        columns = {"observation.images.top": [{"bytes": b"jpeg", "path": "0.jpg"}] * len(frames)}
        columns |= {"observation.environment_state": states[:, 2], "observation.state": list(states[:, :2])}
        columns |= {"action": list(episode["actions"]), "next.reward": episode["rewards"]}
        columns |= {"next.done": frames == frames[-1], "next.success": episode["terminations"], "task_index": 0}
        columns |= {"timestamp": frames / 10, "frame_index": frames, "episode_index": number}
        pd.DataFrame(columns).to_parquet(tmp_path / f"data/chunk-000/episode_{number:06}.parquet")
    return tmp_path


@pytest.fixture
def robomimic(tmp_path):
    with h5py.File(tmp_path / "demos.hdf5", "w") as file:
        file["mask/train"] = [b"demo_1"]
        for number, episode in zip((1, 2, 10), EPISODES, strict=True):
            demo, states = file.create_group(f"data/demo_{number}"), episode["observations"]
            demo.update({"actions": episode["actions"], "rewards": episode["rewards"], "states": states[:-1]})
            demo["dones"] = (episode["terminations"] | episode["truncations"]).astype(int)
            for group, part in (("obs", states[:-1]), ("next_obs", states[1:])):
                image = np.zeros((len(part), 4, 4, 3), np.uint8)
                demo.create_group(group).update({"tilt": part[:, :2], "speed": part[:, 2:], "wrist_image": image})
    return tmp_path / "demos.hdf5"


def test_a_lerobot_folder_gives_its_state_vectors_and_no_image(lerobot):
    reading = read(lerobot)
    assert_rows(reading, without_last_observations())
    [file] = reading.files
    assert (file.format, file.returns.tolist(), file.sample_time) == ("LeRobot", RETURNS, pytest.approx(0.1))
    assert "observation.images.top.bytes" in file.columns["unread"]


def test_lerobot_files_can_be_read_alone_and_with_named_columns(lerobot):
    reading = read(lerobot / "data/*/*.parquet", None, columns={"observations": "observation.state"})
    np.testing.assert_array_equal(reading.transitions.observations, flat()["observations"][:, :2])


def test_robomimic_keys_follow_the_environment_or_the_user(robomimic):
    assert_rows(read(robomimic, TILT_FIRST))
    for keys in (["tilt", "speed"], ["obs/tilt", "data/*/obs/speed"]):
        assert_rows(read(robomimic, columns={"observations": keys}))
    assert "guessed order: obs/speed, obs/tilt" in read(robomimic).warnings[0]


def test_robomimic_without_observations_gives_the_simulators_states(robomimic):
    with h5py.File(robomimic, "a") as file:
        for demo in file["data"].values():
            del demo["obs"], demo["next_obs"]
    assert_rows(read(robomimic), without_last_observations())


def test_a_demonstration_that_differs_from_the_others_is_named(robomimic):
    with h5py.File(robomimic, "a") as file:
        del file["data/demo_10/rewards"]
    with pytest.raises(InputError, match="demo_10 has no `rewards`"):
        read(robomimic)
