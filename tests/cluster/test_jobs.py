"""Sweeps as jobs on a real cluster of two nodes, with real MLflow and S3 servers, all on this machine's loopback."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from pyarrow import fs

from tests.cluster.seaweed import s3_server
from twbr_rllib.records.storage import Location
from twbr_rllib.records.tables import read_table
from twbr_rllib.sweep.tracking import MLFLOW_VARIABLES

pytestmark = [pytest.mark.ray, pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

SCRIPT = Path(__file__).parents[2] / "cluster" / "local.sh"
SECONDS_OF_PATIENCE = 900
SECRETS = {"AWS_SECRET_ACCESS_KEY": "s3-secret-of-this-test", "MLFLOW_TRACKING_PASSWORD": "mlflow-secret-of-this-test"}
CREDENTIALS = SECRETS | {"AWS_ACCESS_KEY_ID": "tester", "MLFLOW_TRACKING_USERNAME": "tester"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its folder. Each node has one CPU, and this process has the variables of a user of the cluster."""
    folder, name = tmp_path_factory.mktemp("cluster"), f"STARTED_BY_TEST_{os.getpid()}"
    with pytest.MonkeyPatch.context() as patch:
        for key, value in (CREDENTIALS | MLFLOW_VARIABLES | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
            patch.setenv(key, value)
        variables = {"WORKERS": "1", "CPUS": "1", "PYTHON": sys.executable, name: "1"}
        subprocess.run([SCRIPT, "start", folder], env=os.environ | variables, check=True)
        try:
            for line in (folder / "env").read_text().splitlines():
                patch.setenv(*shlex.split(line)[1].split("=", 1))
            yield folder
            assert_no_secret(folder, [file for file in files_in(folder, folder / "ray") if file.name != "token"])
        finally:
            subprocess.run([SCRIPT, "stop", folder], check=True)
    left = [one for one in psutil.process_iter(["environ"]) if name in (one.info["environ"] or {})]
    assert [one.cmdline() for one in psutil.wait_procs(left, timeout=30)[1]] == []


@pytest.fixture
def notes(laptop, tmp_path):
    """Makes the laptop's study one of the witness, and gives the folder of its notes."""
    folder = tmp_path / "notes"
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("witness.py"), ".")
    study = json.loads(Path("study.yaml").read_text()) | {"env": "witness:make", "env_config": {"notes": str(folder)}}
    Path("study.yaml").write_text(json.dumps(study | {"code": ["../ledge.py", "witness.py"], "collect.episodes": 2}))
    return folder


def command(*arguments, **variables):
    """In a process of its own, since Ray reads the token once."""
    done = subprocess.run(
        [sys.executable, "-m", "twbr_rllib.cli", *map(str, arguments), "--address", os.environ["TWBR_JOBS"]],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=SECONDS_OF_PATIENCE,
    )
    print(done.stderr)
    assert "Traceback" not in done.stderr
    return done


def workers(main, each):
    """One rollout and one evaluation worker, with these shares of a CPU."""
    counts = "num_env_runners: 1, evaluation_num_env_runners: 1"
    return f"resources={{{counts}, num_cpus_for_main_process: {main}, num_cpus_per_env_runner: {each}}}"


def played(notes, out):
    """The episodes table, with the node and the Ray actor that played each row."""
    places = pd.read_csv(notes / "episodes.csv", names=["seed", "node", "actor"], dtype={"node": str, "actor": str})
    return read_table(out, "episodes").merge(places, on="seed")


def files_in(*folders):
    return [file for folder in folders for file in folder.resolve().rglob("*") if file.is_file()]


def assert_no_secret(cluster, files):
    secrets = [secret.encode() for secret in (*SECRETS.values(), (cluster / "token").read_text())]
    assert files
    assert [file for file in files if any(map(file.read_bytes().__contains__, secrets))] == []


def assert_same_results(out, local):
    for name in ("runs", "episodes", "gates", "progress"):
        found, expected = read_table(out, name), read_table(local, name)
        columns = [one for one in expected if not one.startswith(("seconds", "settings", "sweep"))]
        assert len(expected) > 0
        pd.testing.assert_frame_equal(found[columns], expected[columns], check_exact=True)
    for run_id in read_table(local, "runs")["run_id"]:
        policy = f"policies/{run_id}.safetensors"
        assert (Location.of(out) / policy).read_bytes() == (local / policy).read_bytes()


