"""The commands, as far as they go without starting Ray."""

import errno
import json
import os
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pytest

from tests.algorithm.tiny import LEDGE_FILE
from twbr_rllib.loop.run import Run
from twbr_rllib.policies.files import load_policy
from twbr_rllib.records.tables import read_table
from twbr_rllib.settings.resources import Resources
from twbr_rllib.sweep.capacity import local_capacity, trials_at_a_time

OUT = Path("results", "study")


@pytest.fixture(autouse=True)
def _ray_never_starts(monkeypatch):
    monkeypatch.setattr("ray.init", lambda **options: pytest.fail("Ray was started"))


def table(name, folder=OUT):
    return pd.read_parquet(folder / f"{name}.parquet")


def test_a_run_writes_the_four_tables_and_its_deployed_policy(twbr, study):
    status, out, _ = twbr("run", study, "--json")
    result, episodes = json.loads(out), table("episodes")
    assert (status, result["status"], list(table("runs")["run_id"])) == (0, "finished", [result["run_id"]])
    assert episodes[episodes["purpose"] != "audit"]["length"].sum() == 600
    assert len(table("gates")) > 0
    assert load_policy(result["policy"]).hash == table("progress")["deployed_hash"].iloc[-1]


def test_a_run_takes_the_first_of_several_cells_and_says_so(twbr, study):
    assert "first of 3 cells" in twbr("run", study, "seeds=3")[2]
    assert list(table("runs")["seed"]) == [0]


def test_a_run_hands_its_learner_the_gpu_or_says_that_there_is_none(twbr, study, monkeypatch):
    def name_the_device(settings, cache_dir, *, device, show):
        raise LookupError(device)

    monkeypatch.setattr("twbr_rllib.sweep.in_process.build_learner", name_the_device)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    assert "needs a GPU" in twbr("run", study, "resources.num_gpus_per_learner=1")[2]
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    with pytest.raises(LookupError, match="cuda"):
        twbr("run", study, "resources.num_gpus_per_learner=1")


def test_a_run_that_raises_is_marked_failed(twbr, study):
    assert "the motor burned out" in twbr("run", study, "env_config.fault=raises")[2]
    assert list(table("runs")["status"]) == ["failed"]
    assert "the motor burned out" in twbr("status", OUT)[1]


def test_ctrl_c_marks_a_run_stopped_but_spares_a_finished_one(twbr, study, monkeypatch):
    def interrupt(run):
        raise KeyboardInterrupt

    twbr("run", study)
    monkeypatch.setattr(Run, "step", interrupt)
    monkeypatch.setattr("twbr_rllib.sweep.in_process.is_shipped_simulator", lambda _: True)  # only those are repeated
    assert [twbr("run", study, f"seed={seed}")[0] for seed in (0, 1)] == [130, 130]
    assert list(table("runs").sort_values("seed")["status"]) == ["finished", "stopped"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("budgte=1", "`budget`"),
        ("budget", "KEY=VALUE"),
        ("env=Pendulm-v1", "Pendulum-v1"),
        ("shift={kind: mas, level: 1}", "mas"),
        ("shift={kind: mass, level: 2}", "shift.level"),
        ("data=absent.npz", "absent.npz does not exist"),
        ("env=Pendulum-v1", "calm.parquet"),
        ("priors.mine.path=absent.safetensors", "absent.safetensors does not exist"),
        ("replay.weight=[hard, 'ledge:Weight']", "`ledge` has no `Weight`"),
        ("mismatch.estimator=absent:Estimator", "there is no module `absent`"),
        ("budget=[600, 20]", "budget"),
        ("resources.num_env_runners=9999", "10000 CPUs"),
        ("resources.num_learners=2", "num_learners=2"),
    ],
)
def test_bad_input_is_refused_before_ray_starts_or_anything_is_written(twbr, study, argument, message):
    status, out, err = twbr("sweep", study, argument)
    assert (status, out) == (2, "")
    assert message in err
    assert not Path("results").exists()


@pytest.mark.parametrize("options", [["study.yaml"], ["study.yaml", "--dry-run"], ["study.yaml/below", "--dry-run"]])
def test_an_output_folder_that_is_a_file_is_refused(twbr, study, options):
    status, _, err = twbr("sweep", study, "--out", *options)
    assert status == 2
    assert "Give another --out" in err


def test_an_address_where_nothing_listens_is_refused(twbr, study):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        status, _, err = twbr("sweep", study, "--address", f"127.0.0.1:{closed_port.getsockname()[1]}")
    assert (status, "No Ray answers" in err) == (2, True)
    assert not Path("results").exists()


def test_a_dashboard_without_its_scheme_is_told_apart_from_a_head(twbr, study):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        status, _, err = twbr("sweep", study, "--address", address := f"127.0.0.1:{server.server_port}")
    assert (status, f"--address http://{address}" in err) == (2, True)


@pytest.mark.parametrize("address", ["me:hunter2@127.0.0.1:1", "ray://me:hunter2@127.0.0.1:1"])
def test_an_address_that_is_refused_is_not_repeated(twbr, study, address):
    status, _, err = twbr("sweep", study, "--address", address)
    assert (status, "HOST:PORT" in err, "hunter2" in err) == (2, True, False)


