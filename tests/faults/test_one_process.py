"""Faults in `twbr run`, which keeps its checkpoints and tables as a trial does, and needs no Ray."""

import errno
import json
import os

import pytest

from tests.faults.study import AFTER_FIRST_GATE, CAUSES, FIRST_EPISODE, FIRST_GATE, LAST_GATE, SECOND_GATE
from twbr_rllib.nets.kernels import compiled_kernels
from twbr_rllib.records.tables import read_table
from twbr_rllib.sweep import recorder


@pytest.fixture
def run(study, out, twbr):
    return lambda *arguments: twbr("run", study.file, *arguments, "--out", out)


@pytest.fixture
def kill(study, run):
    def kill_at(moment, *arguments):
        study.order("vanish", 0, moment)
        with pytest.raises(BaseException, match="vanished"):
            run(*arguments)

    return kill_at


def checkpoints(out):
    return sorted((out / "checkpoints").glob("[!.]*.checkpoint"))


def state(out):
    return read_table(out, "runs").iloc[0]


@pytest.mark.parametrize(("signal", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_writes_a_checkpoint_and_no_episode_is_played_twice(study, out, run, signal, status):
    for moment in (FIRST_EPISODE, FIRST_GATE, AFTER_FIRST_GATE):
        study.order(signal, 0, moment)
        assert (run()[0], state(out)["status"]) == (status, "stopped")
    assert run()[0] == 0
    study.assert_undisturbed(out, [0])
    study.assert_played_once(out)


def test_a_killed_run_goes_on_from_its_last_gate(study, out, run, kill, twbr):
    for moment in (SECOND_GATE, LAST_GATE):
        kill(moment)
        assert int(checkpoints(out)[-1].stem.partition("-")[2]) == read_table(out, "gates")["steps"].iloc[-1]
    assert "No command is working on it" in twbr("status", out)[1]
    assert run()[0] == 0
    study.assert_undisturbed(out, [0])
    assert study.times_started(0) == 1


def test_a_run_that_is_killed_in_a_trial_and_in_a_gate_repeats_only_the_interrupted_waves(study, out, twbr):
    def run(folder):
        return twbr("run", study.file, "gate.trials=true", "resources.checkpoint_seconds=null", "--out", folder)

    run(whole := out.with_name("whole"))
    expected = read_table(whole, "episodes")
    study.clear_orders()
    for purpose, place in (("trial", 4), ("gate", 2)):
        seed = expected[expected["purpose"] == purpose]["seed"].iloc[place]
        (study.orders / f"{seed}.order").write_text("vanish")
        with pytest.raises(BaseException, match="vanished"):
            run(out)
    assert run(out)[0] == 0
    assert read_table(out, "episodes").equals(expected)
    # A wave has at most two episodes, and an iteration one wave of trials or two of a gate.
    assert 2 <= len((study.orders / "played").read_text().split()) - len(expected) <= 4


def test_a_checkpoint_is_written_when_its_time_has_come_and_two_are_kept(out, kill, monkeypatch):
    monkeypatch.setattr(recorder, "SECONDS_BETWEEN_WRITES", 0)
    kill(FIRST_GATE, "resources.checkpoint_seconds=0")
    kept = [int(file.stem.partition("-")[2]) for file in checkpoints(out)]
    assert kept == list(read_table(out, "progress")["steps"][-2:])


@pytest.mark.parametrize(("damaged", "starts"), [(1, 1), (2, 2)])
def test_a_half_written_checkpoint_gives_way_to_the_one_before_or_to_the_start(study, out, run, kill, damaged, starts):
    kill(LAST_GATE)
    for file in checkpoints(out)[-damaged:]:
        file.with_name(f".draft-{file.name}").write_bytes(b"TWBR")
        file.write_bytes(file.read_bytes()[:5000])
    status, _, err = run()
    assert (status, err.count("was damaged")) == (0, damaged)
    study.assert_undisturbed(out, [0])
    assert study.times_started(0) == starts


def test_a_gate_that_was_decided_gets_no_second_chance(study, out, run, kill):
    kill(LAST_GATE)
    gates, spent = read_table(out, "gates"), state(out)["delta_spent"]
    checkpoints(out)[-1].unlink()
    (study.orders / "changed").touch()
    for _ in range(2):
        status, _, err = run()
        assert (status, "spend the gate's delta twice" in err) == (2, True)
        assert (read_table(out, "gates").equals(gates), state(out)["delta_spent"]) == (True, spent)


def test_a_changed_setting_starts_afresh_and_the_checkpoint_waits_for_its_return(study, out, run, kill):
    kill(LAST_GATE)
    assert "Going on" not in run("budget=400")[2]
    assert "Going on" in run()[2]
    study.assert_undisturbed(out, [0])


def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(study, out, run, monkeypatch):
    def fill_up_after_a_checkpoint(descriptor):
        if checkpoints(out):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up_after_a_checkpoint)
        status, _, err = run()
    assert (status, "the disk is full" in err, state(out)["status"]) == (2, True, "running")
    assert "Going on" in run()[2]
    study.assert_undisturbed(out, [0])


@pytest.mark.parametrize("fault", CAUSES)
def test_an_episode_that_fails_in_a_gate_ends_the_run_and_is_named(study, out, run, monkeypatch, fault):
    study.order(fault, 0, SECOND_GATE)
    monkeypatch.setenv("TWBR_STEP_TIMEOUT", "4")
    status, _, err = run()
    assert (status, state(out)["status"], "Traceback" in err) == (2, "failed", False)
    for text in (err, state(out)["error"]):
        assert (CAUSES[fault] in text, str(study.episode_at(0, SECOND_GATE)) in text) == (True, True)
    study.assert_undecided(out, 0, SECOND_GATE)


def test_a_learner_that_diverges_is_named_and_leaves_no_policy(out, run):
    status, _, err = run("learner.critic_step_size=1e30")
    assert (status, "Error: The learner diverged" in err, state(out)["status"]) == (2, True, "failed")
    assert not (out / "policies").exists()


def test_a_state_that_no_checkpoint_can_hold_does_not_end_the_run(study, out, run, monkeypatch):
    study.undisturbed(0)
    monkeypatch.setattr("twbr_rllib.learning.deep.DeepLearner.get_state", lambda learner: {"estimator": object()})
    assert "This run has no checkpoints" in run()[2]
    study.assert_undisturbed(out, [0])


def test_a_run_that_goes_on_without_the_compiler_records_both_paths(out, run, kill, twbr, monkeypatch, caplog):
    if compiled_kernels() is None:
        pytest.skip("this machine has no C compiler")
    kill(LAST_GATE)
    assert "numeric path" not in twbr("status", out)[1]
    monkeypatch.setenv("CC", "cc --no-such-flag")
    compiled_kernels.cache_clear()
    try:
        assert "more than one numeric path" in run()[1]
    finally:
        compiled_kernels.cache_clear()
    assert [path.split()[0] for path in json.loads(state(out)["versions"])["numeric_paths"]] == ["C", "torch"]
    assert "more than one numeric path" in twbr("status", out)[1]
    assert "--no-such-flag" in caplog.text.partition("The cause:")[2]
