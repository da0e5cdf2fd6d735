"""The update step alone: ours, the peers' SAC, and the machine's limit. All on HalfCheetah's sizes."""

import copy
import importlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import gymnasium

from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.settings.derived import BATCH_SIZE, NARROW
from twbr_rllib.settings.learning import LearnerSettings, NetworkSettings
from twbr_rllib.settings.task import TaskSettings

ENV = "HalfCheetah-v5"
OBSERVED, ACTIONS = 17, 6
BUFFER_ROWS = 2000
UPDATES_A_TURN = 40


@dataclass(frozen=True)
class Shape:
    """All that sets the cost of an update. There are always two critics, as in SAC."""

    hidden: tuple[int, ...]
    batch_size: int
    actor_every: int

    @property
    def sac_flops(self) -> float:
        """Of the matrix products that no implementation of a SAC update can avoid, with an actor update each time."""
        actor, critic = (
            [2 * self.batch_size * fan_in * out for fan_in, out in pairwise(sizes)]
            for sizes in ((OBSERVED, *self.hidden, 2 * ACTIONS), (OBSERVED + ACTIONS, *self.hidden, 1))
        )
        training = [3 * sum(layers) - layers[0] for layers in (actor, critic)]  # the inputs need no gradient
        targets, through_critics = sum(actor) + 2 * sum(critic), 2 * 2 * sum(critic)
        return targets + 2 * training[1] + through_critics + training[0]


LIKE_FOR_LIKE = Shape((256, 256), batch_size=256, actor_every=1)
DEFAULT = Shape(NARROW, BATCH_SIZE, LearnerSettings().actor_every)


def ours(shape: Shape, turns: int, step: Literal["fast", "reference"] = "fast") -> Iterator[float]:
    """With the KL term and half of each batch offline. As the peers do, it starts fresh, on a random policy's rows."""
    import torch

    from twbr_rllib.data.collection import collect
    from twbr_rllib.learning.gradients import Anchor
    from twbr_rllib.learning.replay import ReplayBuffer
    from twbr_rllib.learning.update import Updater
    from twbr_rllib.nets.networks import ActorCritic
    from twbr_rllib.policies.uniform import UniformPolicy
    from twbr_rllib.records.messages import silent

    env, generator = make_bench_env(), torch.Generator().manual_seed(0)
    system = describe(env)
    networks = ActorCritic(system, NetworkSettings(hidden=shape.hidden))
    networks.initialise(generator)
    rows = networks.scaling.pack(collect(env, [UniformPolicy(system)], BUFFER_ROWS, 0, silent))
    replay = ReplayBuffer(system, pool_rows=BUFFER_ROWS, online_rows=BUFFER_ROWS, device=generator.device)
    replay.add_online(rows)
    replay.set_pool(rows)
    replay.set_weights(torch.ones(BUFFER_ROWS))
    settings = LearnerSettings(batch_size=shape.batch_size, actor_every=shape.actor_every, critic_warmup=0, step=step)
    updater, anchor = (
        Updater(networks, settings, seed=0),
        Anchor([copy.deepcopy(networks.actor)]),
    )
    for _ in range(1 + turns):
        updater.run(UPDATES_A_TURN, replay, anchor, kl_weight=0.05, offline_mass=1.0)
        yield UPDATES_A_TURN


def peer_sac(package: str, shape: Shape, turns: int) -> Iterator[float]:
    """SBX shares Stable-Baselines3's interface. Both get many updates a call, which is their fastest way."""
    model = importlib.import_module(package).SAC(
        "MlpPolicy",
        make_bench_env(),
        buffer_size=BUFFER_ROWS,
        learning_starts=2 * BUFFER_ROWS,
        batch_size=shape.batch_size,
        policy_kwargs={"net_arch": list(shape.hidden), "n_critics": 2},
        seed=0,
    )
    model.learn(BUFFER_ROWS)
    model.train(UPDATES_A_TURN, shape.batch_size)  # JAX compiles on each of its first two calls
    for _ in range(1 + turns):
        model.train(UPDATES_A_TURN, shape.batch_size)
        yield UPDATES_A_TURN


def matrix_products(shape: Shape, turns: int, library: str) -> Iterator[float]:
    """The updates that would be done if they were nothing but products at the speed of a hidden layer's, in cache."""
    import numpy as np
    import torch

    width = shape.hidden[-1]
    left, right, out = (
        torch.rand(shape.batch_size, width),
        torch.rand(width, width),
        torch.empty(shape.batch_size, width),
    )
    if library == "onednn":
        left, right = left.to_mkldnn(), right.to_mkldnn()
    multiply = {
        "torch": lambda: torch.mm(left, right, out=out),
        "onednn": lambda: torch.nn.functional.linear(left, right),
        "numpy": lambda: np.matmul(left.numpy(), right.numpy(), out=out.numpy()),
    }[library]
    products = 300
    for _ in range(1 + turns):
        for _ in range(products):
            multiply()
        yield products * 2 * shape.batch_size * width * width / shape.sac_flops


def make_bench_env() -> gymnasium.Env:
    return make_env(TaskSettings(env=ENV))
