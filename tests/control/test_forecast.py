import pytest
from pydantic import ValidationError
from scipy import stats

from tests.loop.fakes import run_settings
from twbr_rllib.control.forecast import forecast
from twbr_rllib.errors import InputError
from twbr_rllib.settings.gate import GateSettings


def forecast_of(**changes):
    gate = {"episodes": 3, "share": 0.5} | changes.pop("gate", {})
    return forecast(run_settings(**{"budget": 30000, "gate": gate, "prior_choice": {"episodes": 4}} | changes), 1000)


def test_the_forecast_gives_the_gates_and_the_gain_that_they_can_certify():
    ahead = forecast_of(gate={"bound": "student"})
    gain = stats.t.isf(0.025 / 4 / 2, df=4) / 5**0.5  # four gates, each with looks at 3 and 5 episodes
    assert ahead.gates == 4
    assert ahead.certifiable_gain(5) == pytest.approx(gain)
    assert ahead.episodes_needed(gain + 1e-6) == 5
    assert f"5 episodes certify a gain of {gain:.3g}" in ahead.describe()
    assert "approximate" in ahead.describe()


def test_the_default_forecast_gives_the_episodes_that_a_gain_needs_and_what_is_at_risk():
    # No test can do with fewer than ln 20 / ln G episodes: 3.8, 5.9 and 10.4.
    text = forecast_of().describe()
    assert "100% needs 5, 50% needs 7, 20% needs 12" in text
    assert "3 total losses" in text


def test_hoeffding_is_forecast_to_need_its_closed_form_number_of_episodes():
    gate = {"bound": "hoeffding", "return_range": (0, 1), "episodes": 300, "max_episodes": 300, "share": 1}
    gate |= {"count": 20}
    ahead = forecast_of(budget=6_100_000, gate=gate | {"baseline": 0.5})
    assert ahead.certifiable_gain(300) * 0.05 == pytest.approx(0.1, abs=1e-3)
    assert "guaranteed" in ahead.describe()


@pytest.mark.parametrize(
    ("changes", "setting"),
    [
        ({"gate": {"share": 0.05}}, "gate.share"),
        ({"gate": {"max_failure_rate": 0.01}}, "gate.max_failure_rate"),
        ({"gate": {"bound": "hoeffding", "return_range": (0, 1), "baseline": 0.9}}, "gate.max_episodes"),
        ({"gate": {"return_range": (0, 1), "max_cost": 1, "cost_range": (0, 100)}}, "gate.max_cost"),
        ({"gate": {"bound": "bootstrap", "max_episodes": 3}}, "gate.max_episodes"),
        ({"gate": {"baseline": 100, "failure_return": 95}}, "gate.failure_return"),
        ({"learner": {"critic_warmup": 30000}}, "learner.critic_warmup"),
    ],
)
def test_a_gate_that_can_never_pass_names_the_setting_to_change(changes, setting):
    with pytest.raises(InputError, match=f"can never pass.*{setting}"):
        forecast_of(**changes)


@pytest.mark.parametrize(
    ("changes", "setting"),
    [
        ({"budget": 8000}, "prior_choice.episodes"),
        ({"gate": {"bound": "hoeffding"}}, "gate.return_range"),
        ({"gate": {"bound": "bernstein", "return_range": (0, 1), "max_cost": 1}}, "gate.cost_range"),
        ({"gate": {"return_range": (0, 1), "failure_return": 1}}, "gate.failure_return"),
        ({"prior_choice": {"fixed": "ofline"}}, "offline, cloned"),
        ({"prior_choice": {"fixed": "offline", "blend": "product"}}, "prior_choice.blend"),
    ],
)
def test_settings_that_cannot_work_are_refused(changes, setting):
    with pytest.raises(InputError, match=setting):
        forecast_of(**changes)


@pytest.mark.parametrize(("typed", "read"), [("10%", "10%"), (" 2.50 % ", "2.5%"), (50, 50.0), (0, 0.0)])
def test_epsilon_is_a_return_or_a_percentage(typed, read):
    assert GateSettings(epsilon=typed).epsilon == read


@pytest.mark.parametrize(
    "gate",
    [
        *({"epsilon": typed} for typed in (-1, "150%", "ten", True, float("nan"))),
        {"return_range": (1, 0)},
        {"episodes": 10, "max_episodes": 5},
    ],
)
def test_senseless_gate_settings_are_refused(gate):
    with pytest.raises(ValidationError):
        GateSettings(**gate)