def test_a_full_disk_under_rays_own_files_is_named(twbr, study, monkeypatch):
    def fill_up(**options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("ray.init", fill_up)
    monkeypatch.setenv("RAY_TMPDIR", "scratch")
    status, _, err = twbr("sweep", study)
    assert (status, "Cannot write scratch: the disk is full" in err) == (2, True)


def test_a_ray_that_does_not_start_in_time_is_named(twbr, study, monkeypatch):
    def time_out(**options):
        raise Exception("The current node timed out during startup. This could happen because...")

    monkeypatch.setattr("ray.init", time_out)
    status, _, err = twbr("sweep", study)
    assert (status, "Ray did not start in time" in err, list((OUT / ".locks").iterdir())) == (2, True, [])


def test_the_demo_ends_in_a_report(twbr, values, tmp_path):
    cell = ["shift={kind: null, level: 0}", "method=twbr", "seeds=1", "--out", tmp_path]
    arguments = [*(f"{key}={json.dumps(value)}" for key, value in values.items()), *cell]
    twbr("run", "demo", *arguments)
    status, out, _ = twbr("demo", *arguments, "--json")
    assert (status, json.loads(out)["report"]) == (0, str(tmp_path / "report.html"))
    assert "ledge:make" in (tmp_path / "report.html").read_text()


def test_a_dry_run_lists_the_runs_and_writes_nothing(twbr, study):
    runs = json.loads(twbr("sweep", study, "seeds=2", "method=[twbr, naive]", "--dry-run", "--json")[1])["runs"]
    assert [(run["seed"], run["method"]) for run in runs] == [(0, "twbr"), (0, "naive"), (1, "twbr"), (1, "naive")]
    assert "no gate" in runs[1]["forecast"]
    assert not Path("results").exists()


def test_a_dry_run_shows_the_derived_values_and_the_run_stores_them(twbr, study):
    [run] = json.loads(twbr("sweep", study, "--dry-run", "--json")[1])["runs"]
    assert run["derived"]["learner.discount"] == 0.9  # its episodes are short
    assert "learner.update_ratio" not in run["derived"]  # which the file sets
    assert "learner.discount=0.9," in run["forecast"]
    twbr("run", study)
    stored = json.loads(read_table("results/study", "runs").settings.item())
    assert stored["learner"]["reward_scale"] == run["derived"]["learner.reward_scale"]


def test_finished_cells_are_skipped_wherever_their_files_move_and_whatever_the_resources(twbr, study, values):
    twbr("run", study)
    shutil.copy(values["data"], "moved.parquet")
    status, out, err = twbr("sweep", study, "data=moved.parquet", "resources.max_concurrent_trials=1", "--json")
    assert (status, json.loads(out)["finished"]) == (0, 1)
    assert "0 to run, 1 finished before" in err


def test_other_seeds_and_methods_join_the_results(twbr, study):
    for argument in ("seed=0", "seed=1", "method=naive"):
        twbr("run", study, argument)
    assert len(table("runs")) == 3


@pytest.mark.parametrize("cell", ["seed=0", "seed=1", "method=naive"])
def test_a_changed_setting_sets_earlier_results_aside_until_it_is_changed_back(twbr, study, cell):
    first = json.loads(twbr("run", study, "--json")[1])
    episodes = table("episodes")
    assert "`budget`" in twbr("run", study, cell, "budget=400")[2]
    assert (list(table("runs")["budget"]), list(table("runs", OUT / "superseded")["budget"])) == ([400], [600])
    assert twbr("sweep", study)[0] == 0
    assert table("episodes").equals(episodes)
    assert Path(first["policy"]).exists()


def test_edited_code_is_a_changed_setting(twbr, study):
    shutil.copy(LEDGE_FILE, "helpers.py")
    arguments = ("run", study, f"code=[{LEDGE_FILE}, helpers.py]")
    twbr(*arguments)
    Path("helpers.py").write_text("GAIN = 2")
    assert "`code.helpers`" in twbr(*arguments, "seed=1")[2]
    assert list(table("runs")["seed"]) == [1]


def test_a_finished_run_takes_its_variant_from_a_widened_grid(twbr, study):
    twbr("run", study)
    twbr("sweep", study, "budget=[600]")
    twbr("run", study, "budget=[400]")
    assert sorted(table("runs")["variant"]) == ["budget=400", "budget=600"]


def test_status_refuses_a_folder_with_no_results(twbr, tmp_path):
    assert twbr("status", tmp_path)[0] == 2


def test_settings_lists_the_keys_that_match(twbr):
    assert json.loads(twbr("settings", "polyak", "--json")[1])["settings"].keys() == {"learner.polyak"}


def test_capacity_follows_the_cpu_affinity(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {1}, raising=False)
    assert local_capacity(Resources())["CPU"] == 1


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ({}, 8),
        ({"max_concurrent_trials": 3}, 3),
        ({"num_env_runners": 3, "num_cpus_per_env_runner": 0.2}, 5),
        ({"num_gpus_per_learner": 0.5}, 2),
    ],
)
def test_as_many_trials_run_as_fit(resources, expected):
    assert trials_at_a_time(Resources(**resources), {"CPU": 8, "GPU": 1}, "here") == expected
