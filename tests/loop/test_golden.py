"""Checkpoints that earlier releases wrote. Nothing here depends on what is learned after they are loaded."""

import json

import pytest
import safetensors.numpy

from tests.loop.golden.listing import fields_of, listing
from tests.loop.golden.runs import FOLDER, RUNS, facts, halfway, start
from twbr_rllib.algorithm.saving import read_folder
from twbr_rllib.checkpoints.file import decode_state, dump_checkpoint, encode_state, load_checkpoint
from twbr_rllib.checkpoints.stored import FORMAT_VERSION, declarations
from twbr_rllib.control.watch import Watch

ADD_A_MIGRATION = (
    "What a checkpoint holds has changed, so users' checkpoints would no longer open. If an attribute was "
    "only renamed, keep its stored name in state.yaml. Otherwise follow docs/checkpoints.md."
)


@pytest.fixture(scope="module")
def shape(cache_dir):
    return listing({name: halfway(values, cache_dir) for name, values in RUNS.items()})


def stored_objects(node):
    if isinstance(node, list) and len(node) == 2 and isinstance(node[1], dict) and str(node[0]) in declarations():
        yield node
    if isinstance(node, list | dict):
        for child in node.values() if isinstance(node, dict) else node:
            yield from stored_objects(child)


def test_what_a_checkpoint_holds_changes_only_with_a_migration(shape):
    assert shape == json.loads((FOLDER / f"v{FORMAT_VERSION}" / "listing.json").read_text()), ADD_A_MIGRATION


def test_every_attribute_of_a_stored_class_is_declared():
    classes = [declared for declared in declarations().values() if declared.attributes]
    assert {each.class_name: sorted(each.attributes.values()) for each in classes} == {
        each.class_name: fields_of(each) for each in classes
    }


def test_a_renamed_attribute_needs_no_migration(monkeypatch):
    stored = encode_state(Watch(0.05, seed=0))
    monkeypatch.setitem(declarations()["watch"].attributes, "false_alarm_rate", "level")
    assert decode_state(stored).level == 0.05


@pytest.mark.parametrize(("version", "name"), [(1, "deep"), (1, "linear"), *((2, name) for name in RUNS)])
def test_a_checkpoint_of_each_format_opens_whole_and_runs_to_the_end(version, name, shape, cache_dir):
    folder = FOLDER / f"v{version}" / name
    saved = read_folder(folder, None)
    run, learner = start({key: value for key, value in saved.config["values"].items() if "_dir" not in key}, cache_dir)
    load_checkpoint(saved.run, run, learner)
    assert facts(run, learner) == json.loads((folder / "facts.json").read_text())

    document = json.loads(safetensors.numpy.load(dump_checkpoint(run, learner)[40:])["json"].tobytes())
    objects = list(stored_objects(document["state"]))
    assert len(objects) > len(run.history.episodes)
    assert not {tag for tag, fields in objects if sorted(fields) != shape[tag]}, ADD_A_MIGRATION

    before = run.history
    while not run.done:
        run.step()
    after = run.history
    assert after.episodes[: len(before.episodes)] == before.episodes
    assert after.progress[-1].updates > before.progress[-1].updates
    passed = {gate.policy_hash for gate in after.gates if gate.verdict == "pass"}
    certified = passed | {prior.hash for prior in learner.priors().values()}
    assert {row.policy_hash for row in after.episodes if row.purpose == "collect"} <= certified
