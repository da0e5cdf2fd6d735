import re

import pytest

from twbr_rllib.errors import InputError
from twbr_rllib.settings.catalogue import catalogue
from twbr_rllib.settings.resolve import resolve_run

ENV = {"env": "Pendulum-v1"}


@pytest.mark.parametrize(
    ("method", "weighting", "gated"),
    [("twbr", "hard", True), ("online_only", "none", False), ("naive", "uniform", False)],
)
def test_a_preset_sets_the_replay_and_the_gate(method, weighting, gated):
    settings = resolve_run(ENV | {"method": method})
    assert (settings.replay.weight.type, settings.gate.enabled, settings.regimes.enabled) == (weighting, gated, gated)


def test_a_setting_overrides_only_its_own_part_of_the_preset():
    settings = resolve_run(ENV | {"method": "naive", "gate": {"enabled": True}, "replay.mass": 0.5})
    assert (settings.gate.enabled, settings.replay.weight.type, settings.replay.mass) == (True, "uniform", 0.5)


def test_a_users_method_builds_on_its_base():
    methods = {"a": {"base": "naive", "replay.mass": 2, "budget": 9}, "b": {"base": "a", "replay": {"mass": 3}}}
    settings = resolve_run(ENV | {"method": "b"}, methods)
    assert (settings.method, settings.replay.weight.type, settings.replay.mass, settings.budget) == (
        "b",
        "uniform",
        3,
        9,
    )


def test_a_circle_of_bases_is_refused():
    with pytest.raises(InputError, match="leads back to itself"):
        resolve_run(ENV | {"method": "a"}, {"a": {"base": "b"}, "b": {"base": "a"}})


def test_a_method_that_names_another_is_told_to_use_base():
    with pytest.raises(InputError, match="`base: naive`"):
        resolve_run(ENV | {"method": "a"}, {"a": {"method": "naive"}})


def test_letter_case_matters_only_in_the_users_own_keys():
    settings = resolve_run({"Env": "Pendulum-v1", "GATE.Delta": 0.2, "method": "Naive", "env_config": {"A.b": 1}})
    assert (settings.gate.delta, settings.method, settings.env_config) == (0.2, "naive", {"A.b": 1})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"budgte": 1}, "Did you mean `budget`?"),
        ({"gate": {"epsilno": 1}}, "Did you mean `gate.epsilon`?"),
        ({"delta": 0.1}, "Did you mean `gate.delta`?"),
        ({"method": "online-only"}, "Did you mean `online_only`?"),
        ({"shift": {"kind": "mass", "level": 1.5}}, "`shift.level` cannot be 1.5"),
        ({"networks.hidden": [8, -1]}, "`networks.hidden` cannot be -1"),
        ({"budget": 10**12}, "less than or equal to 100000000"),
        ({"seed": 2**32}, "`seed` cannot be 4294967296"),
        ({"learner.update_ratio": 1e308}, "`learner.update_ratio` cannot be"),
        ({"gate.max_failure_rate": 1e-320}, "`gate.max_failure_rate` cannot be"),
        ({"gate.return_range": [-1e308, 1e308]}, "too wide"),
        ({"regimes.min_overlap": 0.95}, "a regime could never end"),
        ({"regimes.min_overlap": 0.1}, "a regime could never end"),
        ({"gate": True}, "should be a mapping"),
        ({"gate": {"delta": 0.1}, "gate.delta": 0.2}, "`gate.delta` is set twice"),
        ({"shift": "mass", "shift.level": 1}, "`shift` is set twice"),
    ],
)
def test_a_bad_setting_is_named(values, message):
    with pytest.raises(InputError, match=re.escape(message)):
        resolve_run(ENV | values)


def test_every_key_has_a_meaning():
    assert [key for key, entry in catalogue().items() if not entry["meaning"]] == []
    assert catalogue()["learner.batch_size"]["default"] == 256
