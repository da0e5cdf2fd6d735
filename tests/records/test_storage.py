import pickle

import pytest

from tests.analysis.sweeps import identity
from twbr_rllib.errors import InputError
from twbr_rllib.records.manifest import read_manifest, write_manifest
from twbr_rllib.records.storage import Location


@pytest.fixture
def place(tmp_path):
    return Location.of(tmp_path / "100% a study?")


def test_files_are_written_listed_moved_and_removed(place):
    for name in ("b.gz", "a.gz", "c.txt"):
        (place / "deep" / name).write_bytes(name.encode())
    assert [file.read_bytes() for file in (place / "deep").glob("*.gz")] == [b"a.gz", b"b.gz"]
    (place / "deep" / "a.gz").move(place / "other" / "a.gz")
    for _ in range(2):
        (place / "deep" / "b.gz").unlink()
    assert [file.name for file in (place / "deep").glob("*")] == ["c.txt"]
    with (place / "other" / "a.gz").as_file() as path:
        assert path.read_bytes() == b"a.gz"
    assert ((place / "absent").glob("*"), (place / "absent").modified_at()) == ([], None)
    with pytest.raises(FileNotFoundError):
        (place / "absent").read_bytes()


def test_the_manifest_lists_the_labels_of_each_planned_run(place):
    assert read_manifest(place) is None
    write_manifest(place, "study", [identity(run_id="a", seed=3, method="naive")])
    manifest = read_manifest(place)
    assert (manifest.name, [(run["run_id"], run["seed"], run["method"]) for run in manifest.runs]) == (
        "study",
        [("a", 3, "naive")],
    )


def test_a_file_of_the_manifests_name_that_is_not_ours_is_kept(place):
    (place / "sweep.json").write_bytes(b"[]")
    with pytest.raises(InputError, match="Move it away"):
        write_manifest(place, "study", [])
    assert (place / "sweep.json").read_bytes() == b"[]"


def test_a_uri_keeps_its_options_below_it_and_through_text_and_pickling():
    part = Location.of("s3://bucket/study/?endpoint_override=127.0.0.1:9&scheme=http") / "runs.parquet"
    assert str(part) == "s3://bucket/study/runs.parquet?endpoint_override=127.0.0.1:9&scheme=http"
    assert Location.of(str(part)) == pickle.loads(pickle.dumps(part)) == part


@pytest.mark.parametrize(
    "uri",
    [
        "s3://key:hunter2@bucket/study",
        "s3://key:a/hunter2@bucket/study",
        "s3:/key:hunter2@bucket/study",
        "s3://bucket/study?secret_key=hunter2",
        "s3://bucket/study?endpoint_override=key:hunter2@127.0.0.1",
        "ftp://key:hunter2@127.0.0.1/study",
    ],
)
def test_a_uri_with_a_secret_is_refused_and_not_repeated(uri):
    with pytest.raises(InputError) as refusal:
        Location.of(uri)
    assert "hunter2" not in str(refusal.value)
