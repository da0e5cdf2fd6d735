import subprocess
import sys

import pytest
import torch
from torch.overrides import TorchFunctionMode

from tests.learning.toy import SYSTEM, toy_networks, toy_rows
from twbr_rllib.learning.fast_gradients import FastGradients
from twbr_rllib.learning.gradients import Anchor, ReferenceGradients
from twbr_rllib.learning.replay import ReplayBuffer
from twbr_rllib.learning.update import Updater
from twbr_rllib.nets.networks import StackedMLP
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.learning import LearnerSettings

BATCH = 32
SETTINGS = LearnerSettings(batch_size=BATCH, critic_warmup=0)
CPU = torch.device("cpu")


def marked_replay(weights):
    """Online rows have reward -1, and pool row i has reward i."""
    replay = ReplayBuffer(SYSTEM, pool_rows=len(weights), online_rows=10, device=CPU)
    replay.add_online(PackedRows(-torch.ones(10, 8), 2))
    replay.set_pool(PackedRows(torch.arange(len(weights))[:, None].expand(-1, 8), 2))
    replay.set_weights(torch.tensor(weights))
    return replay


def trained(settings, updates):
    networks = toy_networks(hidden=(16, 16))
    replay = ReplayBuffer(SYSTEM, pool_rows=0, online_rows=100, device=CPU)
    replay.add_online(networks.scaling.pack(toy_rows(100, seed=0)))
    Updater(networks, settings, seed=0).run(updates, replay, Anchor([toy_networks(1).actor]), kl_weight=0.1)
    return networks


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("critics", [1, 2, 5])
@pytest.mark.parametrize("weights", [[1.0], [0.3, 0.7]])
@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"critic_subset": 1, "entropy": {"temperature": 2}, "cloning_weight": 3},
        {
            "critic_subset": 1,
            "actor_follows": "lowest",
            "entropy": {"temperature": 2, "target": -1, "in_targets": False},
        },
    ],
)
def test_the_fast_step_has_the_reference_gradients(critics, weights, extra):
    torch.manual_seed(0)
    actors = [toy_networks(seed).actor for seed in range(1, len(weights) + 1)]
    anchor = Anchor(actors, weights, noise_scale=0.8)
    batch, noise, row_weights = PackedRows(torch.randn(BATCH, 8), 2), torch.randn(BATCH, 2), torch.rand(BATCH)
    found = []
    for kind in (FastGradients, ReferenceGradients):
        networks = toy_networks(hidden=(16, 16), critics=critics)
        networks.target_critics.initialise(torch.Generator().manual_seed(9))
        gradients = kind(networks, LearnerSettings(batch_size=BATCH, **extra))
        gradients.extra.draw_critics(torch.Generator().manual_seed(0))
        gradients.of_critics(batch, row_weights, noise)
        gradients.of_actor(batch, 8, anchor, actors[0](batch.observations)[0].detach(), 0.01, noise)
        found.append((networks.critics.flat.grad, networks.actor.flat.grad, gradients.extra.log_growth.grad))
    assert all(gradient.abs().max() > 1e-3 for gradient in found[0][:2])
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("blend", "mean"), [("mixture", [[[0.0]], [[3.0]]]), ("product", [[2.25]])])
def test_an_anchor_blends_its_priors(blend, mean):
    actors = [StackedMLP((1, 2), members=1, activation="relu") for _ in range(2)]
    actors[1].layers()[0][1][..., 0] = 3.0
    prior = Anchor(actors, [0.25, 0.75], blend=blend).at(torch.zeros(1, 1))
    torch.testing.assert_close(prior.mean, torch.tensor(mean))


def test_both_steps_train_the_same_networks():
    fast, reference = (trained(SETTINGS.model_copy(update={"step": step}), 20) for step in ("fast", "reference"))
    torch.testing.assert_close(fast.state_dict(), reference.state_dict(), rtol=1e-3, atol=1e-4)


