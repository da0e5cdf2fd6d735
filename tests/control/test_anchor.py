import pytest

from twbr_rllib.control.anchor import MovingAnchor


def anchors(returns, floor=90.0, failure_return=0.0):
    """The anchor after each policy, which is named by its turn."""
    anchor, found = MovingAnchor(), []
    for turn, value in enumerate(returns):
        anchor.see(str(turn), value, floor=floor, failure_return=failure_return)
        found.append(anchor.policy_hash)
    return found


@pytest.mark.parametrize("offset", [0, -1000])
def test_it_follows_policies_within_a_fifth_of_a_total_loss_of_the_best(offset):
    returns = [value + offset for value in (70, 100, 200, 150, 160)]
    assert anchors(returns, floor=90 + offset, failure_return=offset) == [None, "1", "2", "2", "4"]


def test_one_lucky_episode_does_not_hold_it_for_ever():
    """The level's lead of 100 falls by a quarter each time, and must come under 25."""
    assert anchors([200, *[100] * 6]) == [*["0"] * 6, "6"]


def test_an_anchor_that_fails_gives_way_to_the_one_before():
    anchor = MovingAnchor()
    for policy_hash in "abb":
        anchor.see(policy_hash, 100, floor=90, failure_return=0)
    anchor.see_failure("c")
    assert anchor.policy_hash == "b"
    anchor.see_failure("b")
    assert anchor.policy_hash == "a"
