import pytest
from pydantic import ValidationError

from twbr_rllib.errors import InputError
from twbr_rllib.settings.task import TaskSettings


def task(**keys):
    return TaskSettings(env="Pendulum-v1", **keys)


def task_with_files(folder, edited=None):
    folder.mkdir()
    for name in ("b.npz", "a.npz", "prior", "prior.data", "ours.py"):
        (folder / name).write_text(name + "!" * (name == edited))
    return task(data="*.npz", code="ours.py", priors={"old": {"path": "prior"}}).with_paths_under(folder)


def test_data_has_short_forms_that_survive_a_dump():
    for short, recipe, paths in [("expert", "expert", ()), ("a.npz", None, ("a.npz",)), ({"rows": 9}, "medium", ())]:
        settings = task(data=short)
        assert (settings.data.recipe, settings.data.paths) == (recipe, paths)
        assert TaskSettings(**settings.model_dump(mode="json")) == settings


def test_paths_start_at_the_sweeps_folder_whatever_its_name(tmp_path):
    folder = tmp_path / "logs [old]"
    settings = task_with_files(folder)
    assert settings.data.files() == [folder / "a.npz", folder / "b.npz"]
    assert (settings.code, settings.priors["old"].path) == ((str(folder / "ours.py"),), str(folder / "prior"))


@pytest.mark.parametrize("edited", [None, "b.npz", "prior", "prior.data", "ours.py"])
def test_the_content_dump_ignores_a_move_and_sees_an_edit(tmp_path, edited):
    here, there = task_with_files(tmp_path / "here"), task_with_files(tmp_path / "there", edited)
    assert (here.content_dump() == there.content_dump()) == (edited is None)


@pytest.mark.parametrize(("data", "message"), [("gone.npz", "gone.npz does not exist"), ("meduim", "mean `medium`")])
def test_a_missing_file_is_named(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        task(data=data).with_paths_under(tmp_path).content_dump()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shift": {"kind": "mass", "level": 1.5}}, "less than or equal to 1"),
        ({"shift": {"kind": "mass", "level": -0.1}}, "greater than or equal to 0"),
        ({"shift": {"level": 0.5}}, "needs a kind"),
        ({"shift": {"kind": "mass", "range": [1, 2]}}, "your own module:Shift"),
        ({"data": {"recipe": "expert", "paths": ["a"]}}, "either a recipe or paths"),
        ({"data": {"paths": ["a"], "rows": 5}}, "belong to a recipe"),
        ({"priors": {}}, "at least 1"),
        ({"priors": {"clonned": None}}, "Did you mean `cloned`"),
        ({"priors": {"old": {"policy": "b:c", "external": True}}}, "runs as it is"),
        ({"priors": {"cloned": {"noise": 0.5}}}, "noise is for a scripted policy"),
    ],
)
def test_settings_that_would_be_ignored_or_cannot_hold_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        task(**keys)
