"""Numbers and columns that could pass for something else, and messages that lead to the cause."""

import shlex
from dataclasses import replace

import h5py
import msgpack
import numpy as np
import pandas as pd
import pytest

from tests.data.logs import cart, following
from tests.data.rows import EPISODE_OF_ROW, EPISODES, TARGET, TILT_FIRST, assert_rows, flat, read
from twbr_rllib.data.frames import read_frame
from twbr_rllib.errors import InputError
from twbr_rllib.settings.schema import validated
from twbr_rllib.settings.task import TaskSettings


def as_dicts(observations):
    return [{"speed": row[2:].tolist(), "tilt": row[:2].tolist()} for row in observations]


def rllib_steps():
    rows = flat()
    columns = {"obs": as_dicts(rows["observations"]), "new_obs": as_dicts(rows["next_observations"])}
    columns |= {"actions": list(rows["actions"]), "rewards": rows["rewards"], "eps_id": EPISODE_OF_ROW}
    return pd.DataFrame(columns | {"terminateds": rows["terminations"], "truncateds": rows["truncations"]})


def rllib_episodes(space):
    def item(number, episode):
        columns = {name: episode[name].tolist() for name in ("actions", "rewards")}
        columns["observations"] = as_dicts(episode["observations"])
        state = {name: {"data": data, "lookback": 0} for name, data in columns.items()}
        state |= {"is_terminated": bool(episode["terminations"][-1]), "is_truncated": bool(episode["truncations"][-1])}
        return msgpack.packb(state | {"id_": str(number), "t_started": 0, "t": 5, "_observation_space": space})

    return pd.DataFrame({"item": [item(*one) for one in enumerate(EPISODES)]})


@pytest.mark.parametrize(
    "frame", [rllib_steps(), rllib_episodes(None), rllib_steps().drop(columns="eps_id")], ids=["steps", "items", "log"]
)
def test_a_dict_is_joined_in_the_environments_order_or_with_a_warning(tmp_path, frame):
    frame.to_parquet(path := tmp_path / "log.parquet")
    assert_rows(read(path, TILT_FIRST))
    assert not any("order" in warning for warning in read(path, TILT_FIRST).warnings)
    guessed = read(path)
    assert "guessed order" in guessed.warnings[0]
    assert_rows(read(path, columns={"observations": guessed.files[0].columns["observations"][::-1]}))


def test_a_dict_in_memory_is_joined_in_the_environments_order():
    assert_rows(read_frame(rllib_steps(), TILT_FIRST))


def test_rllib_episodes_state_the_order_of_their_dict(tmp_path):
    rllib_episodes({"space": "dict", "spaces": {"tilt": {}, "speed": {}}}).to_parquet(tmp_path / "log.parquet")
    assert_rows(read(tmp_path / "log.parquet"))


@pytest.mark.parametrize(("offset", "warns"), [(6e6, True), (1.7e9, True), (300, False)])
def test_steps_that_float32_loses_are_reported_with_the_offset_to_subtract(offset, warns):
    frame = following(cart(lengths=[60], fell=[False]), "none").assign(obs_0=lambda rows: rows.obs_0 + offset)
    found = [warning for warning in read_frame(frame).warnings if "float32" in warning]
    assert [warning.startswith("DataFrame: obs_0 is near") for warning in found] == [True] * warns
    for warning in found:
        frame["obs_0"] -= float(warning.partition("Subtract ")[2].split()[0])
        np.testing.assert_allclose(read_frame(frame).transitions.observations[:, 0], frame.obs_0[:-1], atol=1e-4)


def test_a_pattern_takes_neither_an_index_nor_a_column_with_another_role():
    frame = pd.DataFrame({"Unnamed: 0": [0, 1], "t2": [5, 6], "t1": [1, 2], "t1_next": [2, 3], "t2_next": [6, 7]})
    frame = frame.assign(time=[0, 1], terminated=[0, 1], u=[0.5, 0.7], reward=[1, 2])
    reading = read_frame(frame, columns={"observations": "t*", "actions": "u*"})
    rows = reading.transitions
    assert (rows.observations[0].tolist(), rows.next_observations[0].tolist()) == ([1, 5], [2, 6])
    assert reading.files[0].columns["actions"] == ["u"]


