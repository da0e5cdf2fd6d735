import numpy as np
import pytest

from tests.loop.fakes import FakePolicy, run_settings, start
from twbr_rllib.loop.audit import Auditor

PRIORS = [FakePolicy("worse", 50), FakePolicy("better", 100)]


def audited(timeline, measure=lambda policy, count: [policy.mean] * count):
    auditor = Auditor(run_settings(env="Pendulum-v1"))
    for steps, policy in timeline:
        auditor.audit(policy, PRIORS, measure, steps, era=0)
    return auditor.summary(1000)


def test_the_metrics_of_a_worked_run():
    policies = [PRIORS[1], FakePolicy("dip", 70), FakePolicy("peak", 200), FakePolicy("last", 150)]
    summary = audited(zip((100, 400, 500, 800), policies, strict=True))
    assert (summary.prior_return, summary.floor, summary.final_return) == (100, 90, 150)
    assert summary.mean_return == pytest.approx(0.4 * 100 + 0.1 * 70 + 0.3 * 200 + 0.2 * 150)
    assert (summary.stability_gap, summary.floor_violated, summary.worst_drop) == (20, True, -30)
    assert (summary.final_gain, summary.best_gain) == (50, 100)


@pytest.mark.parametrize("fresh", [[95, 96], [60, 110]])
def test_a_violation_counts_only_if_fresh_episodes_confirm_it(fresh):
    results = iter([[50], [100], [10], fresh, [100, 100]])
    summary = audited([(100, FakePolicy("unlucky", 95))], lambda policy, count: next(results))
    assert (summary.floor_violated, summary.stability_gap, summary.final_return) == (False, 0, sum(fresh) / 2)


def test_noisy_policies_that_are_as_good_as_the_prior_are_rarely_called_violations():
    rng = np.random.default_rng(0)
    timeline = [(100 * number, FakePolicy(f"equal {number}", 100)) for number in range(10)]
    flags = [audited(timeline, lambda policy, count: list(rng.normal(policy.mean, 30, count))) for _ in range(300)]
    assert np.mean([summary.floor_violated for summary in flags]) < 0.08


@pytest.mark.parametrize(("dip", "violated"), [(89, True), (91, False)])
def test_the_worst_policy_and_the_best_prior_are_evaluated_again_at_the_end(dip, violated):
    auditor, long_looks = Auditor(run_settings(budget=1000, audit={"worst_episodes": 100})), []

    def measure(policy, count):
        long_looks.extend([policy.hash] * (count == 100))
        return [policy.mean] * count

    for steps, policy in [(100, PRIORS[1]), (500, FakePolicy("dip", dip)), (1000, FakePolicy("last", 150))]:
        assert auditor.summary(steps).worst_return is None
        auditor.audit(policy, PRIORS, measure, steps, era=0)
    summary = auditor.summary(1000)
    assert (summary.worst_return, summary.worst_floor, summary.worst_violated) == (dip, 90, violated)
    assert long_looks == ["better", "dip"]


def test_the_priors_and_the_last_policy_may_get_more_episodes():
    auditor, counts = Auditor(run_settings(budget=1000, audit={"episodes": 1, "end_episodes": 9})), []
    last = FakePolicy("last", 150)
    for steps, policy in [(100, PRIORS[1]), (500, last), (1000, last)]:
        auditor.audit(policy, PRIORS, lambda each, count: counts.append(count) or [each.mean + count], steps, era=0)
    assert counts == [9, 9, 1, 9]
    assert auditor.summary(1000).final_return == 159


def test_a_policy_is_measured_once():
    measured = []
    audited([(100, PRIORS[1]), (200, PRIORS[1])], lambda policy, count: measured.append(policy.hash) or [policy.mean])
    assert measured == ["worse", "better"]


def test_without_audits_the_returns_come_from_the_budgets_own_episodes():
    run = start(audit={"episodes": 0})
    assert run.summary().final_return is None
    run.step()
    own = np.mean([row.episode_return for row in run.history.episodes if row.policy_hash == "offline"])
    summary = run.summary()
    assert (summary.prior_return, summary.final_return) == pytest.approx((own, own))
    assert (summary.steps_audit, summary.returns_from, summary.floor_violated) == (0, "budget", None)


@pytest.mark.parametrize(
    "task",
    [
        {"env": "Pendulum-v1", "shift": {"kind": "mass", "drift": {"to": 1, "start": 300, "steps": 400}}},
        {"env": "twbr/PendulumMass-v0", "env_config": {"level": 0, "drift": {"to": 1, "start": 300, "steps": 400}}},
    ],
)
def test_a_policy_is_measured_again_whenever_a_drift_has_moved_the_target_unnoticed(task):
    auditor, counts = Auditor(run_settings(budget=1000, audit={"episodes": 1, "end_episodes": 9}, **task)), []

    def audit(steps, loss):
        def measure(policy, count):
            counts.append(count)
            return [policy.mean - loss] * count

        return auditor.audit(PRIORS[1], PRIORS[1:], measure, steps, era=0)

    returns = [audit(*each) for each in [(100, 0), (200, 0), (400, 20), (600, 60), (800, 80), (1000, 80)]]
    assert (returns, counts) == ([100, 100, 80, 40, 20, 20], [9, 1, 1, 9])
    summary = auditor.summary(1000)
    assert (summary.prior_return, summary.final_return, summary.final_gain) == (100, 20, 0)
    assert not summary.floor_violated
