import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from twbr_rllib.data.loading import load_offline
from twbr_rllib.envs.factory import make_env, physics_hash
from twbr_rllib.errors import InputError
from twbr_rllib.linear.policy import LinearPolicy
from twbr_rllib.linear.problems import BAD, DECISION, WRONG, random_linear
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.settings.resolve import resolve_run

BEDS = {"Counterexample": "leak", "StrictCounterexample": "leak", "LeakingChain": "leak", "RandomLinear": "global"}


def settings_of(bed, kind=None, level=0.0, **values):
    return resolve_run(
        {"method": "twbr_linear", "env": f"twbr/{bed}-v0", "shift": {"kind": kind, "level": level}} | values
    )


@pytest.mark.parametrize(("bed", "kind"), BEDS.items())
def test_episodes_agree_with_the_exact_solver(bed, kind):
    check_env(gymnasium.make(f"twbr/{bed}-v0").unwrapped, skip_render_check=True)
    env = make_env(settings_of(bed, kind, 0.4))
    mdp = env.unwrapped.mdp
    policy = LinearPolicy(mdp.features, np.linspace(1, -1, mdp.rewards.size), exploration=0.2)
    returns = [play_episode(env, policy, seed, max_steps=10).total_reward(0.5) for seed in range(300)]
    assert np.mean(returns) == pytest.approx(mdp.expected_return(policy, 0.5), abs=4 * np.std(returns) / 300**0.5)


def test_a_global_shift_has_the_chosen_spectral_norm():
    nominal, target = (random_linear(size, dimension=6) for size in (0, 0.3))
    change = (target.transitions - nominal.transitions).reshape(15, 5)
    assert np.linalg.norm(np.linalg.lstsq(nominal.features.pairs.reshape(15, 6), change)[0], 2) == pytest.approx(0.3)
    assert target.transitions.min() >= 0
    assert target.transitions.sum(axis=-1) == pytest.approx(1)


def test_a_local_shift_moves_a_fifth_of_the_pairs_by_the_chosen_size():
    mismatch = random_linear(0.8, "local").mismatch(random_linear())
    assert sorted(mismatch.ravel()) == pytest.approx([0] * 12 + [0.8] * 3)


@pytest.mark.parametrize(("recipe", "wrong_share"), [("medium", 0.5), ("expert", 0.95)])
def test_recipes_record_the_unshifted_system(recipe, wrong_share, cache_dir):
    data = {"recipe": recipe, "rows": 2000}
    settings = settings_of("StrictCounterexample", "leak", 1.0, data=data, env_config={"lump_sum": 10})
    rows = load_offline(settings, cache_dir).transitions
    decisions = rows[rows.observations[:, 0] == DECISION]
    wrong = decisions.actions[:, 0] == WRONG
    assert wrong.mean() == pytest.approx(wrong_share, abs=0.04)
    assert BAD not in decisions.next_observations[wrong]


def test_the_physics_hash_tells_shift_levels_apart():
    assert len({physics_hash(make_env(settings_of("LeakingChain", "leak", level))) for level in (0.1, 0.2)}) == 2


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"shift.kind": "mass"}, "no shift `mass`. Its built-in shifts: global, local"),
        (
            {"shift": {"kind": "local", "level": 1}, "env_config": {"states": 2, "actions": 64}},
            "has room for a shift of",
        ),
        ({"env_config": {"state": 4}}, "Did you mean `states`"),
        ({"env_config": {"states": 256, "actions": 64}}, "16,384 features"),
        ({"env": "tests.linear.own:from_one"}, "must start at 0"),
        ({"method": "twbr"}, "set method to twbr_linear"),
    ],
)
def test_what_cannot_be_built_is_refused_with_its_cause(values, message):
    with pytest.raises(InputError, match=message):
        make_env(resolve_run({"method": "twbr_linear", "env": "twbr/RandomLinear-v0"} | values))
