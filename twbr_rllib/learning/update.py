"""The training loop of the critics and the actor, and the learner's random streams."""

from collections.abc import Callable
from functools import partial
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn

from twbr_rllib.learning.fast_gradients import FastGradients
from twbr_rllib.learning.gradients import Anchor, Gradients, ReferenceGradients
from twbr_rllib.learning.replay import ReplayBuffer
from twbr_rllib.learning.terms import LossTerm, Update
from twbr_rllib.nets.backprop import Adam, flushing_denormals
from twbr_rllib.nets.networks import ActorCritic
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.learning import LearnerSettings

_UPDATES_A_DRAW = 100  # indices and noise are drawn for this many updates at once

Stream = Literal[
    "updates", "pool", "estimator", "distillation", "diagnostics", "held_out", "weights", "model", "rollouts", "wear"
]


class Updater(nn.Module):
    """Runs many gradient steps a call, with no Ray and no host synchronisation between them.

    Its `state_dict` holds the networks, both optimisers, the update count and the random state.
    """

    def __init__(self, networks: ActorCritic, settings: LearnerSettings, seed: int) -> None:
        super().__init__()
        self.networks = networks
        self.critic_optimiser = Adam(networks.critics.flat)
        self.actor_optimiser = Adam(networks.actor.flat)
        self.updates = 0
        self._settings = settings
        self._generator = torch.Generator(networks.actor.flat.device).manual_seed(seed)
        kind = FastGradients if settings.step == "fast" else ReferenceGradients
        self._gradients: Gradients = kind(networks, settings)
        self.extra = self._gradients.extra
        self.loss_term = LossTerm(settings.loss_term, networks, seed) if settings.loss_term else None

    @flushing_denormals()
    def run(
        self,
        updates: int,
        replay: ReplayBuffer,
        anchor: Anchor,
        *,
        kl_weight: float,
        offline_mass: float = 0.0,
        step_scale: float = 1.0,
        charges: Tensor | None = None,
        add_to_actor: Callable[[], None] | None = None,
    ) -> None:
        settings, generator = self._settings, self._generator
        critics, targets = self.networks.critics.flat.detach(), self.networks.target_critics.flat.detach()
        row_weights = replay.row_weights(settings.batch_size, offline_mass)
        _, offline_rows = replay.split(settings.batch_size, offline_mass)
        offline = slice(settings.batch_size - offline_rows, settings.batch_size)
        prior_heads = replay.heads_of(anchor.actors[0])
        step_critics = self.critic_optimiser.bind(critics.new_tensor(settings.critic_step_size))
        step_actor = self.actor_optimiser.bind(critics.new_tensor(settings.actor_step_size * step_scale))
        gradients, extra, term = self._gradients, self.extra, self.loss_term
        for done in range(0, updates, _UPDATES_A_DRAW):
            count = min(_UPDATES_A_DRAW, updates - done)
            batches = replay.draw(count, settings.batch_size, offline_mass, generator)
            shape = (count, 2, settings.batch_size, self.networks.system.action_size)
            noises = torch.randn(shape, generator=generator, device=generator.device)
            drawn = replay.batch(batches.flatten(), charges).packed.unflatten(0, batches.shape)
            for indices, rows, critic_noise, actor_noise in zip(batches, drawn, *noises.unbind(dim=1), strict=True):
                batch = PackedRows(rows, self.networks.system.observation_size)
                extra.draw_critics(generator)
                if term:
                    bellman = partial(gradients.targets, batch, critic_noise)
                    update = Update(
                        self.updates, batch, offline, row_weights, self.networks, settings, generator, bellman
                    )
                    term.adjust(update)
                gradients.of_critics(batch, update.row_weights if term else row_weights, critic_noise)
                if term:
                    term.add_to_critics(update)
                step_critics()
                targets.lerp_(critics, settings.polyak)
                self.updates += 1
                if self.updates > settings.critic_warmup and self.updates % settings.actor_every == 0:
                    prior_head = prior_heads.index_select(0, indices)
                    gradients.of_actor(batch, offline_rows, anchor, prior_head, kl_weight, actor_noise)
                    if term:
                        term.add_to_actor(update)
                    if add_to_actor:
                        add_to_actor()
                    step_actor()
                    extra.tune_temperature(settings.actor_step_size)

    def reference(self) -> ReferenceGradients:
        """For measuring the losses, with the current entropy temperature and all of the critics."""
        reference = ReferenceGradients(self.networks, self._settings)
        reference.extra.load_state_dict(self.extra.state_dict())
        return reference

    def require_finite(self) -> None:
        """The optimisers count too: an infinite moment freezes its parameter silently."""
        if not all(tensor.isfinite().all() for tensor in (*self.parameters(), *self.buffers())):
            raise FloatingPointError(
                f"The learner diverged within its first {self.updates} updates. Lower learner.reward_scale, "
                "learner.critic_step_size or learner.actor_step_size."
            )

    def get_extra_state(self) -> tuple[int, Tensor]:
        return self.updates, self._generator.get_state()

    def set_extra_state(self, state: tuple[int, Tensor]) -> None:
        self.updates, random_state = state
        self._generator.set_state(random_state)


def stream_seed(run_seed: int, stream: Stream, number: int = 0) -> int:
    """Each part of a learner has its own random stream, so that switching one part off changes no other."""
    # The leading 1000 keeps these apart from the episodes' seeds.
    sequence = np.random.SeedSequence(run_seed, spawn_key=(1000, get_args(Stream).index(stream), number))
    return int(sequence.generate_state(1)[0])


def stream_generator(run_seed: int, stream: Stream, number: int, device: torch.device) -> torch.Generator:
    return torch.Generator(device).manual_seed(stream_seed(run_seed, stream, number))
