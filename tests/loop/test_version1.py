"""What becomes of the runs that format version 1 stored. `golden/v1_results/plant.yaml` says how they were made."""

import shutil

import pandas as pd
import pytest

from tests.loop.golden.runs import DEEP, FOLDER, start
from twbr_rllib import TWBRConfig
from twbr_rllib.algorithm.saving import read_folder, rebuild_config
from twbr_rllib.checkpoints.file import CorruptCheckpoint, dump_checkpoint, load_checkpoint
from twbr_rllib.errors import InputError
from twbr_rllib.records.messages import silent
from twbr_rllib.records.tables import SCHEMAS, read_table
from twbr_rllib.settings.sweep import load_sweep
from twbr_rllib.sweep.preflight import check_sweep
from twbr_rllib.sweep.search import cells_of

RESULTS = FOLDER / "v1_results"
STOPPED = {"twbr": "8d8f04bb5b0c5a1d", "tripping": "c1b4645d5cd459d0", "ranged": "5be3f73af0da65cd"}  # by method
FINISHED = "9cb3727ab694920e"
OLD_DEFAULTS = ["gate.wave=3", "gate.count=20", "gate.deterministic=false", "watch.enabled=false", "audit.episodes=5"]


def new_run(cache_dir, *overrides):
    [cell] = cells_of(load_sweep(str(RESULTS / "plant.yaml"), list(overrides)))
    return start(cell.settings.model_dump() | {"method": "twbr"}, cache_dir)


def checkpoint_of(method):
    [file] = (RESULTS / "out" / "checkpoints").glob(f"{STOPPED[method]}-*")
    return file.read_bytes()


def resumed(cache_dir, method, *overrides):
    pair = new_run(cache_dir, f"method={method}", *overrides)
    load_checkpoint(checkpoint_of(method), *pair)
    return pair


def finish(run):
    while not run.done:
        run.step()
    return run.summary()


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(RESULTS / "out", tmp_path / "out")


def checked(out, *overrides):
    sweep = load_sweep(str(RESULTS / "plant.yaml"), list(overrides))
    return check_sweep(sweep, cells_of(sweep), out, silent)


def ids_in(folder):
    return set(read_table(folder, "runs")["run_id"])


def test_a_pass_under_students_t_stays_deployed_and_is_approximate(cache_dir):
    run, _ = resumed(cache_dir, "twbr")
    summary = run.summary()
    assert run.deployed.hash == run.history.gates[-1].policy_hash
    assert {row.certified for row in run.history.progress} == {False}
    assert (summary.certified_from, summary.guaranteed, summary.bound) == (None, False, "student")
    assert "approximate and not certified" in summary.notices
    assert "with noise, where they had it" in summary.notices


def test_it_goes_on_under_the_new_defaults_and_within_delta(cache_dir):
    run, _ = resumed(cache_dir, "twbr")
    before, old = run.summary(), run.history
    returns = [row.episode_return for row in old.episodes if row.policy_hash == old.progress[0].deployed_hash]
    assert before.failure_return == pytest.approx(2 * sum(returns) / len(returns), rel=0.05)  # twice the prior's cost
    assert run.controller.account.balance == before.allowance > 0
    after = finish(run)
    assert (after.steps_audit, after.steps_trial > 0, run.steps) == (before.steps_audit, True, 400)
    gates = run.history.gates
    assert [gate.bound for gate in gates[len(old.gates) :]] == ["betting"]  # it had held more than the new count
    assert 0.025 + sum(gate.delta for gate in gates) == pytest.approx(after.delta_spent)  # the priors had taken half
    assert after.delta_spent <= 0.05 + 1e-12


def test_a_pass_under_a_guaranteed_bound_stays_certified(cache_dir):
    run, _ = resumed(cache_dir, "ranged")
    assert (run.summary().certified_from, run.summary().guaranteed) == (145, True)
    assert "approximate" not in run.summary().notices
    assert finish(run).answer == "certified"


def test_a_policy_that_passed_by_failing_gives_way_to_the_prior(cache_dir):
    run, learner = resumed(cache_dir, "tripping")
    failures = run.summary().failures
    assert run.deployed.hash == learner.priors()["lean"].hash
    assert "failed in 6 of its gate's 6 episodes" in run.summary().notices
    summary = finish(run)
    assert (summary.answer, summary.failures, summary.steps_trial) == ("keep_controller", failures, 0)
    assert "candidates failed in 15 episodes" in summary.statement


