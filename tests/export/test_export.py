import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.envs.toys import gaussian_policy
from tests.loop.fakes import FakeLearner, FakeTarget, finish, start
from tests.policies.foreign import actions, imported, normal
from twbr_rllib.policies.files import load_any_policy, save_policy
from twbr_rllib.policies.onnx_file import onnx_of
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.records.messages import System
from twbr_rllib.records.rows import RunIdentity
from twbr_rllib.sweep.recorder import Recorder


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def earning(mean, version=0):
    """A real policy that carries its true return, for `Target` to read."""
    return replace(gaussian_policy(version), observation_mean=np.float32([mean, 0, 0]))


class Learner(FakeLearner):
    def priors(self):
        return {name: earning(mean) for name, mean in self.prior_means.items()}

    def candidate(self):
        return earning(self.skill, version=self.updates)


@dataclass
class Target(FakeTarget):
    cost_of_no_noise: float = 0.0
    candidates_failure_rate: float = 0.0

    def episode(self, policy, seed, max_steps):
        mean = policy.observation_mean[0] - self.cost_of_no_noise * policy.deterministic
        episode = super().episode(type("Known", (), {"hash": policy.hash, "mean": mean}), seed, max_steps)
        return replace(episode, failed=bool(mean > 100 and seed % 100 < 100 * self.candidates_failure_rate))


def record(run, run_id="abc"):
    settings = run.settings
    labels = {"sweep": "s", "env": "fake", "shift_kind": None, "shift_level": 0.0, "method": "twbr", "variant": ""}
    known = {"seed": settings.seed, "budget": settings.budget, "settings": settings.model_dump_json(), "versions": "{}"}
    identity = RunIdentity(run_id=run_id, data_hash="data", physics_hash="physics", **labels, **known)
    (folder := ResultsFolder(Path("results"))).create()
    Recorder(folder, identity).update(run)
    return run


def export(twbr, *arguments):
    status, output, errors = twbr("export", "results", "--out", "out", "--json", *arguments)
    assert status == 0, errors
    certificate = json.loads(Path("out/certificate.json").read_text())
    assert json.loads(output) == certificate | {"folder": "out"}
    return certificate


def refusal(twbr, *arguments):
    status, _, errors = twbr("export", "results", "--out", "out", *arguments)
    assert status == 2
    return errors


def test_a_policy_that_passed_carries_its_gates_numbers(twbr):
    run = record(finish(start(Learner(), Target())))
    certificate, gate = export(twbr), run.history.gates[-1]
    played = [row for row in run.history.episodes if (row.policy_hash, row.purpose) == (run.deployed.hash, "gate")]
    assert [certificate[key] for key in ("standing", "certified", "guaranteed")] == ["passed", True, True]
    assert [certificate[key] for key in ("lower", "bar", "episodes")] == [gate.lower, gate.bar, len(played)]
    assert 1 - gate.delta ** (1 / len(played)) <= certificate["failure_rate_upper"] < 1
    assert (certificate["physics_hash"], certificate["data_hash"]) == ("physics", "data")
    assert certificate["policy_hash"] == load_any_policy("out/policy.safetensors").hash == run.deployed.hash
    assert certificate["sha256"]["policy.onnx"] == hashlib.sha256(Path("out/policy.onnx").read_bytes()).hexdigest()
    assert (certificate["action_mode"], certificate["answer"]) == ("deterministic", "certified")
    assert [certificate[key] for key in ("floor", "failure_return")] == [pytest.approx(90, abs=2), 0]
    for words in (f"mean return is at least {gate.lower:.5g}", "fails in at most", "prior's measured return, less 10%"):
        assert words in certificate["statement"]


def as_the_first_release_wrote_it():
    """It had none of the newer columns, and called whatever passed certified."""
    newer = ["answer", "statement", "episodes_needed", "failures", "candidate_failures", "failure_return"]
    for name, dropped in (("runs", [*newer, "steps_trial"]), ("gates", ["failure_return"]), ("progress", ["failures"])):
        part = pq.read_table(path := Path("results", f"{name}.parquet", "abc.parquet")).drop_columns(dropped)
        if name == "progress":
            part = part.set_column(part.schema.get_field_index("certified"), "certified", [[True] * len(part)])
        pq.write_table(part, path)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(("skill", "standing"), [(200, "approximate"), (0, "uncertified_prior")])
def test_nothing_is_certified_under_an_approximate_bound(twbr, is_old, skill, standing):
    run = record(finish(start(Learner(skill), Target(), gate={"bound": "student"})))
    if is_old:
        as_the_first_release_wrote_it()
    certificate = export(twbr)
    assert [certificate[key] for key in ("standing", "certified", "guaranteed")] == [standing, False, False]
    headline, _, rest = certificate["statement"].partition(": ")
    assert (headline, "certif" in rest.lower()) == ("NOT CERTIFIED", False)
    assert certificate["run_failures"] == run.summary().failures
    assert twbr("status", "results")[0] == 0


