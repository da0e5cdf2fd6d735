import json

import pytest
from typer.testing import CliRunner

from twbr_rllib.cli.main import build_app
from twbr_rllib.settings.catalogue import catalogue


def listing(*arguments):
    return CliRunner().invoke(build_app(), ["settings", *arguments], catch_exceptions=False).stdout


def keys(*arguments):
    return set(json.loads(listing(*arguments, "--json"))["settings"])


def test_the_short_list_ends_by_counting_what_it_leaves_out():
    shown = {line.partition(":")[0] for line in listing().splitlines()} & set(catalogue())
    assert len(shown) == 24
    assert {"env", "budget", "gate.epsilon"} < shown < keys() == set(catalogue())  # a program gets every key
    assert f"--all` shows {len(catalogue()) - 24} more" in listing().splitlines()[-1]


@pytest.mark.parametrize("argument", ["--all", "learner."])
def test_advanced_settings_are_shown_when_asked_for(argument):
    assert "learner.polyak" not in listing()
    assert "learner.polyak: 0.01" in listing(argument)
    assert "more settings" not in listing(argument)