def test_its_later_checkpoints_find_the_prior_with_its_old_noise(cache_dir):
    later, fresh = new_run(cache_dir), dump_checkpoint(*new_run(cache_dir))
    load_checkpoint(dump_checkpoint(*resumed(cache_dir, "twbr")), *later)
    assert later[1].priors()["lean"].noise == 0.1
    load_checkpoint(fresh, *later)
    assert later[1].priors()["lean"].noise == 0


def test_the_old_defaults_may_be_kept(cache_dir):
    run, _ = resumed(cache_dir, "twbr", *OLD_DEFAULTS, "gate.trials=false")
    assert finish(run).steps_trial == 0


@pytest.mark.parametrize(
    "change", ["gate.wave=2", "audit.episodes=0", "gate.allowance=1", "prior_choice.episodes=9", "budget=200"]
)
def test_a_real_change_is_refused_and_not_taken_for_damage(change, cache_dir):
    with pytest.raises(InputError, match=f"other settings: `{change.partition('=')[0]}` was") as refusal:
        resumed(cache_dir, "twbr", change)
    assert not isinstance(refusal.value, CorruptCheckpoint)


def test_a_value_that_was_chosen_does_not_give_way_to_a_new_default(cache_dir):
    values = DEEP | {"gate": DEEP["gate"] | {"count": None}}
    with pytest.raises(InputError, match=r"`gate\.count` was 3 and is None"):
        load_checkpoint(read_folder(FOLDER / "v1" / "deep", None).run, *start(values, cache_dir))


def test_a_saved_config_moves_to_the_new_defaults_and_keeps_what_was_chosen():
    settings = rebuild_config(read_folder(FOLDER / "v1" / "linear", None).config, TWBRConfig()).settings()
    gate = settings.gate
    assert (gate.wave, gate.count, gate.deterministic, settings.watch.enabled) == (1, None, True, True)
    assert (gate.share, settings.audit.episodes) == (0.5, 2)


def test_old_tables_call_nothing_certified_that_students_t_passed():
    runs = read_table(RESULTS / "out", "runs").dropna(subset="certified_from")
    assert runs[["run_id", "certified_from"]].to_numpy().tolist() == [[STOPPED["ranged"], 145]]
    assert set(read_table(RESULTS / "out", "progress").query("certified")["run_id"]) == {STOPPED["ranged"]}
    assert not read_table(RESULTS / "out", "progress", FINISHED)["certified"].any()


def test_the_same_command_goes_on_in_the_folder_and_loses_nothing(twbr, out):
    run_id = STOPPED["twbr"]
    old, finished = (read_table(out, "episodes", each) for each in (run_id, FINISHED))
    status, _, messages = twbr("run", RESULTS / "plant.yaml", "--out", out)
    assert status == 0
    assert "Going on from the checkpoint at step 235." in messages
    assert "An earlier release made 1 of the runs here" in messages
    assert "come back" not in messages

    episodes = read_table(out, "episodes", run_id)
    assert episodes["seed"][: len(old)].tolist() == old["seed"].tolist()
    assert episodes.query("purpose != 'audit'")["length"].sum() == 400
    assert (ids_in(out), ids_in(out / "superseded")) == (set(STOPPED.values()), {FINISHED})
    assert read_table(out / "superseded", "episodes").equals(finished)
    assert (out / "superseded" / "policies" / f"{FINISHED}.safetensors").exists()
    for name, schema in SCHEMAS.items():  # the first part is an old one
        assert list(pd.read_parquet(out / f"{name}.parquet").columns) == schema.names

    again = checked(out, "seed=0")
    assert (again.resumption.finished, again.resumption.is_arranged) == ({run_id}, True)
    assert checked(out, "method=tripping").plan.runs[0].identity.run_id == STOPPED["tripping"]


def test_an_unfinished_run_that_an_edit_set_aside_comes_back(out):
    edited = checked(out, "gate.delta=0.1")
    assert "Changed since the earlier results: `gate.delta`. 3 of those runs" in "\n".join(edited.notes)
    with edited.driving_folder():
        assert not ids_in(out)
    with checked(out).driving_folder():
        assert ids_in(out) == {STOPPED["twbr"]}
    assert list((out / "checkpoints").glob(f"{STOPPED['twbr']}-*"))