@pytest.mark.parametrize(("bound", "headline"), [("student", "NOT CERTIFIED"), ("betting", "WARNING")])
def test_a_policy_that_failed_more_often_than_its_prior_says_so_first(twbr, bound, headline):
    """Candidates use up their failures soon after the first pass, so the policy that passed plays on."""
    gate = {"bound": bound, "max_failure_rate": 0.9, "max_failures": 12, "episodes": 10}
    run = record(finish(start(Learner(), Target(candidates_failure_rate=0.3), gate=gate)))
    certificate = export(twbr)
    assert certificate["statement"].startswith(f"{headline}: this policy FAILED MORE OFTEN than the prior `offline`")
    assert "Outside that gate it failed" in certificate["statement"]
    failed = [row.purpose for row in run.history.episodes if row.failed]
    assert certificate["run_failures"] == len(failed) > certificate["candidate_failures"]
    assert certificate["candidate_failures"] == failed.count("trial") + failed.count("gate") > certificate["failures"]


def test_a_priors_episodes_below_the_failure_return_are_its_failures(twbr):
    learner, priors = Learner(skill=0, prior_means={"offline": 100}), {"offline": {}}
    run = record(finish(start(learner, Target(spread=30), gate={"failure_return": 85}, priors=priors)))
    own = [row for row in run.history.episodes if row.policy_hash == run.deployed.hash]
    certificate = export(twbr)
    assert certificate["failures"] == sum(row.episode_return < 85 for row in own) > 0
    assert certificate["failures"] / len(own) < certificate["failure_rate_upper"] < 1


def test_a_policy_that_was_tested_with_its_noise_says_so(twbr):
    record(finish(start(Learner(), Target(), gate={"deterministic": False})))
    assert "gate.deterministic=false. Run again with the default" in refusal(twbr, "--deterministic")
    assert "It is stochastic" in export(twbr)["statement"]


@pytest.mark.parametrize(("highest", "guaranteed"), [(210, True), (200, False)])
def test_a_bound_is_guaranteed_only_while_its_range_holds(twbr, highest, guaranteed):
    record(finish(start(Learner(), Target(), budget=3000, gate={"return_range": (0, highest), "baseline": 100})))
    certificate = export(twbr)
    assert (certificate["standing"], certificate["certified"]) == (
        "passed" if guaranteed else "approximate",
        guaranteed,
    )
    assert any("VOID" in notice for notice in certificate["notices"]) != guaranteed


@pytest.mark.parametrize(
    ("learner", "gate", "standing", "words"),
    [
        ({"skill": 0}, {"return_range": (-5, 105)}, "certified_prior", "NOT FINE-TUNED: this is the prior `offline`"),
        ({"skill": 0}, {}, "uncertified_prior", "NOT CERTIFIED: the run ended with no candidate"),
        ({"skill": 0, "prior_means": {"offline": 9}}, {}, "certified_prior", "only prior"),
        ({"skill": 0, "prior_means": {"offline": 9, "cloned": 8.9}}, {"epsilon": 0}, "uncertified_prior", "NOT CERT"),
        ({}, {"enabled": False}, "ungated", "NOT CERTIFIED: this run had no gate"),
    ],
)
def test_a_policy_that_passed_no_gate_says_so(twbr, learner, gate, standing, words):
    fake = Learner(**learner)
    record(finish(start(fake, Target(), gate=gate, priors={name: {} for name in fake.prior_means})))
    certificate = export(twbr)
    assert (certificate["standing"], certificate["lower"]) == (standing, None)
    assert certificate["certified"] == (standing == "certified_prior")
    assert words in certificate["statement"]


def test_the_claim_is_about_a_given_baseline_and_discount_and_no_more(twbr):
    record(finish(start(Learner(), Target(), gate={"baseline": 5, "discount": 0.9})))
    certificate = export(twbr)
    assert [certificate[key] for key in ("standing", "baseline", "discount")] == ["passed", 5, 0.9]
    assert "best prior" not in certificate["statement"]
    for words in ("The floor is 4.5", "baseline of 5, less 10%", "not measured", "discounted by 0.9"):
        assert words in certificate["statement"]


@pytest.mark.parametrize("table", ["progress", "episodes", "gates"])
def test_no_certificate_is_made_from_a_part_of_the_record(twbr, table):
    record(finish(start(Learner(), Target())))
    Path("results", f"{table}.parquet", "abc.parquet").unlink()
    assert f"{table}.parquet has no rows of the run abc" in refusal(twbr)


def test_a_drift_alarm_voids_the_certificate(twbr):
    target, changes = Target(), {"budget": 6000, "watch": {"enabled": True}, "gate": {"count": 2, "epsilon": 0}}
    run = start(learner := Learner(prior_means={"offline": 100, "cloned": 99.99}), target, **changes)
    while run.steps < 4000:
        run.step()
    assert run.history.progress[-1].certified
    target.offset, learner.skill = -50, 0
    record(finish(run))
    certificate = export(twbr)
    assert [certificate[key] for key in ("standing", "certified", "drift_alarms")] == ["voided", False, 1]
    assert certificate["mean_return"] == pytest.approx(50, abs=2)


