"""The driver's decisions, with the test in the place of Tune and the trials."""

import io
import json
from contextlib import ExitStack
from pathlib import Path

import pytest
from rich.console import Console

from twbr_rllib.cli.sweep import Rerun, check
from twbr_rllib.records.files import StorageError
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.records.rows import RunSummary, Status
from twbr_rllib.records.tables import RunRows, write_run
from twbr_rllib.sweep import dispatch
from twbr_rllib.sweep.dispatch import Dispatcher
from twbr_rllib.sweep.locks import LostLockError
from twbr_rllib.sweep.numeric_paths import with_paths
from twbr_rllib.sweep.progress_display import ProgressDisplay
from twbr_rllib.sweep.recorder import Checkpoints, Recorder
from twbr_rllib.sweep.signals import StopRequest

FOLDER = ResultsFolder("out")
SEARCH = "search={samples: 3, space: {learner.polyak: {uniform: [0.01, 0.1]}}}"


@pytest.fixture
def checked(study):
    return lambda *arguments, **options: check(study, list(arguments), "out", "auto", **options)


@pytest.fixture
def _pendulum(study):
    Path(study).write_text("{env: Pendulum-v1, data: {recipe: medium, rows: 200}, shift: {kind: actuator}}")


@pytest.fixture
def drive(checked, monkeypatch):
    monkeypatch.setattr(dispatch, "SECONDS_BETWEEN_LOOKS", 0)
    with ExitStack() as drivers:

        def start_driver(*arguments):
            sweep, display = checked(*arguments), ProgressDisplay(0, Console(file=io.StringIO()))
            return Dispatcher(sweep, drivers.enter_context(sweep.driving_folder()), display, None, StopRequest())

        yield start_driver


def start(dispatcher):
    run, lock = dispatcher.next_run()
    dispatcher.started(run.identity.run_id)
    return run.identity, lock


def end(dispatcher, identity, status=Status.FINISHED):
    FOLDER.mark(identity, status)
    dispatcher.completed(identity.run_id)


def cells(runs):
    return [(run.identity.seed, run.identity.method) for run in runs]


def statuses():
    return [row["status"] for row in sorted(FOLDER.runs().values(), key=lambda row: row["seed"])]


def test_two_drivers_share_the_runs_and_each_waits_for_the_whole_sweep(drive):
    first, second = drive("seeds=2"), drive("seeds=2")
    (mine, _), (theirs, _) = start(first), start(second)
    end(first, mine)
    assert (mine.seed, theirs.seed, first.next_run(), first.is_done) == (0, 1, None, False)
    end(second, theirs)
    assert [(driver.next_run(), driver.is_done) for driver in (first, second)] == [(None, True)] * 2


def test_a_run_that_another_driver_gives_up_is_taken_over(drive):
    first, second = drive(), drive()
    identity, lock = start(first)
    assert second.next_run() is None
    lock.release()
    assert start(second)[0] == identity


def test_a_trial_that_was_given_up_for_dead_writes_nothing(drive):
    dispatcher = drive()
    identity, old_lock = start(dispatcher)
    dispatcher.died(identity.run_id, None, "The node has died.")
    end(dispatcher, start(dispatcher)[0])
    with pytest.raises(LostLockError):
        Recorder(FOLDER, identity, old_lock).start()
    assert statuses() == ["finished"]


def test_deaths_count_against_a_run_only_while_it_gets_no_further(drive):
    dispatcher = drive("resources.max_retries=1")
    for steps in (100, 200, 300, 300):
        identity, _ = start(dispatcher)
        Checkpoints(FOLDER, identity.run_id).save(steps, b"")
        dispatcher.died(identity.run_id, None, "Traceback\nOut of memory")
    row = FOLDER.row(identity.run_id)
    assert (dispatcher.is_done, row["status"]) == (True, "failed")
    assert row["error"].endswith("Ray reports: Out of memory")


@pytest.mark.parametrize("status", [Status.FINISHED, Status.FAILED])
def test_a_trial_that_dies_after_its_run_has_ended_is_not_repeated(drive, status):
    dispatcher = drive()
    identity, _ = start(dispatcher)
    FOLDER.mark(identity, status)
    dispatcher.died(identity.run_id, None, "Killed")
    assert (dispatcher.is_done, statuses()) == (True, [status])


def test_a_full_disk_stops_the_sweep_and_fails_no_run(drive):
    dispatcher = drive("seeds=3")
    identity, _ = start(dispatcher)
    start(dispatcher)
    dispatcher.died(identity.run_id, StorageError("the disk is full"), "Traceback")
    assert (dispatcher.must_stop, dispatcher.next_run()) == (True, None)
    with pytest.raises(StorageError, match="full"):
        dispatcher.close()
    assert statuses() == ["stopped"] * 2


