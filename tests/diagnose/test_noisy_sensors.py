import numpy as np
import pandas as pd
import pytest

from tests.diagnose.cart import log
from twbr_rllib.data.frames import read_frame
from twbr_rllib.diagnose.averaging import action_scatter, averaged, span_of
from twbr_rllib.records.transitions import Transitions

KETTLE = ("--observations", "temperature", "--actions", "power")


def kettle(seed, *, gain=1.0, thermostat=False):
    """A step warms it by about 0.1 degrees, and its sensor shows halves. The log has no rewards."""
    rng = np.random.default_rng(seed)
    temperature, rows = rng.uniform(40, 70, 8), []
    for step in range(160):
        seen = np.round(2 * (temperature + rng.normal(0, 0.1, 8))) / 2
        if step % 40 == 0:
            knob = rng.uniform(0, 1, 8)
        power = 2000.0 * (seen < 40 + 30 * knob if thermostat else knob)
        rows.append(pd.DataFrame({"episode": range(8), "temperature": seen, "power": power}))
        temperature = temperature + (gain * power / 25 + 20 - temperature) / 250
    return pd.concat(rows).sort_values("episode", kind="stable")


def test_a_coarse_sensor_does_not_hide_a_weaker_heater(diagnose):
    result = diagnose(kettle(0), kettle(1, gain=0.5), columns=KETTLE)
    assert (result["dynamics_verdict"], result["averaged_steps"] > 1) == ("shifted", True)
    assert result["admit_rate"] < 0.25  # only rows with the heater nearly off
    assert (result["effects"][0]["cause"], result["effects"][0]["estimate"]) == ("power", pytest.approx(0.5, abs=0.05))


def test_a_second_log_of_a_noisy_system_leaves_the_first_usable(diagnose):
    result = diagnose(kettle(0), kettle(2), columns=KETTLE)
    assert result["conclusion"].startswith("No shift was found.")
    assert result["admit_rate"] >= 0.85


def test_feedback_from_a_noisy_sensor_is_no_shift(diagnose):
    assert not diagnose(kettle(0), kettle(3, thermostat=True), columns=KETTLE)["shift_detected"]


@pytest.mark.parametrize("jolts", [0, 0.5])
def test_exact_sensors_are_not_averaged(jolts):
    columns = {"observations": ["position", "speed", "level"], "actions": "push"}
    assert span_of(read_frame(log(0, 20, jolts=jolts), columns=columns).transitions) == 1


def test_an_average_stays_within_its_episode():
    values, ends = np.float32([[0], [3], [6], [15], [100], [200]]), np.isin(np.arange(6), [3, 5])
    rows = Transitions(values, values, values[:, 0], values + 1, np.zeros(6, bool), ends)
    assert averaged(rows, 3).observations[:, 0].tolist() == [3, 3, 8, 8, 150, 150]
    assert action_scatter(rows, 3)[-1] == pytest.approx(50)
