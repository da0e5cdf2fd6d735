import numpy as np
import pandas as pd
import pytest

from twbr_rllib.data.frames import read_frame
from twbr_rllib.diagnose.effects import changed_effects
from twbr_rllib.diagnose.logs import Logs
from twbr_rllib.settings.resolve import resolve_run


def tank(seed, *, valve=1.0, leak=0.0, dither=15.0, ripple=0.0, aim=600.0):
    """In millimetres and percent. The fuller the tank, the less the valve lets in."""
    rng = np.random.default_rng(seed)
    level, rows = rng.uniform(450, 750, 12), []
    for _ in range(60):
        opening = 50 + 0.1 * (aim - level) + dither * rng.standard_normal(12)
        rows.append(pd.DataFrame({"episode": range(12), "level": level, "opening": opening}))
        inflow = valve * opening * (1500 - level) / 1500 + ripple * np.sin(opening)
        level = level + inflow - 0.05 * level - leak + 0.5 * rng.standard_normal(12)
    columns = {"observations": "level", "actions": "opening"}
    return read_frame(pd.concat(rows).sort_values("episode", kind="stable"), columns=columns, needs_rewards=False)


def effects(old, new):
    return changed_effects(Logs.of(old, new, resolve_run({"env": ""})), noise=np.zeros(1), most_shifted=0)


def test_a_weaker_valve_is_measured_although_its_effect_depends_on_the_level():
    largest = effects(tank(0), tank(1, valve=0.7))[0]
    assert (largest.cause, largest.column) == ("opening", "level")
    assert 0.68 < largest.low < 0.7 < largest.high < 0.72


def test_a_leak_is_a_drift_in_the_columns_units():
    [leak] = effects(tank(0), tank(1, leak=3))
    assert (leak.cause, leak.estimate) == (None, pytest.approx(-3, abs=0.15))


def test_another_operating_point_changes_no_effect():
    assert effects(tank(0), tank(1, aim=900)) == []


def test_a_command_that_only_follows_the_level_gets_no_ratio():
    assert not any(one.cause for one in effects(tank(0), tank(1, valve=0.7, dither=0)))


def test_nothing_is_said_where_no_simple_account_fits():
    assert effects(tank(0, ripple=10), tank(1, valve=0.7, ripple=10)) == []
