import pytest

from tests.loop.fakes import run_settings
from twbr_rllib.control.schedule import Schedule
from twbr_rllib.records.messages import Overlap

PLAIN = {"regimes": {"enabled": False}}


def schedule_of(prior="offline", overlap=None, **changes):
    kl, replay = {"weight": 0.05, "decay": 0.1}, {"threshold": 0.1, "mass": 1, "ramp_steps": 1000}
    schedule = Schedule(run_settings(**{"budget": 10000, "kl": kl, "replay": replay} | changes), prior)
    if overlap is not None:
        schedule.see_overlap(Overlap(overlap, overlap))
    return schedule


def lessons(schedule, until):
    return list(iter(lambda: schedule.next_updates(until), None))


def test_the_kl_weight_decays_to_its_final_share():
    schedule = schedule_of(**PLAIN)
    lessons(schedule, 5000)
    assert schedule.hyperparameters.kl_weight == pytest.approx(0.05 / 10**0.5)
    lessons(schedule, 10000)
    assert schedule.hyperparameters.kl_weight == pytest.approx(0.005)


def test_the_offline_mass_ramps_in_although_many_updates_are_owed_at_once():
    taken = lessons(schedule_of(**PLAIN), 2500)
    assert [(each.updates, each.hyperparameters.offline_mass) for each in taken] == [
        *[(250, mass) for mass in (0, 0.25, 0.5, 0.75)],
        (1000, 1),
        (500, 1),
    ]


def test_fractions_of_an_update_are_not_lost():
    schedule = schedule_of(learner={"update_ratio": 0.3}, **PLAIN)
    assert sum(lesson.updates for step in range(1, 101) for lesson in lessons(schedule, step)) == 30


def test_a_setback_raises_caution_and_then_wears_off():
    schedule = schedule_of(kl={"weight": 0.05, "decay": 1}, **PLAIN)
    lessons(schedule, 2000)
    schedule.set_back()
    now = schedule.hyperparameters
    assert (now.kl_weight, now.threshold, now.offline_mass) == pytest.approx((0.1, 0.08, 0))
    lessons(schedule, 3000)
    later = schedule.hyperparameters
    assert (later.kl_weight, later.threshold, later.offline_mass) == pytest.approx((0.05 * 2**0.5, 0.1 * 0.8**0.5, 1))


def test_the_kl_weight_is_capped():
    schedule = schedule_of(kl={"weight": 0.05, "max_weight": 0.3})
    for _ in range(2000):
        schedule.set_back()
    assert schedule.hyperparameters.kl_weight == 0.3


@pytest.mark.parametrize(
    ("prior", "overlap", "numeral", "factor"),
    [("offline", 1.0, "I", 2), ("offline", 0.0, "II", 3), ("cloned", 1.0, "III", 4), ("cloned", 0.0, "IV", 5)],
)
def test_each_regime_applies_its_own_prescription(prior, overlap, numeral, factor):
    knobs = ("kl", "threshold", "offline_mass", "update_ratio", "step_size", "exploration")
    regimes = dict.fromkeys(knobs, (2, 3, 4, 5)) | {"coupling": 0}
    schedule = schedule_of(prior, overlap, regimes=regimes, replay={"threshold": 0.1, "mass": 1, "ramp_steps": 0})
    lesson = schedule.next_updates(100)
    told = lesson.hyperparameters
    assert schedule.regime.numeral == numeral
    assert [told.kl_weight / 0.05, told.threshold / 0.1, lesson.updates / 100] == pytest.approx([factor] * 3)
    assert [told.offline_mass, told.step_scale, told.exploration_scale] == [factor] * 3


def test_the_regime_has_hysteresis():
    schedule, seen = schedule_of(), []
    for overlap in (0.45, 0.55, 0.65, 0.45, 0.35):
        schedule.see_overlap(Overlap(0.0, overlap))
        seen.append(schedule.regime.numeral)
    assert seen == ["II", "II", "I", "I", "II"]


def test_the_threshold_relaxes_gradually_and_tightens_at_once():
    schedule = schedule_of(overlap=0.0, regimes={"threshold": (2, 1, 1, 1)})
    lessons(schedule, 1000)
    schedule.see_overlap(Overlap(1.0, 1.0))
    assert schedule.hyperparameters.threshold == pytest.approx(0.1)
    lessons(schedule, 1500)
    assert schedule.hyperparameters.threshold == pytest.approx(0.15)
    schedule.see_overlap(Overlap(0.0, 0.0))
    assert schedule.hyperparameters.threshold == pytest.approx(0.1)


def test_regime_four_regains_plasticity():
    schedule = schedule_of("cloned", 0.0, regimes={"step_size": (1, 1, 1, 0.25)})
    lessons(schedule, 5000)
    assert schedule.hyperparameters.step_scale == pytest.approx(0.5)


def test_low_transferability_raises_the_kl_weight_continuously():
    schedule = schedule_of(overlap=0.75, regimes={"coupling": 2, "kl": (1, 1, 1, 1)})
    assert schedule.hyperparameters.kl_weight == pytest.approx(0.075)


@pytest.mark.parametrize(
    ("overlap", "kl_weight", "mode"),
    [
        (Overlap(0.4, 0.4), 0.05, "filtered"),
        (Overlap(1.0), 0.05, "unfiltered"),
        (Overlap(0.0, 0.0), 0.05, "anchored"),
        (Overlap(0.0), 0, "online_only"),
    ],
)
def test_the_offline_mode_says_how_the_data_is_used(overlap, kl_weight, mode):
    schedule = schedule_of(kl={"weight": kl_weight})
    lessons(schedule, 1000)
    schedule.see_overlap(overlap)
    assert schedule.offline_mode == mode