def assert_one_mlflow_run_a_trial(out, experiment):
    from mlflow import MlflowClient

    client = MlflowClient()
    tracked = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    assert sorted(run.data.tags["twbr.run_id"] for run in tracked) == sorted(read_table(out, "runs")["run_id"])
    for run in tracked:
        key, progress = run.info.run_id, read_table(out, "progress", run.data.tags["twbr.run_id"])
        assert (run.info.status, len(client.list_artifacts(key, "policy"))) == ("FINISHED", 1)
        assert sorted(point.step for point in client.get_metric_history(key, "kl_weight")) == list(progress["steps"])


def test_a_job_runs_both_kinds_of_worker_on_both_nodes_and_gives_the_local_results(cluster, notes, twbr, tmp_path):
    out, local = tmp_path / "out", tmp_path / "local"
    done = command("sweep", "study.yaml", "seeds=2", workers(0.4, 0.3), "--out", out, "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (0, "succeeded")
    assert "other ids" not in done.stderr

    episodes = played(notes, out)
    rollouts, evaluations = (episodes.query(f"purpose {test} 'collect'") for test in ("==", "!="))
    assert (rollouts["node"].nunique(), evaluations["node"].nunique()) == (2, 2)
    assert set(rollouts["actor"]).isdisjoint(evaluations["actor"])

    for seed in range(2):
        assert twbr("run", "study.yaml", f"seed={seed}", "--out", local)[0] == 0
    assert_same_results(out, local)
    assert_one_mlflow_run_a_trial(out, "study")
    assert_no_secret(cluster, files_in(out))


def test_a_job_on_s3_that_spans_the_nodes_stops_and_resumes_without_the_users_files(
    cluster, laptop, notes, twbr, tmp_path, monkeypatch
):
    local = tmp_path / "local"
    assert twbr("run", "study.yaml", "--out", local)[0] == 0
    (notes / "crawl").touch()
    with s3_server(tmp_path / "s3", "tester", SECRETS["AWS_SECRET_ACCESS_KEY"]) as options:
        fs.FileSystem.from_uri(f"s3://results?allow_bucket_creation=true&{options}")[0].create_dir("results")
        out = Location.of(f"s3://results/study?{options}")
        submitted = command("sweep", "study.yaml", "name=s3", workers(0.1, 0.6), "--out", out, "--no-follow", "--json")
        job = json.loads(submitted.stdout)["id"]
        monkeypatch.chdir(tmp_path)
        shutil.rmtree(laptop)

        deadline = time.monotonic() + SECONDS_OF_PATIENCE
        while not (notes / "episodes.csv").exists():
            assert time.monotonic() < deadline
            time.sleep(0.5)
        assert command("job", "stop", job).stdout.startswith(f"Job {job} stopped.")
        assert list(read_table(out, "runs")["status"]) == ["stopped"]
        assert (out / "checkpoints").glob("*.checkpoint")
        (notes / "crawl").unlink()

        assert command("job", "resume", job).returncode == 0
        jobs = json.loads(command("job", "list", "--json").stdout)["jobs"]
        assert [one["status"] for one in jobs if one["folder"] == str(out)] == ["stopped", "succeeded"]
        assert played(notes, out)["node"].nunique() == 2
        assert len((notes / "episodes.csv").read_text().splitlines()) == len(read_table(out, "episodes"))
        assert_same_results(out, local)
        assert_one_mlflow_run_a_trial(out, "s3")
        assert_no_secret(cluster, (out / "runs.parquet").glob("*.parquet"))


def test_storage_that_a_node_cannot_see_ends_the_job_before_any_trial(cluster, notes):
    done = command("sweep", "study.yaml", "--out", "/proc/self/cwd/results")  # on each node, its own copy of the job
    assert done.returncode == 2
    assert "Node 127.0.0.3" in done.stderr
    assert "Give an --out that all nodes share" in done.stderr
    assert list(notes.iterdir()) == []


def test_the_cluster_asks_for_its_token(cluster, tmp_path):
    (tmp_path / "token").write_text("the token of another cluster")
    done = command("job", "list", RAY_AUTH_TOKEN_PATH=str(tmp_path / "token"))
    assert (done.returncode, "ray get-auth-token" in done.stderr) == (2, True)
