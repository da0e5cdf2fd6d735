"""How a run ends, and `twbr certify`. What was played is counted in the plant's own journal."""

import json
import shlex
import shutil
from pathlib import Path

import onnx.parser
import pytest

from tests.algorithm import plant
from tests.algorithm.tiny import PLANT_FILE, plant_values
from twbr_rllib.loop.run import Run
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.records.tables import amend_run
from twbr_rllib.sweep.locks import driving
from twbr_rllib.sweep.recorder import Recorder

OUT = "my results"
FOLDER = ResultsFolder(OUT)
LARGE_GAIN, SMALL_GAIN = 3.0, 1.1


@pytest.fixture
def run(twbr, values, tmp_path, monkeypatch):
    """`twbr run` in a project with its own copy of the code and the data."""
    monkeypatch.chdir(tmp_path)
    files = {"code": [shutil.copy(PLANT_FILE, "plant.py")], "data": shutil.copy(values["data"], "old.parquet")}

    def run(gain, *arguments, command="run"):
        Path("plant.yaml").write_text(json.dumps(plant_values(values, tmp_path / "journal", gain) | files))
        return twbr(command, "plant.yaml", *arguments, "--out", OUT)

    return run


@pytest.fixture
def waiting(run):
    """The row of a run that is better so far."""
    run(SMALL_GAIN)
    assert row()["answer"] == "better_so_far"
    return row()


def played():
    return plant.episodes(Path("journal"))


def steps_played():
    return sum(episode["steps"] for episode in played())


def row():
    [only] = FOLDER.runs().values()
    return only


def order(**orders):
    Path("orders.json").write_text(json.dumps(orders))


def flat(text):
    return " ".join(text.split())


def paste(twbr, output):
    return twbr(*shlex.split(output.splitlines()[-1].removeprefix("Next: twbr ")))


def refusal(twbr, *arguments):
    before = played()
    status, _, errors = twbr("certify", *(arguments or [OUT]))
    assert (status, played()) == (2, before)
    return errors


def test_a_certified_run_ends_with_its_claims_and_a_command_that_exports_it(run, twbr):
    status, output, _ = run(LARGE_GAIN)
    assert (status, row()["answer"], steps_played()) == (0, "certified", 300)
    for words in ("CERTIFIED: the new policy", "Failures: 0 in all, 0 of them", "allowance of 27", "not from audits"):
        assert words in flat(output)
    assert paste(twbr, output)[0] == 0
    certificate = json.loads(Path("deploy/certificate.json").read_text())
    assert [certificate[key] for key in ("certified", "answer", "floor", "failure_return")] == [True, "certified", 9, 0]
    assert not FOLDER.to_certify(row()["run_id"]).exists()
    assert "certified already" in refusal(twbr)


def test_failures_and_notices_are_told_while_the_run_goes_on(run, twbr, monkeypatch, capsys):
    told, step = [], Run.step
    monkeypatch.setattr(Run, "step", lambda run: (told.append(capsys.readouterr().err), step(run)))
    _, output, errors = run("trips")
    trips = sum(episode["trip"] for episode in played())
    assert (trips, steps_played()) == (3, 300)
    assert f"Failures: {trips} in all, {trips} of them by candidates" in output
    assert "Steps on the target (3 failures)" in errors
    for notice in ('info["is_success"]', "no new policy was tried"):
        assert ("".join(told[:-1]).count(notice), notice in errors) == (1, False)
    assert ("KEEP YOUR CONTROLLER" in output, "Next:" in output) == (True, False)
    assert "no better policy to certify. KEEP YOUR CONTROLLER" in refusal(twbr)


def test_an_ungated_run_that_fails_more_than_its_prior_says_so_first(run, twbr):
    _, output, _ = run("trips", "method=naive")
    trips = sum(episode["trip"] for episode in played())
    assert f"Failures: {trips} in all." in output
    certificate = json.loads(twbr("export", OUT, "--out", "deploy", "--json")[1])
    assert certificate["statement"].startswith("NOT CERTIFIED: the policies that this run learned FAILED MORE OFTEN")
    assert certificate["run_failures"] == trips > 3


def test_a_finished_run_plays_nothing_more_on_a_users_system(run):
    first, before = run(LARGE_GAIN)[1], played()
    status, output, errors = run(LARGE_GAIN)
    assert (status, output, played()) == (0, first, before)
    assert "another seed=N or another --out" in errors


@pytest.mark.parametrize("command", [["run"], ["sweep"], ["sweep", "--dry-run"]])
def test_a_gate_that_can_never_pass_is_refused_before_any_training_or_step(run, monkeypatch, command):
    monkeypatch.setattr("twbr_rllib.loop.assembly.prepare", lambda *_: pytest.fail("it trained"))
    monkeypatch.setattr("ray.init", lambda **_: pytest.fail("Ray was started"))
    status, _, errors = run(LARGE_GAIN, "gate.max_failure_rate=0.001", *command[1:], command=command[0])
    assert (status, "Error: The gate can never pass" in errors, played(), Path(OUT).exists()) == (2, True, [], False)


