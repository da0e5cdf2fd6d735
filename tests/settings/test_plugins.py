import pytest

from twbr_rllib.errors import InputError
from twbr_rllib.settings.plugins import import_object, load_code


def write(path, source):
    path.write_text(source)
    return path


def test_listed_files_import_each_other_in_any_order(tmp_path):
    user = write(tmp_path / "plug_user.py", "from plug_base import one\ntwo = one + 1")
    load_code([user, write(tmp_path / "plug_base.py", "one = 1")])
    assert import_object("plug_user:two") == 2


def test_a_file_runs_again_only_after_an_edit(tmp_path):
    path = write(tmp_path / "plug_edited.py", "found = [1]")
    load_code([path])
    first = import_object("plug_edited:found")
    load_code([path])
    assert import_object("plug_edited:found") is first
    load_code([write(path, "found = [2]")])
    assert import_object("plug_edited:found") == [2]


def test_an_edit_reaches_the_files_that_import_it(tmp_path):
    user = write(tmp_path / "plug_reader.py", "from plug_constants import gain")
    for gain in (1, 2):
        load_code([user, write(tmp_path / "plug_constants.py", f"gain = {gain}")])
        assert import_object("plug_reader:gain") == gain


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("random.py", "", "name of another module"),
        ("mlflow.py", "", "name of another module"),
        ("my-task.py", "", "a name such as my_task.py"),
        ("plug_broken.py", "\ndef (", "plug_broken.py, line 2"),
        ("plug_needy.py", "import plug_unlisted", "no module `plug_unlisted`.*`code`"),
    ],
)
def test_a_file_that_cannot_be_imported_is_refused(tmp_path, name, source, message):
    write(tmp_path / "plug_unlisted.py", "")
    with pytest.raises(InputError, match=message):
        load_code([write(tmp_path / name, source)])


@pytest.mark.parametrize(
    ("name", "message"), [("math", "module:object"), ("math:sqr", "Did you mean `sqrt`"), ("absent:x", "no module")]
)
def test_a_bad_name_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        import_object(name)
