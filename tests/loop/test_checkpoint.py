import hashlib
import json
import math
import pickle
import shutil
from collections import Counter
from dataclasses import asdict, replace

import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch
from stable_baselines3 import SAC

from tests.loop import fakes
from tests.loop.golden import shelf
from tests.loop.golden.runs import DEEP, FOLDER, LINEAR, halfway, settings_of, start
from twbr_rllib.bounds.binomial import BINOMIAL
from twbr_rllib.checkpoints import version1
from twbr_rllib.checkpoints.file import CorruptCheckpoint, decode_state, dump_checkpoint, encode_state, load_checkpoint
from twbr_rllib.control.episodes import Outcome
from twbr_rllib.data.collection import collect, origin_of
from twbr_rllib.data.formats import parquet
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.errors import InputError
from twbr_rllib.learning import pretraining
from twbr_rllib.policies.priors import load_prior, run_priors
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.settings.resolve import shipped_presets
from twbr_rllib.settings.task import PriorSettings, TaskSettings
from twbr_rllib.settings.transfer import EstimatorSettings

PENDULUM = {"env": "Pendulum-v1", "env_config": {"max_episode_steps": 10}}


def bits_of(learner):
    """Of its networks, optimisers, buffers, scores and generators."""
    return hashlib.sha256(encode_state(learner.get_state())).hexdigest()


def outcome_of(run, learner):
    history = run.history
    progress = [{key: value for key, value in asdict(row).items() if "seconds" not in key} for row in history.progress]
    return history.episodes, history.gates, progress, run.summary(), bits_of(learner)


def finished(run, learner):
    while not run.done:
        run.step()
    return outcome_of(run, learner)


def sealed(state, version=1):
    """Built from docs/checkpoints.md, and not by the code under test."""
    text = json.dumps({"format_version": version, "release": "9.0", "state": state}).encode()
    body = safetensors.numpy.save({"json": np.frombuffer(text, np.uint8)})
    return b"TWBRCKPT" + hashlib.sha256(body).digest() + body


@pytest.fixture(scope="module")
def imported_priors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("priors")
    SAC("MlpPolicy", shelf.make(), policy_kwargs={"net_arch": [4]}, buffer_size=2, seed=0).save(folder / "sac.zip")
    graph = "(float[N, 2] x) => (float[N, 1] y) { y = ReduceMean<axes = [1]>(x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> mean {graph}'), folder / "mean.onnx")
    return {"sac": {"path": str(folder / "sac.zip")}, "mean": {"path": str(folder / "mean.onnx")}}


@pytest.fixture(scope="module")
def saved(cache_dir):
    return dump_checkpoint(*halfway(DEEP, cache_dir))


@pytest.fixture
def cases(imported_priors):
    named_features = {"features": "tests.linear.own:pendulum_features", "actions": [-2, 0, 2]}
    pendulum = PENDULUM | {"shift": {}, "budget": 300}
    return {
        "deep": DEEP,
        "imported priors": DEEP | {"priors": imported_priors, "screen": {"kind": "rollouts"}, "replay.adaptive": True},
        "ungated": DEEP | {"method": "naive", "history": 2},
        "linear": LINEAR,
        "linear, own features": LINEAR | pendulum | {"linear": named_features, "collect": {"steps": 40}},
    }


@pytest.mark.parametrize("case", ["deep", "imported priors", "ungated", "linear", "linear, own features"])
def test_a_run_resumed_at_every_iteration_ends_as_an_undisturbed_one(case, cases, cache_dir):
    resumed = start(cases[case], cache_dir)
    while not resumed[0].done:
        data, resumed = dump_checkpoint(*resumed), start(cases[case], cache_dir)
        load_checkpoint(data, *resumed)
        resumed[0].step()
    assert len(resumed[0].history.progress) > 3
    assert outcome_of(*resumed) == finished(*start(cases[case], cache_dir))


def test_imported_priors_are_found_as_version_1_loaded_them(imported_priors):
    settings, system = settings_of(DEEP | {"priors": imported_priors}), describe(shelf.make())
    for name, prior in run_priors(settings, system, {}).items():
        then = load_prior(settings.priors[name], system, default_noise=0.1)
        assert prior.hash != version1.as_it_played(prior).hash == then.hash


