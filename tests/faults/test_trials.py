"""Faults in a sweep's trials and workers. The driver lives, and is started once."""

import pytest

from tests.faults.study import (
    AFTER_FIRST_GATE,
    CAUSES,
    FIRST_COLLECTION,
    FIRST_GATE,
    LAST_COLLECTION,
    LAST_GATE,
    SECOND_GATE,
    assert_one_mlflow_run_a_trial,
)
from twbr_rllib.records.tables import read_table

pytestmark = [pytest.mark.ray, pytest.mark.faults]

ONE_AT_A_TIME = "resources.max_concurrent_trials=1"
WORKERS = (
    "resources={num_env_runners: 1, evaluation_num_env_runners: 2}",
    "resources={num_cpus_per_env_runner: 0.1, num_cpus_for_main_process: 0.5}",
)


def test_killed_rollout_and_evaluation_workers_change_nothing(study, out):
    for moment in (FIRST_COLLECTION, FIRST_GATE, LAST_COLLECTION, LAST_GATE):
        study.order("SIGKILL", 0, moment)
    status, output = study.sweep(out, *WORKERS)
    assert (status, "cut short" in output) == (0, False)
    study.assert_undisturbed(out, [0])
    assert_one_mlflow_run_a_trial(out)


def test_a_trial_that_is_killed_or_preempted_goes_on_from_its_checkpoint(study, out):
    """More often than `max_retries`, since it gets further each time."""
    for fault, moment in [("SIGKILL", FIRST_GATE), ("SIGTERM", AFTER_FIRST_GATE), ("SIGKILL", LAST_GATE)]:
        study.order(fault, 0, moment)
    status, output = study.sweep(out, "resources.max_retries=2")
    assert (status, output.count("cut short"), output.count("asked to end")) == (0, 3, 1)
    study.assert_undisturbed(out, [0])
    assert study.times_started(0) == 2
    assert_one_mlflow_run_a_trial(out)


def test_a_run_that_fails_says_why_and_is_tried_again_only_when_asked(study, out, twbr):
    causes = CAUSES | {"SIGKILL": "max_retries"}
    for seed, fault in enumerate(causes):
        study.order(fault, seed, SECOND_GATE)
    study.undisturbed(4)
    arguments = ("seeds=5", ONE_AT_A_TIME, "resources.max_retries=0", "--no-mlflow")
    status, output = study.sweep(out, *arguments, variables={"TWBR_STEP_TIMEOUT": "10"})

    runs = read_table(out, "runs").sort_values("seed")
    assert (status, list(runs["status"]), "Traceback" in output) == (1, [*["failed"] * 4, "finished"], False)
    for seed, cause in enumerate(causes.values()):
        assert (cause in runs["error"].iloc[seed], cause in output) == (True, True)
        study.assert_undecided(out, seed, SECOND_GATE)
    assert not (out / "mlflow.db").exists()

    status, _, err = twbr("sweep", study.file, *arguments, "--out", out)
    assert (status, "0 to run, 1 finished and 4 failed before" in err) == (1, True)
    assert study.sweep(out, *arguments, "--rerun", "failed")[0] == 0
    study.assert_undisturbed(out, range(5))
    assert ([study.times_started(seed) for seed in range(5)], list((out / "errors").iterdir())) == ([1] * 5, [])