def test_the_actor_waits_for_the_critics_warmup():
    settings, fresh = SETTINGS.model_copy(update={"critic_warmup": 10}), toy_networks(hidden=(16, 16))
    assert torch.equal(trained(settings, 10).actor.flat, fresh.actor.flat)
    assert not torch.equal(trained(settings, 10).critics.flat, fresh.critics.flat)
    assert not torch.equal(trained(settings, 12).actor.flat, fresh.actor.flat)


@pytest.mark.parametrize("weights", [[1.0, 1.0, 1.0, 1.0], [0.0, 0.0, 0.0, 1.0], [0.5, 0.0, 0.25, 0.01]])
def test_batches_estimate_the_online_mean_plus_the_weighted_offline_mean(weights):
    replay, mass = marked_replay(weights), 0.7
    batches = map(replay.batch, replay.draw(2000, BATCH, mass, torch.Generator().manual_seed(0)))
    estimate = torch.stack([batch.rewards for batch in batches]).mean(dim=0) @ replay.row_weights(BATCH, mass)
    assert estimate == pytest.approx(-1 + mass * sum(w * row for row, w in enumerate(weights)) / 4, abs=0.01)


@pytest.mark.parametrize(("weight", "offline_rows"), [(1.0, BATCH // 2), (0.0, 0)])
def test_a_batch_is_half_offline_with_all_rows_admitted_and_online_with_none(weight, offline_rows):
    replay = marked_replay([weight] * 4)
    batch = replay.batch(replay.draw(1, BATCH, 1.0, torch.Generator())[0])
    assert (batch.rewards >= 0).sum() == offline_rows


def test_the_priors_stored_outputs_follow_every_change_of_rows_and_of_prior():
    torch.manual_seed(0)
    replay, first, second = (
        ReplayBuffer(SYSTEM, pool_rows=300, online_rows=900, device=CPU),
        toy_networks(1),
        toy_networks(2),
    )

    def check(prior):
        rows = replay.batch(torch.arange(300 + len(replay.online)))
        torch.testing.assert_close(replay.heads_of(prior.actor)[: len(rows)], prior.actor(rows.observations)[0])

    states = []
    for count in (10, 500, 390):
        replay.add_online(PackedRows(torch.randn(count, 8), 2))
        check(first)
        replay.set_pool(PackedRows(torch.randn(300, 8), 2))
        check(first)
        states.append(replay.get_state())
    check(second)
    replay.set_state(states[0])
    check(second)


def test_gradients_stay_on_the_networks_device():
    """A meta tensor has no values, so reading one back, or mixing in a CPU tensor, raises."""
    networks, priors = toy_networks().to("meta"), [toy_networks().to("meta").actor]
    gradients, noise = FastGradients(networks, SETTINGS), torch.empty(BATCH, 2, device="meta")
    batch = PackedRows(torch.empty(BATCH, 8, device="meta"), 2)
    gradients.of_critics(batch, noise[:, 0], noise)
    gradients.of_actor(batch, 0, Anchor(priors), batch.packed[:, :4], 0.1, noise)
    assert networks.actor.flat.grad.is_meta


@pytest.mark.usefixtures("kernels")
def test_updates_read_no_value_back_to_the_host():
    class Spy(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            called.add(function.__name__)
            return function(*args, **kwargs or {})

    called, replay, updater = set(), marked_replay([1.0, 0.5]), Updater(toy_networks(), SETTINGS, seed=0)
    anchor = Anchor([toy_networks().actor])
    with Spy():
        updater.run(4, replay, anchor, kl_weight=0.1, offline_mass=1.0)
    assert "lerp_" in called
    assert not called & {"item", "tolist", "numpy", "cpu", "nonzero", "__bool__", "__float__", "__int__", "__index__"}


def test_the_learner_imports_without_ray():
    check = "import sys, twbr_rllib.learning.deep; sys.exit('ray' in sys.modules or 'torch._dynamo' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