def test_status_tallies_the_answers_and_lists_what_can_be_certified(run, twbr, monkeypatch):
    monkeypatch.setattr("twbr_rllib.sweep.summary._MAX_LISTED_COMMANDS", 1)
    for seed, gain in enumerate([SMALL_GAIN, SMALL_GAIN, LARGE_GAIN, "trips"]):
        order(gain=gain)
        run(1, f"seed={seed}")
        assert ("BETTER SO FAR, NOT CERTIFIED" in twbr("status", OUT)[1]) == (seed == 0)
    output = twbr("status", OUT)[1]
    assert "3 1 certified, 2 better so far, 1 keep" in flat(output)
    assert "... and 1 more" in output
    assert "4 runs match" in refusal(twbr)
    order(gain=SMALL_GAIN)
    assert twbr(*shlex.split(output.splitlines()[-2], comments=True)[1:])[0] == 0
    assert twbr("certify", OUT, "seed=1")[0] == 0
    assert "3 certified, 1 keep" in twbr("status", OUT)[1]


@pytest.mark.parametrize("trials", [True, None])
def test_the_steps_of_an_unfinished_run_include_its_trials(waiting, twbr, trials):
    steps = {"steps_collect": 1, "steps_prior": 20, "steps_gate": 100, "steps_trial": trials and 50}
    amend_run(OUT, waiting["run_id"], status="stopped", **steps)
    assert f"stopped at step {171 if trials else 121} of 300" in twbr("status", OUT)[1]
    assert "is stopped" in refusal(twbr)


def test_certify_finishes_the_same_test_with_neither_the_data_nor_the_cache(run, twbr, monkeypatch):
    output = run(SMALL_GAIN)[1]
    before, gates = row(), FOLDER.rows("gates", None)
    assert "twbr certify 'my results'" in twbr("export", OUT, "--out", "deploy")[2]
    Path("old.parquet").unlink()
    monkeypatch.setenv("TWBR_CACHE_DIR", "no cache")
    status, output, _ = paste(twbr, output)
    after, more = row(), played()[30:]
    assert (status, after["answer"], after["episodes_needed"], after["status"]) == (0, "certified", None, "finished")
    assert 0 < len(more) <= before["episodes_needed"]
    assert all(episode["new"] for episode in more)
    assert len({episode["seed"] for episode in played()}) == len(played())
    assert [episode["seed"] for episode in FOLDER.rows("episodes", None)] == [episode["seed"] for episode in played()]
    assert (after["budget"], after["delta_spent"]) == (steps_played(), pytest.approx(before["delta_spent"]))
    *earlier, gate = FOLDER.rows("gates", None)
    assert (earlier, gate["episodes"]) == (gates[:-1], gates[-1]["episodes"] + len(more))
    assert (FOLDER.to_certify(after["run_id"]).exists(), Path("no cache").exists()) == (False, False)
    assert paste(twbr, output)[0] == 0
    certificate = json.loads(Path("deploy/certificate.json").read_text())
    assert (certificate["standing"], certificate["policy_hash"]) == ("passed", gates[-1]["policy_hash"])


def test_a_policy_that_does_less_well_than_before_stays_better_so_far_and_can_go_on(waiting, twbr):
    order(gain=0.99)
    result = json.loads(twbr("certify", OUT, "--json")[1])
    assert (result["answer"], len(played())) == ("better_so_far", 30 + waiting["episodes_needed"])
    order(gain=LARGE_GAIN)
    assert json.loads(twbr("certify", OUT, "--json")[1])["answer"] == "certified"
    assert row()["delta_spent"] == pytest.approx(waiting["delta_spent"])


def test_a_failure_ends_the_test_for_good(waiting, twbr):
    order(gain="trips")
    assert "KEEP YOUR CONTROLLER" in twbr("certify", OUT)[1]
    assert ([episode["trip"] for episode in played()[30:]], row()["candidate_failures"]) == ([True], 1)
    assert "no better policy" in refusal(twbr)
    assert not FOLDER.to_certify(waiting["run_id"]).exists()