@pytest.mark.parametrize("enabled", [True, False])
def test_without_trials_only_the_last_candidate_is_deterministic(twbr, enabled):
    better_without_noise = Target(cost_of_no_noise=-10)  # or chance decides whether it beats the deployed policy
    run = record(finish(start(Learner(), better_without_noise, gate={"trials": False, "enabled": enabled})))
    certificate = export(twbr, "--deterministic")
    assert (certificate["action_mode"], certificate["certified"]) == ("deterministic", enabled)
    earlier = {row.policy_hash for row in run.history.episodes if row.purpose == "collect" and row.steps < 500}
    assert earlier <= {earning(mean, version).hash for mean in (100, 200) for version in range(700)}


def test_a_policy_that_needs_its_noise_is_not_certified_without_it(twbr):
    record(finish(start(Learner(), Target(cost_of_no_noise=150), gate={"trials": False})))
    assert "did not pass the last gate" in refusal(twbr, "--deterministic")
    certificate = export(twbr)
    assert (certificate["standing"], certificate["action_mode"]) == ("passed", "stochastic")


def test_one_of_several_runs_must_be_chosen(twbr):
    for run_id, seed in (("abc", 0), ("abd", 1)):
        record(finish(start(Learner(), Target(), seed=seed)), run_id)
    assert all(words in refusal(twbr, "ab") for words in ("2 runs match", "abc  fake twbr seed=0", "abd"))
    assert "No run matches seed=2" in refusal(twbr, "seed=2")
    assert "Did you mean `seed`" in refusal(twbr, "sead=1")
    assert export(twbr, "seed=1", "gate.delta=5e-2", "gate.epsilon=10%")["run_id"] == "abd"
    assert "--overwrite" in refusal(twbr, "abc")
    Path("out/history.onnx").write_text("of an earlier export")
    assert export(twbr, "abc", "--overwrite")["seed"] == 0
    assert not Path("out/history.onnx").exists()


def test_only_what_a_finished_run_deployed_is_exported(twbr):
    assert "holds no runs" in refusal(twbr)
    run = start(Learner(), Target())
    run.step()
    record(run)
    assert "is running" in refusal(twbr)
    record(finish(run))
    save_policy(gaussian_policy(), "results/policies/abc.safetensors")
    assert "not the policy that this run deployed" in refusal(twbr)
    assert not Path("out").exists()


def test_an_outside_prior_that_stays_deployed_is_exported_or_refused_by_name(twbr, values):
    cart = {"env": "tests.envs.toys:cart", "env_config": {"observations": "dict"}, "code": [], "budget": 60}
    cart |= {"shift": {"kind": "tests.envs.toys:push", "level": 0.5}, "data": "cart.parquet"}
    Path("study.yaml").write_text(json.dumps(values | cart | {"gate": {"baseline": 1e6}}))
    Path("cart.onnx").write_bytes(onnx_of(ours := gaussian_policy(low=0, high=10)))
    task = ("--env", cart["env"], "--env-config", "{observations: dict}")
    assert twbr("collect", *task, "--policy", "cart.onnx", "--steps", 40, "--out", "cart.parquet")[0] == 0

    assert twbr("run", "study.yaml", "priors={old: {path: cart.onnx}}", "residual=false", "--out", "results")[0] == 0
    certificate, states, noise = export(twbr), normal(9, 3), normal(9, 1)
    assert (certificate["prior"], certificate["standing"]) == ("old", "uncertified_prior")
    assert certificate["interface"]["observation_parts"] == [["goal", 2], ["position", 1]]
    assert 0 < pd.read_parquet("results/runs.parquet")["distillation_error"].item() < 1
    assert any("copy of the prior `old`" in notice for notice in certificate["notices"])
    assert twbr("run", "study.yaml", "priors={old: {path: cart.onnx}}", "--out", "results")[0] == 0
    assert pd.read_parquet("results/runs.parquet")["distillation_error"].isna().all()
    assert export(twbr, "--overwrite")["policy_hash"] == certificate["policy_hash"]
    for name in ("policy.onnx", "policy.safetensors"):
        again = imported(Path("out", name), System(3, (0.0,), (10.0,), 4))
        np.testing.assert_allclose(actions(again, states, noise), actions(ours, states, noise), atol=1e-5)

    assert twbr("run", "study.yaml", "priors={old: {policy: 'tests.envs.toys:two'}}", "--out", "results")[0] == 0
    errors = refusal(twbr, "--overwrite")
    assert ("your own Python code, tests.envs.toys:two" in errors, "KEEP YOUR CONTROLLER" in errors) == (True, True)