def test_a_lost_store_is_waited_for_once_and_not_for_each_run(drive, monkeypatch):
    dispatcher, asked = drive("seeds=2"), []
    start(dispatcher)
    start(dispatcher)

    def give_no_answer(folder, run_id):
        asked.append(run_id)
        raise StorageError("no answer")

    monkeypatch.setattr(ResultsFolder, "row", give_no_answer)
    with pytest.raises(StorageError, match="no answer"):
        dispatcher.close()
    assert len(asked) == 1


def test_a_second_sweep_runs_what_is_unfinished_or_new_and_what_failed_only_when_asked(checked):
    for run, status in zip(checked("seeds=4").pending, Status, strict=True):
        FOLDER.mark(run.identity, status)
    assert statuses() == ["running", "finished", "stopped", "failed"]
    assert [seed for seed, _ in cells(checked("seeds=5").pending)] == [0, 2, 4]
    assert [seed for seed, _ in cells(checked("seeds=5", rerun=Rerun.FAILED).pending)] == [0, 2, 3, 4]


@pytest.mark.usefixtures("_pendulum")
def test_an_added_level_runs_alone_and_moves_nothing(checked):
    for run in checked("shift.level=[0, 1]").pending:
        FOLDER.mark(run.identity, Status.FINISHED)
    wider = checked("shift.level=[0, 0.5, 1]")
    assert ([run.identity.shift_level for run in wider.pending], wider.resumption.stale) == ([0.5], {})


@pytest.mark.parametrize("numbers", [(0, 1, 2), (1, 2, 3)])
def test_shards_cover_each_run_once_also_when_they_start_at_different_times(checked, numbers):
    arguments, shards = ("seeds=4", "method=[twbr, naive]"), []
    for number in numbers:
        shards.append(checked(*arguments, shard=f"{number}/3").pending)
        for run in shards[-1]:
            FOLDER.mark(run.identity, Status.FINISHED)
    assert (sorted(map(len, shards)), checked(*arguments).pending) == ([2, 3, 3], [])


@pytest.mark.parametrize("shard", ["3", "4/3", "0/0", "-1/3", "/3", "1.5/3", "$SLURM_ARRAY_TASK_ID/8"])
def test_a_bad_shard_is_refused(twbr, study, shard):
    status, _, err = twbr("sweep", study, f"--shard={shard}")
    assert (status, "Give I/N" in err) == (2, True)


def test_a_shard_with_no_run_has_nothing_to_do(twbr, study):
    status, out, err = twbr("sweep", study, "--shard", "1/2", "--json")
    assert (status, "0 to run" in err, json.loads(out)["waiting"]) == (0, True, 1)


@pytest.mark.usefixtures("_pendulum")
def test_the_cache_goes_where_it_is_told(twbr, study):
    assert twbr("sweep", study, "--dry-run", "--cache-dir", "my cache")[0] == 0
    assert list(Path("my cache").glob("datasets/*"))


def test_no_follow_needs_a_job(twbr, study):
    status, _, err = twbr("sweep", study, "--no-follow")
    assert (status, "is for a job" in err) == (2, True)


def test_a_run_that_a_search_stopped_stays_stopped_until_halving_is_turned_off(drive, checked):
    dispatcher = drive(SEARCH)
    (good, _), (weak, _) = start(dispatcher), start(dispatcher)
    assert not dispatcher.is_outranked(good.run_id, {"rung_returns": (9.0,), "done": False})
    assert dispatcher.is_outranked(weak.run_id, {"rung_returns": (1.0,), "done": False})
    dispatcher.completed(weak.run_id)
    assert (FOLDER.row(weak.run_id)["status"], FOLDER.row(weak.run_id)["stopped_early"]) == ("stopped", True)
    assert [len(checked(SEARCH, f"search.asha.enabled={on}").pending) for on in (True, False)] == [2, 3]


def test_a_sweep_says_when_a_run_takes_a_new_numeric_path(drive, monkeypatch):
    dispatcher, said = drive("seeds=4"), []
    monkeypatch.setattr(ProgressDisplay, "say", lambda display, text: said.append(text))
    for path in ("C on AVX2", "C on AVX2", "torch on AVX2", "torch on AVX2"):
        identity, _ = start(dispatcher)
        write_run("out", with_paths(identity, [path]), Status.FINISHED, RunSummary(), RunRows())
        dispatcher.completed(identity.run_id)
    [note] = [text for text in said if "numeric path" in text]
    assert "seed=2 took the numeric path `torch on AVX2`" in note
