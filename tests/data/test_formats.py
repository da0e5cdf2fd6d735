import numpy as np
import pandas as pd
import pytest

from tests.envs.toys import shifted
from twbr_rllib.data.collection import collect, origin_of
from twbr_rllib.data.formats import parquet, read_recording
from twbr_rllib.envs.factory import describe
from twbr_rllib.errors import InputError
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.settings.task import TaskSettings


@pytest.fixture(scope="module")
def hopper():
    env = shifted("Hopper-v5", "mass", 0.5)
    policy = UniformPolicy(describe(env))
    task = TaskSettings(env="Hopper-v5", shift={"kind": "mass", "level": 0.5})
    return collect(env, [policy], 80, seed=3), origin_of(task, env, policy, seed=3)


@pytest.fixture
def parquet_file(tmp_path, hopper):
    parquet.write(*hopper, tmp_path / "rows.data")
    return tmp_path / "rows.data"


def imitation_file(folder, **changes):
    """Two episodes, of two steps and of one."""
    arrays = {"obs": [[0], [1], [2], [10], [11]], "acts": [5, 6, 7], "rews": [[1], [2], [3]], "indices": [2]}
    arrays |= {"terminal": [False, True], "infos": np.array([{}] * 3)} | changes
    np.savez(folder / "rollouts.npz", **{key: value for key, value in arrays.items() if value is not None})
    return folder / "rollouts.npz"


def test_parquet_keeps_every_column_and_the_origin(parquet_file, hopper):
    recording = read_recording(parquet_file)
    for name, column in hopper[0].columns().items():
        np.testing.assert_array_equal(getattr(recording.transitions, name), column, strict=True)
    assert recording.origin == hopper[1]


def test_pandas_sees_qpos_and_qvel_and_its_copy_reads_back(parquet_file, hopper):
    frame = pd.read_parquet(parquet_file)
    np.testing.assert_allclose(np.stack(frame.qpos)[:, 1:], hopper[0].observations[:, :5], atol=1e-6)
    np.testing.assert_allclose(np.stack(frame.qvel).clip(-10, 10), hopper[0].observations[:, 5:], atol=1e-6)
    frame.astype({"rewards": float, "terminations": int}).to_parquet(parquet_file)
    assert read_recording(parquet_file).transitions.content_hash() == hopper[0].content_hash()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda frame: frame[:0], "no rows"),
        (lambda frame: frame.drop(columns="actions"), "No actions were found"),
        (lambda frame: frame.assign(rewards="high"), "`rewards`.*must hold numbers"),
        (lambda frame: frame.assign(terminations=0.5), "`terminations` is 0.5 in row 0"),
        (lambda frame: frame.assign(actions=[[0.0], *frame.actions[1:]]), r"`actions`.*lengths \[1, 3\]"),
    ],
)
def test_a_wrongly_edited_table_is_refused(parquet_file, edit, message):
    edit(pd.read_parquet(parquet_file)).to_parquet(parquet_file)
    with pytest.raises(InputError, match=message):
        read_recording(parquet_file)


def test_a_later_format_is_refused(tmp_path, hopper, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(parquet, "FORMAT_VERSION", 2)
        parquet.write(*hopper, tmp_path / "new.parquet")
    with pytest.raises(InputError, match="later release"):
        read_recording(tmp_path / "new.parquet")


def test_imitation_episodes_are_never_joined(tmp_path):
    rows = read_recording(imitation_file(tmp_path)).transitions
    assert {name: column.tolist() for name, column in rows.columns().items()} == {
        "observations": [[0], [1], [10]],
        "actions": [[5], [6], [7]],
        "rewards": [1, 2, 3],
        "next_observations": [[1], [2], [11]],
        "terminations": [False, False, True],
        "truncations": [False, True, False],
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rews": [1, 2]}, "3 actions but 2 rewards"),
        ({"obs": np.array([{}] * 5)}, "unpickling runs code"),
        ({"obs": [[0], [1], [2]]}, r"need \(5, 2\) rows, but have \(3, 2\)"),
        ({"indices": [3]}, "episode with no steps"),
    ],
)
def test_inconsistent_imitation_arrays_are_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_recording(imitation_file(tmp_path, **changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: content[: len(content) // 2], "truncated or damaged"),
        (lambda content: content[:180] + b"\xff" * 40 + content[220:], "truncated or damaged"),
        (lambda content: b"<html>Not found</html>", "not a dataset"),
    ],
)
def test_a_spoilt_file_is_named_in_every_format(tmp_path, parquet_file, spoil, message):
    for path in (parquet_file, imitation_file(tmp_path)):
        path.write_bytes(spoil(path.read_bytes()))
        with pytest.raises(InputError, match=f"{path.name}.*{message}"):
            read_recording(path)


def test_a_git_lfs_pointer_is_named(public_data):
    with pytest.raises(InputError, match="git lfs pull"):
        read_recording(public_data / "lfs_pointer.npz")