def test_discrete_actions_are_refused_where_declared_and_doubted_where_seen(tmp_path):
    frame = cart().assign(action=lambda rows: np.digitize(rows.action, [-0.3, 0.3]))
    assert "look discrete: they are only ever 0, 1, 2" in read_frame(frame).warnings[0]
    assert read_frame(frame.assign(action=50 * frame.action)).warnings == []
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.update(dict(frame.items()) | {"discrete_action": True})
    with pytest.raises(InputError, match="actions are discrete"):
        read(tmp_path / "log.h5", None)


def test_true_is_no_number_among_numbers(tmp_path):
    frame = cart().astype({"obs_1": object})
    frame.loc[3, "obs_1"] = True
    frame.to_csv(tmp_path / "log.csv")
    for reader in (lambda: read_frame(frame), lambda: read(tmp_path / "log.csv", None)):
        with pytest.raises(InputError, match="`obs_1` is `true` in"):
            reader()
    following(frame.assign(obs_1=frame.action > 0), "none").to_csv(tmp_path / "log.csv")
    assert set(read(tmp_path / "log.csv", None).transitions.observations[:, 1]) == {0, 1}


@pytest.mark.parametrize(
    "values", [{"history": True}, {"shift": {"level": False}}, {"data": {"shift": {"levels": [True]}}}]
)
def test_true_is_no_number_in_a_setting(values):
    with pytest.raises(InputError, match="should be a number"):
        validated(TaskSettings, {"env": "Pendulum-v1", **values})


@pytest.mark.parametrize("first_blank", [0, 20])
def test_a_dead_sensor_is_named_and_can_be_left_out(first_blank):
    frame = following(cart(), "none").assign(obs_2=cart().obs_1)
    frame.loc[first_blank:, "obs_1"] = np.nan
    with pytest.raises(InputError, match=f"obs_1 in {242 - first_blank}.*data.columns.ignore=obs_1"):
        read_frame(frame)
    clean = read_frame(following(cart(), "none"))
    assert read_frame(frame, columns={"ignore": "obs_1"}).transitions.content_hash() == clean.transitions.content_hash()


def test_each_warning_counts_its_own_rows_and_gives_their_place_in_the_file():
    frame = cart()
    frame.loc[[5, 6], "reward"], frame.loc[100, "action"] = np.nan, 3
    frame.loc[5, "action"] = 3
    target = replace(TARGET, system=replace(TARGET.system, observation_size=2, max_episode_steps=60))
    blanks, clipped = read_frame(frame, target).warnings
    assert "2 of 242 rows (first at row 5) hold a NaN, an infinity or a blank: reward in 2." in blanks
    assert "1 of 240 rows" in clipped


def test_a_short_episode_is_named_and_loses_only_its_last_step(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        for number, episode in enumerate(EPISODES):
            file.create_group(f"episode_{number}").update(
                episode | {"observations": episode["observations"][: 6 - number // 2]}
            )
    reading = read(tmp_path / "log.h5")
    assert (len(reading.transitions), reading.warnings[0]) == (
        12,
        "log.h5: The last observation is missing from episode_2.",
    )
    with h5py.File(tmp_path / "log.h5", "a") as file:
        del file["episode_1/rewards"]
        file["episode_1/rewards"] = [1.0]
    with pytest.raises(InputError, match="episode_1 has 3 actions but 1 rewards"):
        read(tmp_path / "log.h5")


@pytest.mark.parametrize("save", ["to_csv", "to_parquet"])
def test_the_pattern_that_is_advised_for_a_folder_reads_it(tmp_path, save):
    folder = tmp_path / "rig [b]"
    (folder / "monday").mkdir(parents=True)
    getattr(cart(), save)(folder / "monday" / f"run [1].{save[3:]}")
    with pytest.raises(InputError, match="give a pattern") as refusal:
        read(folder, None)
    for pattern in (
        shlex.split(str(refusal.value).rpartition("pattern: ")[2][:-1]),
        folder / "[lm]onday/*",
        folder / "*/run [1].*",
    ):
        assert len(read(pattern, None).transitions) == 242
