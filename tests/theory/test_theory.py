"""Quick, seeded versions of what `twbr theory` measures."""

import json

import numpy as np
import pytest

from twbr_rllib.linear.problems import leaking_chain
from twbr_rllib.theory import bias, choice, floor, penalty, rate, suite
from twbr_rllib.theory.coverage import needed_scales
from twbr_rllib.theory.finding import log_log_slope


def test_the_leaking_chain_attains_the_operators_bound():
    measured = bias.measure(leaking_chain(), leaking_chain(0.2))
    assert (measured.shift, measured.operator, measured.fixed_point) == pytest.approx((0.4, 0.36, 6.428571))


def test_the_certified_radius_covers_the_mismatch_and_a_twentieth_of_it_does_not():
    needed = needed_scales(runs=200, steps=1000, offline_rows=1_000_000)
    assert np.mean(needed <= 1) >= 0.95
    assert np.mean(needed <= 1 / 20) <= 0.5


@pytest.mark.parametrize("share", [0.95, 0.999])
@pytest.mark.parametrize(("leak", "loss"), [(0.1, 0.9), (0.4, 3.6)])
def test_naive_replay_pays_the_whole_shift_with_any_amount_of_data(leak, loss, share):
    assert penalty.strict_losses(leak, share, seeds=40) == pytest.approx({"naive": loss, "twbr": 0}, rel=0.05, abs=1e-9)


def test_the_critics_error_falls_as_the_root_of_the_online_rows():
    errors = [rate.critic_errors(size, seeds=60)["twbr"] for size in rate.SIZES]
    assert log_log_slope(rate.SIZES, errors) == pytest.approx(-0.5, abs=0.1)


def test_filtering_beats_both_baselines_under_a_local_shift():
    errors = rate.critic_errors(1000, seeds=200)
    assert errors["twbr"] <= min(0.6 * errors["online_only"], 0.2 * errors["naive"])


def test_the_threshold_trades_variance_for_bias():
    biases, spreads = rate.bias_and_spread(np.array([0.05, 0.5, 1.25]), seeds=40)
    assert spreads[0] > spreads[1] > spreads[2]
    assert biases[2] > 5 * biases[1]
    assert np.hypot(biases, spreads).argmin() == 1


def test_the_gate_holds_the_floor_that_ungated_naive_replay_breaks():
    ours, gated, ungated = (
        floor.traces(floor.ARMS[name], runs)
        for name, runs in (("twbr, gated", 10), ("naive, gated", 4), ("naive, ungated", 4))
    )
    assert not any(trace.broke_the_floor for trace in ours + gated)
    assert sum(trace.broke_the_floor for trace in ungated) >= 2
    assert sum(trace.passed_in_time for trace in ours) >= 9


def test_the_better_prior_is_chosen_with_no_fewer_episodes_than_any_test_needs():
    rng = np.random.default_rng(0)
    episodes, right = np.mean([choice.choose(0.8, 0.8, rng) for _ in range(100)], axis=0)
    assert right >= 0.95
    assert choice.fewest_episodes(0.8) < episodes < 2 * 19  # 19 is the fixed sample, for a known deviation


def test_the_command_draws_each_figure_and_prints_its_numbers(twbr, tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "EXPERIMENTS", {"theorem-7.1": bias.run})
    status, output, _ = twbr("theory", "--out", tmp_path / "new", "--json")
    assert (status, json.loads(output)["theorem-7.1"]["operator_over_bound"]) == (0, pytest.approx(1))
    assert (tmp_path / "new" / "theorem-7.1.png").read_bytes().startswith(b"\x89PNG")
    assert twbr("theory", "--out", tmp_path / "new" / "theorem-7.1.png")[0] == 2
