"""MLflow as a view of the tables, in a real SQLite store."""

import json
import shutil
import socket
import sqlite3
import time
from contextlib import closing

import pytest

from tests.analysis.sweeps import identity, progress_row
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.records.rows import RunSummary, Status
from twbr_rllib.records.tables import RunRows, write_run
from twbr_rllib.sweep.tracking import MLFLOW_VARIABLES, feeding_mlflow


@pytest.fixture(scope="module", autouse=True)
def _mlflow_stays_here():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        for name, value in MLFLOW_VARIABLES.items():
            patch.setenv(name, value)
        yield


def client_of(folder):
    from twbr_rllib.sweep.mlflow_store import MlflowClient, sqlite_uri

    return MlflowClient(sqlite_uri(folder))


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    client_of(folder).search_experiments()
    return folder / "mlflow.db"


@pytest.fixture
def folder(tmp_path, empty_store):
    shutil.copy(empty_store, tmp_path)
    return tmp_path


def record(folder, run_id, status, steps):
    history = RunRows(progress=[progress_row(step, step / 10) for step in steps])
    write_run(folder, identity(run_id=run_id), status, RunSummary(final_return=7.0), history)


def view(folder):
    """Each MLflow run's id in the tables, status and curve."""
    client = client_of(folder)
    experiment = client.get_experiment_by_name("demo")
    return sorted(
        (
            run.data.tags["twbr.run_id"],
            run.info.status,
            sorted(point.value for point in client.get_metric_history(run.info.run_id, "deployed_return")),
        )
        for run in (client.search_runs([experiment.experiment_id]) if experiment else [])
    )


def sync(twbr, folder):
    status, out, err = twbr("mlflow", "sync", folder, "--json")
    assert status == 0, err
    return json.loads(out)["copied"]


def test_a_sync_adds_only_what_is_missing(twbr, folder):
    record(folder, "a", Status.FINISHED, [10, 20])
    record(folder, "b", Status.STOPPED, [10])
    assert [sync(twbr, folder), sync(twbr, folder)] == [2, 0]
    assert view(folder) == [("a", "FINISHED", [1, 2]), ("b", "KILLED", [1])]
    record(folder, "b", Status.FINISHED, [10, 30])
    assert sync(twbr, folder) == 1
    assert view(folder) == [("a", "FINISHED", [1, 2]), ("b", "FINISHED", [1, 3])]


def test_a_second_mlflow_run_of_a_trial_is_removed(twbr, folder):
    record(folder, "a", Status.FINISHED, [10])
    sync(twbr, folder)
    client = client_of(folder)
    client.create_run(client.get_experiment_by_name("demo").experiment_id, tags={"twbr.run_id": "a"})
    sync(twbr, folder)
    assert view(folder) == [("a", "FINISHED", [1])]


@pytest.mark.parametrize("call", ["create_run", "log_batch", "set_terminated", "set_tag"])
def test_a_reply_that_is_lost_doubles_nothing(folder, monkeypatch, capsys, call):
    from twbr_rllib.sweep.mlflow_writer import Backlog, MlflowClient

    def arrives_but_times_out(*arguments, **options):
        real(*arguments, **options)
        monkeypatch.undo()
        raise TimeoutError("no reply from https://me:hunter/2@server")

    record(folder, "a", Status.FINISHED, [10, 20])
    real = getattr(MlflowClient, call)
    monkeypatch.setattr(MlflowClient, call, arrives_but_times_out)
    assert Backlog(ResultsFolder(folder), "demo").copy()
    assert view(folder) == [("a", "FINISHED", [1, 2])]
    assert capsys.readouterr().err.endswith("no reply from https://server.\n")
    client = client_of(folder)
    [run] = client.search_runs([client.get_experiment_by_name("demo").experiment_id])
    assert len(client.get_metric_history(run.info.run_id, "final_return")) == 1


def test_runs_that_end_during_an_outage_arrive_after_it(folder, monkeypatch):
    from twbr_rllib.sweep.mlflow_writer import Backlog

    backlog = Backlog(ResultsFolder(folder), "demo")
    assert backlog.copy()
    monkeypatch.setattr("mlflow.MlflowClient.search_runs", lambda *arguments, **options: 1 / 0)
    for run_id in "abcde":
        record(folder, run_id, Status.FINISHED, [10])
        backlog.add(run_id)
    assert (backlog.copy(), backlog.is_due) == (False, False)
    monkeypatch.undo()
    assert backlog.copy()
    assert [run[0] for run in view(folder)] == list("abcde")


def test_a_sweep_brings_in_the_runs_that_an_earlier_driver_never_sent(folder):
    record(folder, "a", Status.FINISHED, [10])
    record(folder, "b", Status.RUNNING, [20])
    with feeding_mlflow(ResultsFolder(folder), "demo", pytest.fail) as feed:
        feed.send("b")
    assert view(folder) == [("a", "FINISHED", [1]), ("b", "RUNNING", [2])]


def test_a_server_that_never_answers_does_not_hold_up_the_sweep(folder, monkeypatch):
    said = []
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "600")
        monkeypatch.setattr("twbr_rllib.sweep.tracking.SECONDS_TO_CATCH_UP", 0.2)
        started = time.monotonic()
        with feeding_mlflow(ResultsFolder(folder), "demo", said.append) as feed:
            for number in range(10_000):  # more than a pipe holds
                feed.send(f"{number:016}")
    assert time.monotonic() - started < 300
    assert said[0].endswith(f"twbr mlflow sync {folder}")


def test_a_sync_names_a_server_that_is_down_without_its_password(twbr, folder, monkeypatch):
    record(folder, "a", Status.FINISHED, [10])
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{closed_port.getsockname()[1]}")
        status, _, err = twbr("mlflow", "sync", folder)
    assert (status, "127.0.0.1" in err, "hunter2" in err) == (2, True, False)


def test_a_sync_refuses_a_folder_with_no_results(twbr, tmp_path):
    assert "holds no results" in twbr("mlflow", "sync", tmp_path)[2]
    assert list(tmp_path.iterdir()) == []


def test_a_store_is_whole_or_absent_and_half_of_one_is_replaced(twbr, tmp_path, monkeypatch):
    def fill_the_disk(engine):
        raise OSError("database or disk is full")

    record(folder := tmp_path / "my 100% results", "a", Status.FINISHED, [100])
    with monkeypatch.context() as patch:
        patch.setattr("mlflow.store.db.utils._upgrade_db", fill_the_disk)  # after the first tables were made
        assert twbr("mlflow", "sync", folder)[0] == 2
    assert not (folder / "mlflow.db").exists()

    with closing(sqlite3.connect(folder / "mlflow.db")) as half:  # as an earlier release could leave it
        half.executescript("CREATE TABLE experiments (name); CREATE TABLE datasets (name);")
    assert (sync(twbr, folder), view(folder)) == (1, [("a", "FINISHED", [10])])
    assert list(tmp_path.iterdir()) == [folder]


def test_a_file_that_is_no_store_is_kept(twbr, tmp_path):
    record(tmp_path, "a", Status.FINISHED, [100])
    (tmp_path / "mlflow.db").write_text("notes " * 100)
    assert twbr("mlflow", "sync", tmp_path)[0] == 2
    assert (tmp_path / "mlflow.db").read_text() == "notes " * 100