def assert_resumes_exactly(values, cache_dir):
    original, resumed = halfway(values, cache_dir), start(values, cache_dir)
    load_checkpoint(dump_checkpoint(*original), *resumed)
    updates = resumed[0].history.progress[-1].updates
    assert finished(*resumed) == finished(*original)
    assert 0 < updates < resumed[0].history.progress[-1].updates or values.get("method") == "keep_prior"


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    """Its rows keep the simulator's state, which the oracle needs."""
    task, data = TaskSettings(**PENDULUM), tmp_path_factory.mktemp("pendulum") / "random.parquet"
    with make_env(task) as env:
        policy = load_prior(PriorSettings(policy="tests.loop.golden.shelf:lean", noise=0.5), describe(env))
        parquet.write(collect(env, [policy], 100, 0), origin_of(task, env, policy, 0), data)
    return {key: DEEP[key] for key in ("networks", "pretrain", "mismatch", "replay", "learner", "prior_choice")} | {
        **PENDULUM,
        "data": str(data),
        "shift": {"kind": "actuator", "level": 0.1},
        "budget": 500,
        "collect.steps": 100,
        "gate": {"count": 2, "episodes": 3, "share": 0.4},
        "replay.threshold": 2,
        "learner.warmup_steps": 100,
        "audit.episodes": 0,
    }


@pytest.mark.parametrize("method", shipped_presets())
def test_every_shipped_method_resumes_bit_for_bit(method, pendulum, cache_dir):
    ratio = {"keep_prior": 0, "rlpd": 0.2}.get(method, 0.05)  # rlpd's actor waits for 20 critic updates
    deep = pendulum | {"learner": pendulum["learner"] | {"update_ratio": ratio}}
    assert_resumes_exactly((LINEAR if "linear" in method else deep) | {"method": method}, cache_dir)


@pytest.mark.parametrize("estimator", EstimatorSettings.BUILT_IN)
def test_every_estimator_resumes_bit_for_bit(estimator, pendulum, cache_dir):
    assert_resumes_exactly(pendulum | {"mismatch.estimator": estimator, "replay.reward": "relabel"}, cache_dir)


def test_a_run_that_has_gone_on_can_be_taken_back(saved, cache_dir):
    pair = start(DEEP, cache_dir)
    expected = finished(*pair)
    load_checkpoint(saved, *pair)
    assert not pair[0].done
    assert finished(*pair) == expected


def test_the_saved_priors_replace_those_that_another_machine_trains(saved, cache_dir, monkeypatch):
    expected = finished(*start(DEEP, cache_dir))
    load = pretraining.load_policy
    monkeypatch.setattr(pretraining, "load_policy", lambda path: replace(load(path), log_std_range=(-3.0, 1.0)))
    pair = start(DEEP, cache_dir)
    load_checkpoint(saved, *pair)
    assert finished(*pair) == expected


def test_a_controller_goes_on_from_the_middle_of_a_gate():
    gate = {"max_failure_rate": 0.5, "max_cost": 4, "wave": 2}
    run = fakes.start(target=fakes.FakeTarget(cost=lambda policy: 0.1), gate=gate)
    while not (run.controller.certifier.test and run.controller.certifier.test.gate.outcomes):
        run.step()
    original, copy = run.controller, decode_state(encode_state(run.controller), known=[run.settings])
    for controller in (original, copy):
        while request := controller.gate_request():
            controller.book(request, outcomes := [Outcome(210, 10, 0.2)] * request.episodes)
            controller.weigh_gate(outcomes)
    assert [decision.verdict for decision in original.certifier.decisions] == ["pass"]
    assert copy.certifier.decisions == original.certifier.decisions


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, -0.0, 0.1 + 0.2, math.inf, -math.inf, math.nan, 'é"\n', b"\x00\xff", b""],
        {(1, "a"): {3}, Purpose.GATE: Counter({Purpose.AUDIT: 2}), "list": ["list", []]},
        [np.float32(0.1), np.float64(np.inf), np.int64(3), np.True_],
        [np.zeros((0, 2), np.float32), np.array(1.5), np.arange(6)[::2], np.array([True]), torch.ones(2, 1)],
    ],
)
def test_values_come_back_with_their_types(value):
    assert repr(decode_state(encode_state(value))) == repr(value)


