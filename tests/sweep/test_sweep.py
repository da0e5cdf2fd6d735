"""Whole sweeps, each in a process of its own and with its own Ray."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

from tests.algorithm.tiny import TINY
from twbr_rllib.policies.files import load_policy
from twbr_rllib.records.tables import read_table

pytestmark = pytest.mark.ray

SWEEP = [sys.executable, "-m", "twbr_rllib.cli", "sweep"]


@pytest.fixture(scope="module", autouse=True)
def _mlflow_stays_here():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_MODEL_CATALOG_URI", "")
        yield


def table(folder, name):
    return pd.read_parquet(folder / f"{name}.parquet")


@pytest.fixture(scope="module")
def swept(public_data, values, tmp_path_factory):
    """Two methods on a public dataset, after one trial that raises and one whose learner diverges."""
    folder = tmp_path_factory.mktemp("sweep") / "100% a study?"
    folder.mkdir()
    pendulum = {
        "env": "Pendulum-v1",
        "data": str(public_data / "imitation_pendulum.npz"),
        "shift": {"kind": "actuator", "level": 0.3},
        "budget": 3600,
        "audit.episodes": 2,
    }
    faults = [values | {"env_config": {"fault": "raises"}}, values | {"learner.critic_step_size": 1e30}]
    (folder / "study.yaml").write_text(
        json.dumps(TINY | {"cases": [*faults, pendulum, pendulum | {"method": "naive"}]})
    )
    command = [*SWEEP, folder / "study.yaml", "--out", folder, "--json"]
    return folder, subprocess.run(command, capture_output=True, text=True, timeout=1200)


def test_a_failed_trial_leaves_the_others_running_and_fails_the_command(swept):
    folder, done = swept
    assert done.returncode == 1, done.stderr
    result = json.loads(done.stdout)
    assert (result["finished"], result["failed"], result["running"], result["waiting"]) == (2, 2, 0, 0)
    errors = table(folder, "runs").query("status == 'failed'").set_index("run_id")["error"]
    [raised], [diverged] = (errors[errors.str.contains(cause)].index for cause in ("burned out", "learner diverged"))
    assert "in break_down" in (folder / "errors" / f"{raised}.txt").read_text()
    assert (errors[diverged] in done.stderr, "Traceback" in done.stderr) == (True, False), done.stderr
    assert "4/4" in done.stderr


def test_a_trial_records_what_the_same_cell_does_without_ray(swept, twbr, tmp_path):
    folder, _ = swept
    pendulum = json.loads((folder / "study.yaml").read_text())["cases"][2]
    (tmp_path / "cell.yaml").write_text(json.dumps(TINY | pendulum))
    run_id = json.loads(twbr("run", tmp_path / "cell.yaml", "--out", tmp_path, "--json")[1])["run_id"]
    for name in ("episodes", "gates", "progress"):
        on_tune, here = (read_table(place, name, run_id) for place in (folder, tmp_path))
        untimed = [column for column in here if not column.startswith("seconds")]
        assert len(here) > 0
        pd.testing.assert_frame_equal(on_tune[untimed], here[untimed], check_exact=True)


def test_each_trial_is_one_mlflow_run_with_its_parameters_metrics_and_policy(swept):
    from twbr_rllib.records.folder import ResultsFolder
    from twbr_rllib.sweep.mlflow_store import MlflowClient, sqlite_uri
    from twbr_rllib.sweep.mlflow_writer import Experiment

    folder, _ = swept
    row = table(folder, "runs").query("method == 'naive'").iloc[0]
    client = MlflowClient(sqlite_uri(folder))
    experiments = [client.get_experiment_by_name("study").experiment_id]
    assert sorted(run.info.status for run in client.search_runs(experiments)) == ["FAILED"] * 2 + ["FINISHED"] * 2

    Experiment(ResultsFolder(folder), "study").copy_run(row["run_id"])
    [run] = client.search_runs(experiments, "params.method = 'naive'")
    progress = table(folder, "progress").query(f"run_id == '{row['run_id']}'")
    curve = client.get_metric_history(run.info.run_id, "kl_weight")
    assert sorted(point.step for point in curve) == list(progress["steps"])
    assert (run.data.params["shift.level"], run.data.metrics["final_return"]) == ("0.3", row["final_return"])
    assert (run.data.tags["twbr.answer"], run.data.metrics["failures"]) == (row["answer"], row["failures"])
    [policy] = Path(client.download_artifacts(run.info.run_id, "policy")).iterdir()
    assert load_policy(policy).hash == progress["deployed_hash"].iloc[-1]


def test_a_search_stops_the_weak_samples_names_the_best_and_does_not_run_them_again(study, twbr):
    """Noise costs return on the ledge. Nothing is learned, since a candidate without noise would level the samples."""
    search = "search={samples: 6, space: {priors.calm.noise: {uniform: [0.01, 0.9]}}, asha.reduction_factor: 2}"
    only_priors = ["priors.calm.policy=ledge:calm", "learner.update_ratio=0"]
    arguments = [study, *only_priors, search, "resources.max_concurrent_trials=1", "--no-mlflow"]
    done = subprocess.run([*SWEEP, *arguments, "--json"], capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stderr
    folder, [best] = Path("results", "study"), json.loads(done.stdout)["best"]
    runs = table(folder, "runs").sort_values("prior_return")
    stopped, finished = (runs.query("status == @status") for status in ("stopped", "finished"))
    assert (len(stopped) + len(finished), stopped["stopped_early"].all()) == (6, True)
    assert (len(stopped) > 0, runs["status"].iloc[-1]) == (True, "finished")
    assert (stopped[["steps_collect", "steps_prior", "steps_gate", "steps_trial"]].sum(axis=1) < 600).all()
    assert best["settings"] == finished.set_index("variant")["final_return"].idxmax()
    assert list(folder.glob("checkpoints/*")) == []
    assert f"0 to run, {len(finished)} finished and {len(stopped)} stopped early" in twbr("sweep", *arguments)[2]


def test_ctrl_c_marks_the_run_stopped_and_leaves_no_process_even_with_mlflow_down(study, twbr, tmp_path):
    flag, out = tmp_path / "crawling", tmp_path / "out"
    settings = [
        "budget=100000",
        "seeds=2",
        "resources.max_concurrent_trials=1",
        f"env_config={{fault: crawls, flag: {flag}}}",
    ]
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        variables = os.environ | {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{closed_port.getsockname()[1]}"}
        sweep = subprocess.Popen(
            [*SWEEP, study, *settings, "--out", out], env=variables, stderr=subprocess.PIPE, text=True, process_group=0
        )
        try:
            deadline = time.monotonic() + 600
            while not flag.exists() and sweep.poll() is None and time.monotonic() < deadline:
                time.sleep(0.2)
            assert list(table(out, "runs")["status"]) == ["running"]
            children = psutil.Process(sweep.pid).children(recursive=True)
            listening = [
                one.laddr.ip for child in children for one in child.net_connections() if one.status == "LISTEN"
            ]
            os.killpg(sweep.pid, signal.SIGINT)
            _, errors = sweep.communicate(timeout=300)
        finally:
            sweep.kill()
    status = json.loads(twbr("status", out, "--json")[1])
    assert (sweep.returncode, status["stopped"], status["waiting"]) == (130, 1, 1), errors
    assert "MLflow may lack some runs" in errors
    assert "Traceback" not in errors
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    assert [child for child in psutil.wait_procs(children, timeout=10)[1] if child.status() != "zombie"] == []
