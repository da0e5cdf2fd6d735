"""The benchmark's own workings. No test here asserts a speed."""

import json
import os
import time
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from twbr_rllib.bench import learners, parts
from twbr_rllib.bench.arena import Rate, Turn, overall_rate, take_turns
from twbr_rllib.bench.commands import time_command
from twbr_rllib.bench.learners import Shape
from twbr_rllib.bench.to_return import GOALS, Arrival, Goal, Peer, lead, ours, theirs
from twbr_rllib.envs.tasks.pasteuriser import historian_log
from twbr_rllib.records.messages import silent

SMALL = Shape((24, 16), batch_size=32, actor_every=1)


def logging_work(path, name, turns):
    yield 0
    for turn in range(turns):
        time.sleep(0.3 * (turn == 0))
        with path.open("a") as log:
            log.write(f"{name} {os.getpid()} {os.environ['OMP_NUM_THREADS']}\n")
        yield turn + 1


def test_contenders_take_turns_in_their_own_single_threaded_processes_and_waiting_is_not_counted(tmp_path):
    log = tmp_path / "log"
    contenders = {"a": partial(logging_work, log, "a", 3), "b": partial(logging_work, log, "b", 2)}
    turns = take_turns(contenders, "", silent)
    names, processes, threads = zip(*map(str.split, log.read_text().splitlines()), strict=True)
    assert names == ("a", "b", "a", "b", "a")
    assert len({*processes, str(os.getpid())}) == 3
    assert set(threads) == {"1"}
    assert [turn.units for turn in turns["a"]] == [1, 2, 3]
    assert turns["a"][0].seconds < 0.3


def test_rates_worked_by_hand():
    turns = [Turn(units, 2.0, 0) for units in (2, 4, 6, 8, 100)]
    assert Rate.of(turns) == Rate(median=3, low=2, high=4)
    assert overall_rate(turns) == 12


def test_the_limit_counts_the_products_of_a_real_sac_update():
    from stable_baselines3 import SAC

    model = SAC("MlpPolicy", learners.make_bench_env(), policy_kwargs={"net_arch": list(SMALL.hidden)}, buffer_size=50)
    model.learn(40)
    with FlopCounterMode(display=False) as counter:
        model.train(1, SMALL.batch_size)
    # Stable-Baselines3 also takes the critics' own gradient in the actor's step, which nothing needs.
    needless = 2 * 2 * SMALL.batch_size * (23 * 24 + 24 * 16 + 16)
    assert counter.get_total_flops() - needless == SMALL.sac_flops


def test_rllibs_sac_gets_networks_of_our_sizes():
    from twbr_rllib.bench.rllib_sac import sac_config
    from twbr_rllib.envs.factory import describe
    from twbr_rllib.nets.networks import ActorCritic
    from twbr_rllib.settings.learning import NetworkSettings

    env = learners.make_bench_env()
    theirs = sac_config(SMALL).get_rl_module_spec(env=env).build()
    ours = ActorCritic(describe(env), NetworkSettings(hidden=SMALL.hidden))
    count = torch.nn.utils.parameters_to_vector
    assert len(count(theirs.parameters())) == len(count([ours.actor.flat, ours.critics.flat]))


def test_a_command_that_fails_gives_its_error_and_no_figure():
    with pytest.raises(RuntimeError, match="nonsense"):
        time_command(["run", "demo", "nonsense=1"])


def test_the_quick_benchmark_reports_ratios_of_medians_and_nulls_for_the_rest(twbr, monkeypatch):
    monkeypatch.setattr(parts, "LIKE_FOR_LIKE", SMALL)
    monkeypatch.setattr(parts, "_PEERS", {"sb3": "stable_baselines3", "sbx": "no_such_package"})
    status, out, _ = twbr("bench", "--quick", "--json")
    figures = json.loads(out)
    rates = figures["updates_per_second"]
    assert status == 0
    assert figures["learner_vs_sb3"] == rates["twbr"]["median"] / rates["sb3"]["median"]
    assert figures["learner_vs_sbx"] is figures["run_vs_rllib_sac"] is None

    from twbr_rllib.bench.summary import as_text

    assert "A peer is missing" in as_text(figures)


def test_the_lead_is_over_the_fastest_peer_and_one_that_gave_up_counts_with_what_it_had_spent():
    own, slow, quick = Arrival(True, 10, 1000), Arrival(True, 80, 2000), Arrival(True, 20, 9000)
    gave_up = Arrival(False, 30, 500), Arrival(False, 90, 5000)
    assert (lead(own, slow, quick), lead(own, *gave_up), lead(own, slow, gave_up[0])) == ((2, 2), (3, 5), (3, 2))
    assert lead(Arrival(False, 10, 1000), slow) == (0, 0)


def test_a_peer_gets_the_old_rows_in_its_own_units_and_stops_at_the_goal_or_its_cap(monkeypatch):
    from stable_baselines3 import SAC

    buffers = []
    monkeypatch.setattr(SAC, "train", lambda model, **_: buffers.append(model.replay_buffer))
    peer, goal, own = (
        Peer("stable_baselines3", "SAC", runs_to_the_step_cap=True),
        GOALS["the pasteuriser"],
        Arrival(True, 0, 50),
    )
    gave_up, arrived = (theirs(peer, replace(goal, episode_return=aim), own) for aim in (0, -1e6))
    assert [(each.has_arrived, each.steps) for each in (gave_up, arrived)] == [(False, 360), (True, 120)]
    old, valves = slice(40 * 119), historian_log().groupby("batch").head(119)["steam [%]"]
    assert buffers[0].actions[old, 0, 0] == pytest.approx(valves / 50 - 1, abs=1e-5)
    assert buffers[0].observations[old, 0].std(axis=0) == pytest.approx(1, abs=1e-3)


def test_our_arrival_counts_pretraining_and_comes_before_the_run_ends():
    small = {"pretrain": {"cloning_updates": 50, "offline_updates": 50}, "mismatch.pretrain_updates": 50}
    settings = {"env": "twbr/Drone-v0", "data.rows": 500, "budget": 640, "learner.update_ratio": 0.5, **small}
    easy, hopeless = (ours(Goal(aim, settings)) for aim in (-1e6, 1))
    assert (easy.has_arrived, hopeless.has_arrived, hopeless.steps) == (True, False, 640)
    assert 0 < easy.steps < 640
    assert 0 < easy.pretraining_seconds < easy.seconds < easy.whole_run["seconds"]
