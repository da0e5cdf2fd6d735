"""A tiny sweep, its undisturbed results, and ways to disturb it."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

import pandas as pd
import psutil

from tests.algorithm.tiny import TINY
from twbr_rllib.cli.main import main
from twbr_rllib.records.storage import Location
from twbr_rllib.records.tables import read_table

SECONDS_OF_PATIENCE = 1200
TWBR = [sys.executable, "-m", "twbr_rllib.cli"]

# A purpose; which of the run's stretches of that purpose; and which episode of that stretch.
FIRST_EPISODE, FIRST_COLLECTION, LAST_COLLECTION = ("prior", 0, 0), ("collect", 0, 0), ("collect", -1, -1)
FIRST_GATE, SECOND_GATE, LAST_GATE = ("gate", 0, 0), ("gate", 1, 1), ("gate", -1, -1)
AFTER_FIRST_GATE = ("collect", 1, 0)

CAUSES = {"raise": "the motor burned out", "nan": "reward", "hang": "gave no answer"}


class Study:
    def __init__(self, folder):
        self.orders, self.file, self._undisturbed = folder / "orders", folder / "study.yaml", folder / "undisturbed"
        self.orders.mkdir()
        values = TINY | {
            "env": "saboteur:make",
            "env_config": {"orders": str(self.orders)},
            "code": [str(Path(__file__).with_name("saboteur.py"))],
            "data": "calm.parquet",
            "budget": 1200,
            "gate": {"count": 4, "trials": False},  # with trials, so feeble a learner would earn only the last gate
            "collect": {"episodes": 2},
            "audit": {"episodes": 2},
            "resources": {"checkpoint_seconds": 600},  # so that a resume has episodes to play again
        }
        self.file.write_text(json.dumps(values))
        _record_data(values, folder / "calm.parquet")

    def clear_orders(self):
        for file in self.orders.iterdir():
            file.unlink()

    def undisturbed(self, seed):
        """From `twbr run`, which uses neither Ray nor a checkpoint."""
        out = self._undisturbed / str(seed)
        if not out.exists():
            played = self.orders / "played"
            played.touch()
            so_far = played.read_bytes()
            with suppress(SystemExit), redirect_stdout(sys.stderr):
                main(["run", str(self.file), f"seed={seed}", "--out", str(out)])
            assert len(read_table(out, "gates")) >= 3, "the moments of the faults need three gates"
            played.write_bytes(so_far)
        return out

    def episode_at(self, seed, moment):
        purpose, stretch, episode = moment
        episodes = read_table(self.undisturbed(seed), "episodes")
        gates_so_far = read_table(self.undisturbed(seed), "gates")["steps"].searchsorted(episodes["steps"])
        stretches = [group for _, group in episodes.groupby(gates_so_far) if purpose in set(group["purpose"])]
        return int(stretches[stretch].query("purpose == @purpose")["seed"].iloc[episode])

    def order(self, fault, seed, moment):
        """Gives the file that appears if the order is to pause."""
        order = self.orders / f"{self.episode_at(seed, moment)}.order"
        order.write_text(fault)
        return order.with_suffix(".paused")

    def times_started(self, seed):
        """How often the run began from its first step."""
        first, episodes = self.episode_at(seed, FIRST_EPISODE), read_table(self.undisturbed(seed), "episodes")
        played = Counter((self.orders / "played").read_text().split())
        return played[str(first)] / (episodes["seed"] == first).sum()

    def assert_played_once(self, out):
        assert len((self.orders / "played").read_text().split()) == len(read_table(out, "episodes"))

    def assert_undecided(self, out, seed, moment):
        """The gate that was under way at that moment decided nothing, and its candidate never collected."""
        [run_id] = read_table(out, "runs").query("seed == @seed")["run_id"]
        gates, episodes = (read_table(out, name, run_id) for name in ("gates", "episodes"))
        whole = read_table(self.undisturbed(seed), "episodes").set_index("seed")
        candidate = whole.loc[self.episode_at(seed, moment), "policy_hash"]
        assert len(gates) == moment[1]
        assert candidate not in {*gates["policy_hash"], *episodes.query("purpose == 'collect'")["policy_hash"]}
        assert not (out / "policies" / f"{run_id}.safetensors").exists()

    def assert_undisturbed(self, out, seeds):
        """Every fault took place, and yet the results are the same to the last bit, with nothing left over."""
        assert list(self.orders.glob("*.order")) == []
        runs, place = read_table(out, "runs"), Location.of(out)
        assert sorted(zip(runs["seed"], runs["status"], strict=True)) == [(seed, "finished") for seed in seeds]
        for seed, run_id in zip(runs["seed"], runs["run_id"], strict=True):
            for name in ("episodes", "gates", "progress", "runs"):
                found, expected = read_table(out, name, run_id), read_table(self.undisturbed(seed), name)
                columns = [one for one in expected if not one.startswith(("seconds", "settings"))]
                assert len(expected) > 0
                pd.testing.assert_frame_equal(found[columns], expected[columns], check_exact=True)
            policy = f"policies/{run_id}.safetensors"
            assert (place / policy).read_bytes() == (self.undisturbed(seed) / policy).read_bytes()
        assert [*(place / "checkpoints").glob("*"), *(place / ".locks").glob("[!.]*")] == []

    @contextmanager
    def sweeping(self, out, *arguments, variables=None):
        log = self.file.parent / f"{time.time_ns()}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [*TWBR, "sweep", self.file, *arguments, "--out", out],
                env=os.environ | {"TWBR_STEP_TIMEOUT": "0"} | (variables or {}),  # a pause is no hang
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        try:
            yield Sweep(process, log)
        finally:
            process.kill()
            process.wait()
            print(log.read_text())

    def sweep(self, out, *arguments, variables=None):
        """Gives the exit status and the output."""
        with self.sweeping(out, *arguments, variables=variables) as sweep:
            return sweep.end()


class Sweep:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def output(self):
        return self._log.read_text()

    def wait_until(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition()

    def wait_for(self, *files):
        self.wait_until(lambda: all(file.exists() for file in files))

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def end(self):
        return self.process.wait(SECONDS_OF_PATIENCE), self.output


def wait_until(condition):
    deadline = time.monotonic() + SECONDS_OF_PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def assert_gone(processes):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert processes
    wait_until(lambda: all(map(is_gone, processes)))


def assert_one_mlflow_run_a_trial(out, uri=None):
    from mlflow import MlflowClient

    client, runs = MlflowClient(uri or f"sqlite:///{out}/mlflow.db"), read_table(out, "runs")
    tracked = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    states = sorted((run.data.tags["twbr.run_id"], run.info.status) for run in tracked)
    assert states == [(run_id, "FINISHED") for run_id in sorted(runs["run_id"])]
    for run in tracked:
        curve = client.get_metric_history(run.info.run_id, "kl_weight")
        steps = read_table(out, "progress", run.data.tags["twbr.run_id"])["steps"]
        assert sorted(point.step for point in curve) == list(steps)


def _record_data(values, file):
    from twbr_rllib.data.collection import collect, origin_of
    from twbr_rllib.data.formats import parquet
    from twbr_rllib.envs.factory import describe, make_env
    from twbr_rllib.policies.priors import load_prior
    from twbr_rllib.settings.task import PriorSettings, TaskSettings

    task = TaskSettings(**{key: values[key] for key in ("env", "env_config", "code")})
    with make_env(task) as env:
        policy = load_prior(PriorSettings(policy="saboteur:calm", noise=0.02), describe(env))
        parquet.write(collect(env, [policy], 300, 0), origin_of(task, env, policy, 0), file)
