import re
from typing import get_args

import pytest

from twbr_rllib.errors import InputError
from twbr_rllib.settings.catalogue import catalogue
from twbr_rllib.settings.resolve import resolve_run
from twbr_rllib.settings.schema import all_fields
from twbr_rllib.settings.sweep_keys import EveryKey
from twbr_rllib.settings.yaml_text import parse_yaml


def holds_integers(hint):
    return hint is int or any(map(holds_integers, get_args(hint)))


def test_every_integer_setting_states_a_limit():
    keys = [".".join(key) for key, field in all_fields(EveryKey) if holds_integers(field.annotation)]
    known = catalogue()
    assert len(keys) > 40
    # The one that is left has a refusal of its own above 1. Give a new setting a limit from settings/limits.py.
    assert [key for key in keys if known[key]["most"] is None] == ["resources.num_learners"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"audit.episodes": 10**9}, "`audit.episodes` cannot be 1000000000: it should be less than or equal to 10000"),
        ({"learner.batch_size": 10**10}, "`learner.batch_size` cannot be"),
        ({"networks.hidden": [10**6]}, "`networks.hidden` cannot be 1000000"),
        ({"mismatch.hidden": [8] * 1000}, "`mismatch.hidden` cannot be"),
        ({"regimes.update_ratio": [1, 1, 1, 1e300]}, "`regimes.update_ratio` cannot be"),
        ({"networks": {"hidden": [10_000] * 2, "critics": 3}}, "`networks.critics` give 300,000,000 weights"),
        ({"mismatch": {"hidden": [1000], "members": 50, "batch_size": 50_000}}, "2,500,000,000 activations"),
    ],
)
def test_a_size_past_its_limit_is_refused_by_name(values, message):
    with pytest.raises(InputError, match=re.escape(message)):
        resolve_run({"env": "A"} | values)


def test_the_largest_published_learners_are_within_the_limits():
    resolve_run({"env": "A", "networks": {"hidden": [2048] * 4, "critics": 10}, "learner.batch_size": 8192})


def chained(first, link, length):
    return "\n".join(
        [f"a0: &a0 {first}", *(f"a{n + 1}: &a{n + 1} {link.replace('@', f'*a{n}')}" for n in range(length))]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (chained("{k: 1}", "{<<: [@, @, @, @, @, @, @, @]}", 14), "too many values"),
        (chained("x" * 100_000, "[@, @, @, @]", 3), "too many values"),
        (chained("[1]", "[@]", 600), "32 levels deep"),
    ],
    ids=["merges", "a long text", "a chain"],
)
def test_aliases_cannot_stand_for_a_vast_value(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, source="study.yaml")


def test_ordinary_aliases_and_merges_work():
    assert parse_yaml(chained("{k: 1}", "{<<: @, j: 2}", 2), source="")["a2"] == {"k": 1, "j": 2}


def test_a_dotted_key_is_limited_as_nesting_is():
    with pytest.raises(InputError, match="32 levels deep"):
        resolve_run({"env": "A", "env_config" + ".a" * 2000: 1})