@pytest.mark.parametrize(("event", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_loses_no_episode_and_repeats_none(waiting, run, twbr, event, status):
    order(event=event, at=31)
    assert twbr("certify", OUT)[0] == status
    assert (steps_played(), row()["budget"], len(FOLDER.rows("episodes", None))) == (320, 320, 32)
    assert (row()["answer"], row()["episodes_needed"]) == ("better_so_far", waiting["episodes_needed"] - 2)
    assert (run(SMALL_GAIN)[0], run(SMALL_GAIN, command="sweep")[0], steps_played()) == (0, 0, 320)
    assert twbr("certify", OUT)[0] == 0
    assert len({episode["seed"] for episode in played()}) == len(played()) <= 30 + waiting["episodes_needed"]
    assert (row()["answer"], row()["budget"], "cut off" in row()["notices"]) == ("certified", steps_played(), False)


def test_a_kill_repeats_only_the_episode_that_it_cut_off_and_the_certificate_says_so(waiting, twbr):
    state = FOLDER.to_certify(waiting["run_id"])
    first = state.read_bytes()
    order(event="kill", at=32)
    with pytest.raises(BaseException, match="vanished"):
        twbr("certify", OUT)
    latest = state.read_bytes()
    for data, cause in ((first, "older than the run's tables"), (latest[:-1], "is damaged")):
        state.write_bytes(data)
        assert cause in refusal(twbr)
    state.write_bytes(latest)
    assert twbr("certify", OUT)[0] == 0
    whole = [episode["seed"] for episode in played() if episode["steps"] == 10]
    assert whole == [episode["seed"] for episode in FOLDER.rows("episodes", None)]
    assert played()[32]["seed"] == played()[33]["seed"]
    assert len(played()) - 1 == len(whole) <= 30 + waiting["episodes_needed"]
    assert "cut off during an episode" in flat(twbr("export", OUT, "--out", "deploy")[1])


def test_a_verdict_that_a_kill_kept_from_the_tables_stands(waiting, twbr, monkeypatch):
    def vanish(recorder, run):
        raise plant.Vanished

    order(gain="trips")
    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "update", vanish)
        with pytest.raises(plant.Vanished):
            twbr("certify", OUT)
    order(gain=LARGE_GAIN)
    assert (twbr("certify", OUT)[0], row()["answer"], len(played())) == (0, "keep_controller", 31)


def test_certify_refuses_a_changed_system_and_finds_files_that_moved(waiting, twbr, monkeypatch):
    code = Path("plant.py").read_text()
    Path("plant.py").write_text(f"{code}raise SystemExit('it was imported')")
    assert "plant.py has changed" in refusal(twbr)
    Path("plant.py").unlink()
    assert "plant.py, which is not there now" in refusal(twbr)
    Path("moved").mkdir()
    Path("moved", "plant.py").write_text(code)
    monkeypatch.chdir("moved")
    amend_run(f"../{OUT}", waiting["run_id"], physics_hash="another")
    assert "physics of plant:make has changed" in refusal(twbr, f"../{OUT}")
    amend_run(f"../{OUT}", waiting["run_id"], physics_hash=waiting["physics_hash"])
    assert twbr("certify", f"../{OUT}")[0] == 0


def test_certify_refuses_a_prior_file_that_was_edited(run, twbr):
    def save_controller(name):
        graph = f"{name} (float[N, 2] x) => (float[N] y) <float[2, 1] w = {{0, 0}}> {{ y = MatMul(x, w) }}"
        onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), "old.onnx")

    save_controller("first")
    run(SMALL_GAIN, "priors.old={policy: null, path: old.onnx}")
    assert "To certify it: twbr certify" in twbr("export", OUT, "--out", "deploy")[1]
    save_controller("second")
    assert "old.onnx has changed" in refusal(twbr)
    save_controller("first")
    assert (twbr("certify", OUT)[0], row()["answer"]) == (0, "certified")


def test_certify_names_what_else_stands_in_its_way(waiting, twbr):
    with driving(FOLDER) as driver:
        driver.try_lock(waiting["run_id"])
        assert "Another command is running" in refusal(twbr)
    FOLDER.to_certify(waiting["run_id"]).unlink()
    assert "is missing" in refusal(twbr)
    amend_run(OUT, waiting["run_id"], answer=None, statement=None)
    assert "earlier release" in refusal(twbr)
    Path(OUT, "batch.json").touch()
    assert "twbr batch propose 'my results' --certify" in refusal(twbr)


def test_a_run_that_was_set_aside_can_still_be_certified(waiting, run, twbr):
    run(SMALL_GAIN, "budget=200")
    assert not FOLDER.to_certify(waiting["run_id"]).exists()
    assert json.loads(twbr("certify", FOLDER.superseded.path, "--json")[1])["answer"] == "certified"


@pytest.mark.parametrize("argument", ["gate.bound=student", "gate.enabled=false"])
def test_a_policy_that_was_deployed_without_a_guarantee_can_be_certified(run, twbr, argument):
    run(LARGE_GAIN, argument)
    needed, export = row()["episodes_needed"], ("export", OUT, "--out", "deploy", "--overwrite", "--json")
    assert not json.loads(twbr(*export)[1])["certified"]
    assert twbr("certify", OUT)[0] == 0
    certificate = json.loads(twbr(*export)[1])
    assert (certificate["standing"], certificate["bound"], len(played()) <= 30 + needed) == ("passed", "betting", True)