def test_arrays_keep_their_layout_and_generators_their_place():
    matrix, generator = np.arange(6.0).reshape(2, 3).T, np.random.default_rng(1)
    generator.random(3, np.float32)
    copy, twin = decode_state(encode_state((matrix, generator)))
    assert (copy.tolist(), copy.strides, copy.flags.writeable) == (matrix.tolist(), matrix.strides, True)
    assert twin.random(2, np.float32).tolist() == generator.random(2, np.float32).tolist()


def test_what_was_shared_is_shared_again():
    notices = {}
    first, second, other, bound = decode_state(encode_state([notices, [notices], {}, BINOMIAL]))
    assert first is second[0]
    assert first is not other
    assert bound is BINOMIAL


def test_a_class_without_a_tag_is_not_stored():
    with pytest.raises(TypeError, match=r"builtins:complex\. Declare it"):
        encode_state([1j])


def test_what_contains_itself_is_not_stored():
    ring = []
    ring.append({"next": ring})
    with pytest.raises(TypeError, match="list that contains itself"):
        encode_state(ring)


def test_any_cut_or_flipped_bit_is_noticed():
    data = encode_state([np.ones(2), "text"])
    for position in range(len(data)):
        for damaged in (data[:position], data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]):
            with pytest.raises(CorruptCheckpoint):
                decode_state(damaged)


@pytest.mark.parametrize("data", [pickle.dumps({}), sealed(["pathlib:Path", {}]), sealed(["plan", "text"])])
def test_a_pickle_or_an_unlisted_class_is_not_loaded(data):
    with pytest.raises(CorruptCheckpoint):
        decode_state(data)


@pytest.mark.parametrize(
    ("change", "damage", "message"),
    [
        ({}, lambda data: data[:-1], "half-written"),
        ({}, lambda data: sealed(None, version=99), r"version 99, from a later release \(9.0\).*Upgrade"),
        ({}, lambda data: encode_state({}), "not a run's checkpoint"),
        ({"seed": 5, "gate.delta": 0.2}, bytes, "`gate.delta` was 0.05 and is 0.2.*`seed` was 0 and is 5"),
        ({"priors": {"cloned": {}}}, bytes, "other settings: it needs the prior"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(saved, cache_dir, change, damage, message):
    pair = start(DEEP | change, cache_dir, iterations=3)
    before = dump_checkpoint(*pair)
    with pytest.raises(InputError, match=message) as refusal:
        load_checkpoint(damage(saved), *pair)
    assert isinstance(refusal.value, CorruptCheckpoint) == (message == "half-written")
    assert dump_checkpoint(*pair) == before


def rewritten(data, pair, edit):
    snapshot = decode_state(data, known=[settings_of(DEEP), *pair[1].priors().values()])
    edit(snapshot)
    return encode_state(snapshot)


def test_networks_of_another_size_are_refused_and_change_nothing(saved, cache_dir):
    def shrink(snapshot):
        snapshot.learner["updater"]["networks.actor.flat"] = torch.zeros(3)

    pair = start(DEEP, cache_dir, iterations=3)
    before = dump_checkpoint(*pair)
    with pytest.raises(InputError, match="does not fit this run"):
        load_checkpoint(rewritten(saved, pair, shrink), *pair)
    assert dump_checkpoint(*pair) == before


def test_a_setting_that_is_newer_than_the_checkpoint_must_keep_its_default(saved, cache_dir):
    pair = start(DEEP, cache_dir)
    load_checkpoint(rewritten(saved, pair, lambda snapshot: snapshot.settings["gate"].pop("delta")), *pair)
    assert pair[0].steps > 0
    with pytest.raises(InputError, match=r"`gate\.count` was not set and is 3"):
        load_checkpoint(rewritten(saved, pair, lambda snapshot: snapshot.settings["gate"].pop("count")), *pair)


def test_files_may_move_but_not_change(saved, cache_dir, tmp_path):
    moved = DEEP | {"data": str(shutil.copy(FOLDER / "shelf.npz", tmp_path))}
    pair = start(moved, cache_dir)
    load_checkpoint(saved, *pair)
    assert pair[0].steps > 0
    columns = dict(np.load(moved["data"]))
    np.savez(moved["data"], **columns | {"rewards": columns["rewards"] / 2})
    with pytest.raises(InputError, match=r"`data\.paths` was"):
        load_checkpoint(saved, *start(moved, cache_dir))
