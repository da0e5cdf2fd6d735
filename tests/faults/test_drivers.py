"""Drivers that are killed, stopped, doubled, or left without a disk or MLflow."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from tests.faults.servers import free_port, mlflow_server
from tests.faults.study import (
    AFTER_FIRST_GATE,
    FIRST_EPISODE,
    FIRST_GATE,
    LAST_GATE,
    SECOND_GATE,
    TWBR,
    assert_gone,
    assert_one_mlflow_run_a_trial,
    wait_until,
)
from twbr_rllib.records.tables import read_table

pytestmark = pytest.mark.ray

SECONDS_OF_A_LONG_ITERATION = 20  # more than Tune and Ray give a process of their own accord
ONE_AT_A_TIME, SIDE_BY_SIDE = "resources.max_concurrent_trials=1", "resources.num_cpus_for_main_process=0.25"


def test_a_killed_trial_and_then_a_killed_driver_lose_nothing_and_leave_no_process(study, out, twbr):
    """The suite's quick part, so the end of the run is left to `twbr run`."""
    study.order("SIGKILL", 0, SECOND_GATE)
    paused = study.order("pause", 0, LAST_GATE)
    with study.sweeping(out, "--no-mlflow") as sweep:
        sweep.wait_for(paused)
        assert "Another command is running this cell" in twbr("run", study.file, "--out", out)[2]
        assert "differs in `budget`" in twbr("run", study.file, "budget=400", "--out", out)[2]
        family = sweep.family()
        sweep.process.kill()
        assert_gone(family)
    assert twbr("run", study.file, "--out", out)[0] == 0
    study.assert_undisturbed(out, [0])
    assert study.times_started(0) == 1


@pytest.mark.faults
def test_a_killed_driver_is_resumed_even_from_a_half_written_checkpoint(study, out):
    paused = [study.order("pause", seed, moment) for seed, moment in enumerate([FIRST_EPISODE, LAST_GATE])]
    with study.sweeping(out, "seeds=2", SIDE_BY_SIDE) as sweep:
        sweep.wait_for(*paused)
        family = sweep.family()
        sweep.process.kill()
        assert_gone(family)
    latest = max((out / "checkpoints").glob("[!.]*.checkpoint"))
    latest.write_bytes(latest.read_bytes()[:5000])
    status, output = study.sweep(out, "seeds=3", ONE_AT_A_TIME)
    assert (status, output.count("was damaged")) == (0, 1)
    study.assert_undisturbed(out, range(3))
    assert study.times_started(1) == 1
    assert_one_mlflow_run_a_trial(out)


def _stop_at(study, out, moments, send_signal, *arguments):
    """Each moment is another run's. Gives the exit status."""
    paused = [study.order("pause", seed, moment) for seed, moment in enumerate(moments)]
    with study.sweeping(out, f"seeds={len(moments)}", SIDE_BY_SIDE, *arguments) as sweep:
        sweep.wait_for(*paused)
        family = sweep.family()
        send_signal(sweep)
        time.sleep(SECONDS_OF_A_LONG_ITERATION)
        for file in paused:
            file.unlink()
        status, output = sweep.end()
    assert_gone(family)
    assert (list(read_table(out, "runs")["status"]), "Traceback" in output) == (["stopped"] * len(moments), False)
    return status


@pytest.mark.faults
def test_ctrl_c_and_then_sigterm_write_checkpoints_and_no_episode_is_played_twice(study, out):
    def press_ctrl_c(sweep):
        os.killpg(sweep.process.pid, signal.SIGINT)

    assert _stop_at(study, out, [FIRST_EPISODE, FIRST_GATE], press_ctrl_c) == 130
    assert _stop_at(study, out, [AFTER_FIRST_GATE, SECOND_GATE], lambda sweep: sweep.process.terminate()) == 143
    assert study.sweep(out, "seeds=2", ONE_AT_A_TIME)[0] == 0
    study.assert_undisturbed(out, range(2))
    study.assert_played_once(out)
    assert_one_mlflow_run_a_trial(out)


@pytest.mark.faults
def test_sigterm_to_every_process_at_once_writes_a_checkpoint_too(study, out, twbr):
    def terminate_all(sweep):
        """As Slurm and systemd do."""
        for process in (*sweep.family(), sweep.process):
            with suppress(psutil.NoSuchProcess):
                process.terminate()

    assert _stop_at(study, out, [AFTER_FIRST_GATE], terminate_all, "--no-mlflow") == 143
    assert twbr("run", study.file, "--out", out)[0] == 0
    study.assert_undisturbed(out, [0])
    study.assert_played_once(out)


@pytest.mark.faults
def test_a_shard_and_a_whole_sweep_share_a_folder_and_run_each_cell_once(study, out):
    paused = [study.order("pause", seed, FIRST_GATE) for seed in range(4)]
    arguments = ("seeds=4", ONE_AT_A_TIME, "--no-mlflow")
    with study.sweeping(out, *arguments, "--shard", "1/2") as shard:
        shard.wait_until(lambda: any(file.exists() for file in paused))
        [held] = filter(Path.exists, paused)
        for file in set(paused) - {held}:
            file.with_suffix(".order").unlink()
        with study.sweeping(out, *arguments) as whole:
            whole.wait_until(lambda: "3/4 finished" in whole.output)
            held.unlink()
            assert (shard.end()[0], whole.end()[0]) == (0, 0)
    assert ("2 to run" in shard.output, "Another driver holds" in whole.output) == (True, True)
    study.assert_undisturbed(out, range(4))
    study.assert_played_once(out)


