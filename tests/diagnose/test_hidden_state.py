from tests.diagnose.cart import log

NO_SPEED = ("--observations", "speed_sum,level", "--actions", "push")


def without_speed(rows):
    """Its sum with the position says neither, until the last step is known too."""
    return rows.assign(speed_sum=rows["position"] + rows["speed"])


OLD = without_speed(log(0, episodes=40))


def test_with_a_history_another_policy_is_no_shift_and_a_weaker_motor_is(diagnose):
    other_policy, weaker = (without_speed(log(1, **change)) for change in ({"bias": 0.6}, {"motor": 0.5}))
    assert not diagnose(OLD, other_policy, "history=3", columns=NO_SPEED)["shift_detected"]
    result = diagnose(OLD, weaker, "history=3", columns=NO_SPEED)
    assert result["dynamics_shifted"]
    names = [dimension["name"] for dimension in result["dimensions"]]
    assert set(names[:2]) == {"speed_sum", "change of speed_sum at t-1"}
    assert set(names[2:]) == {"level", "change of level at t-1"}
