"""Two rivals from the ODRL benchmark, written as loss terms. docs/baselines.md compares each with its original."""

import copy
import math
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from twbr_rllib.learning.terms import Update
from twbr_rllib.nets.backprop import Predictor
from twbr_rllib.nets.networks import Activation, StackedMLP
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.messages import System

_SMALLEST_RATIO, _LARGEST_RATIO = 1e-4, 10.0


class RepresentationPenalty(nn.Module):
    """PAR (Lyu et al., 2024). Encoders learn to predict the next state's code on the target, and an offline row's
    reward is lowered by how far they miss on it."""

    def __init__(self, weight: float = 0.1, width: int = 64, train_every: int = 200) -> None:
        super().__init__()
        self._weight, self._width, self._train_every = weight, width, train_every

    def setup(self, system: System) -> None:
        layers = (self._width,) * 3
        inputs = (system.observation_size, self._width + system.action_size)
        self.encoders = nn.ModuleList(_perceptron((size, *layers), "silu") for size in inputs)
        self.averages = copy.deepcopy(self.encoders).requires_grad_(False)

    def adjust(self, update: Update) -> None:
        for average, encoder in zip(self.averages.parameters(), self.encoders.parameters(), strict=True):
            average.lerp_(encoder, update.settings.polyak)
        if len(rows := update.batch[update.offline]):
            rows.rewards.sub_(_misses(rows, *self._predictors), alpha=self._weight)

    def critic_loss(self, update: Update) -> Tensor:
        if update.number % self._train_every:
            return torch.zeros(())
        return _misses(update.batch[update.online], *self.encoders).mean()

    @cached_property
    def _predictors(self) -> list[Predictor]:
        return [Predictor(average, rows_a_pass=64) for average in self.averages]  # type: ignore[arg-type]


def _misses(rows: PackedRows, of_state: nn.Module | Predictor, of_step: nn.Module | Predictor) -> Tensor:
    codes = of_state(torch.cat([rows.observations, rows.next_observations]))[0]
    before, after = (codes / codes.abs().mean(dim=1, keepdim=True).clamp(min=1e-8)).chunk(2)
    return (of_step(torch.cat([before, rows.actions], dim=1))[0] - after.detach()).square().mean(dim=1)


class DynamicsAwareCql(nn.Module):
    """H2O (Niu et al., 2022), as ODRL runs it on offline data. An offline row has CQL's penalty, and that and its TD
    error are weighted by P_on(s' | s, a) / P_off(s' | s, a), from two classifiers with noisy inputs."""

    def __init__(
        self, weight: float = 10.0, actions: int = 10, width: int = 64, train_every: int = 10, input_noise: float = 1.0
    ) -> None:
        super().__init__()
        self._weight, self._actions, self._width = weight, actions, width
        self._train_every, self._input_noise = train_every, input_noise

    def setup(self, system: System) -> None:
        start = system.observation_size + system.action_size
        self.of_starts, self.of_steps = (
            _perceptron((size, self._width, self._width, 1), "relu")
            for size in (start, start + system.observation_size)
        )

    def adjust(self, update: Update) -> None:
        by_step, by_start = self._logits(update.batch[update.offline], update, noise=0.0)
        update.row_weights[update.offline] *= (by_step - by_start).exp().clamp(_SMALLEST_RATIO, _LARGEST_RATIO)

    def critic_loss(self, update: Update) -> Tensor:
        if not len(rows := update.batch[update.offline]):
            return torch.zeros(())
        # The original's constants are in unscaled rewards, and a squared TD error has the scale twice.
        scale = update.settings.reward_scale
        gaps = self._soft_maximum(rows, update) - update.q_values(rows.observations, rows.actions) / scale
        loss = self._weight * scale**2 * (update.row_weights[update.offline] * gaps).sum()
        if update.number % self._train_every == 0:
            logits, is_online = self._logits(update.batch, update, self._input_noise), (~update.is_offline).float()
            loss = loss + sum(functional.binary_cross_entropy_with_logits(each, is_online) for each in logits)
        return loss

    def _soft_maximum(self, rows: PackedRows, update: Update) -> Tensor:
        """ln ∫ exp Q(s, a) da [E, N], sampled from uniform actions and from the actor's at s and at s'."""
        generator, shape = update.generator, (self._actions, *rows.actions.shape)
        uniform = 2 * torch.rand(shape, generator=generator, device=generator.device) - 1
        actions, log_densities = [uniform], [uniform.new_full(shape[:2], -shape[2] * math.log(2))]
        with torch.no_grad():
            for states in (rows.observations, rows.next_observations):
                policy, noise = update.policy(states), torch.randn(shape, generator=generator, device=generator.device)
                actions.append(policy.sample(noise).tanh())
                log_densities.append(policy.squashed_log_density(noise))
        values = update.q_values(rows.observations.repeat(3 * self._actions, 1), torch.cat(actions).flatten(0, 1))
        values = values.unflatten(1, (3 * self._actions, -1)) / update.settings.reward_scale
        return (values - torch.cat(log_densities)).logsumexp(dim=1)

    def _logits(self, rows: PackedRows, update: Update, noise: float) -> tuple[Tensor, Tensor]:
        """Of being online, given the whole step, and given its start."""
        steps, generator = torch.cat([rows.state_actions, rows.next_observations], dim=1), update.generator
        if noise:
            steps = steps + noise * torch.randn(steps.shape, generator=generator, device=generator.device)
        return self.of_steps(steps)[0, :, 0], self.of_starts(steps[:, : self.of_starts.sizes[0]])[0, :, 0]


def _perceptron(sizes: tuple[int, ...], activation: Activation) -> StackedMLP:
    network = StackedMLP(sizes, members=1, activation=activation)
    network.initialise(torch.default_generator)
    return network