@pytest.mark.faults
def test_mlflow_going_down_changes_nothing_and_a_sync_completes_it(study, out, tmp_path):
    """It dies after the first run, during the second, and before the third."""
    port, paused = free_port(), study.order("pause", 1, SECOND_GATE)
    variables = {"MLFLOW_TRACKING_URI": (uri := f"http://127.0.0.1:{port}")}
    with (
        mlflow_server(tmp_path, port) as server,
        study.sweeping(out, "seeds=3", ONE_AT_A_TIME, variables=variables) as sweep,
    ):
        sweep.wait_for(paused)
        sweep.wait_until(lambda: _runs_in_mlflow(uri) == 2)
        os.killpg(server.pid, signal.SIGKILL)
        paused.unlink()
        status, output = sweep.end()
    assert (status, "MLflow" in output) == (0, True)
    study.assert_undisturbed(out, range(3))
    with mlflow_server(tmp_path, port):
        subprocess.run([*TWBR, "mlflow", "sync", out], env=os.environ | variables, check=True)
        assert_one_mlflow_run_a_trial(out, uri)


def _runs_in_mlflow(uri):
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name("study")
    return len(client.search_runs([experiment.experiment_id])) if experiment else 0


@pytest.fixture
def small_disk():
    """A file system of 16 MB. It is mounted for one process alone, so it goes when that process does."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("this user may not mount a file system")
    script = 'mount -t tmpfs -o size=16m tmpfs "$0" && touch "$0/mounted" && read -r line'
    with (
        TemporaryDirectory(dir="/tmp") as folder,  # Ray's sockets need a short path
        subprocess.Popen(["unshare", "--mount", "sh", "-c", script, folder], stdin=subprocess.PIPE) as holder,
    ):
        disk = Path(f"/proc/{holder.pid}/root{folder}")
        wait_until(lambda: (disk / "mounted").exists() or holder.poll() is not None)
        if holder.poll() is not None:
            pytest.skip("this user may not mount a file system")
        yield disk


def _fill(disk, room=0):
    with pytest.raises(OSError, match="No space left"):
        (ballast := disk / "ballast").write_bytes(bytes(17 * 2**20))
    os.truncate(ballast, ballast.stat().st_size - room)


@pytest.mark.faults
@pytest.mark.parametrize(("has_room_for_a_row", "state"), [(False, "running"), (True, "stopped")])
def test_a_disk_that_fills_up_stops_the_sweep_and_spares_its_results(
    study, small_disk, twbr, has_room_for_a_row, state
):
    """With room for a row and not for a checkpoint, only the trial learns of it."""
    out, paused = small_disk / "out", study.order("pause", 1, SECOND_GATE)
    arguments = ("seeds=3", ONE_AT_A_TIME, "--no-mlflow")
    with study.sweeping(out, *arguments) as sweep:
        sweep.wait_for(paused)
        checkpoint = max((out / "checkpoints").iterdir())
        _fill(small_disk, room=(checkpoint.stat().st_size - 4096) * has_room_for_a_row)
        paused.unlink()
        status, output = sweep.end()
    assert (status, "the disk is full" in output) == (2, True)
    assert ("Traceback" in output, "cut short" in output) == (False, False)
    assert list(read_table(out, "runs").sort_values("seed")["status"]) == ["finished", state]
    (small_disk / "ballast").unlink()
    assert twbr("run", study.file, "seed=1", "--out", out)[0] == 0
    study.assert_undisturbed(out, range(2))
    assert study.times_started(1) == 1


@pytest.mark.faults
def test_a_disk_that_also_holds_the_files_of_ray_and_mlflow_fills_up(study, small_disk, twbr, monkeypatch):
    """As on a laptop."""
    _, _, holder, _, *parts = small_disk.parts
    inside, paused = Path("/", *parts), study.order("pause", 0, SECOND_GATE)
    monkeypatch.setattr("tests.faults.study.TWBR", ["nsenter", "--mount", "--wd", f"--target={holder}", *TWBR])
    with study.sweeping(inside / "out", variables={"TMPDIR": str(inside), "RAY_TMPDIR": str(inside)}) as sweep:
        sweep.wait_for(paused)
        _fill(small_disk)
        paused.unlink()
        status, output = sweep.end()
    assert (status, "the disk is full" in output, "Traceback" in output) == (2, True, False)
    (small_disk / "ballast").unlink()
    assert twbr("run", study.file, "--out", small_disk / "out")[0] == 0
    study.assert_undisturbed(small_disk / "out", [0])


def test_a_sweep_runs_under_a_long_temporary_folder(study, out, tmp_path):
    (scratch := tmp_path / ("job-" + "0" * 100)).mkdir()
    assert study.sweep(out, "--no-mlflow", variables={"TMPDIR": str(scratch)})[0] == 0
    study.assert_undisturbed(out, [0])
    assert list(scratch.glob("ray/session_*/logs"))
