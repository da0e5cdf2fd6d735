"""A model of the plant with its prior in the loop, and how far its predictions can be trusted."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from twbr_rllib.mismatch.training import Trainer, smooth_l1_slope
from twbr_rllib.nets.backprop import Predictor, annealed
from twbr_rllib.nets.networks import StackedMLP
from twbr_rllib.nets.rows import spread_of
from twbr_rllib.residual.dynamics import Dynamics, Features
from twbr_rllib.residual.rows import LoopRows, LoopState

_HIDDEN, _BATCH_SIZE, _UPDATES, _STEP_SIZE = (48, 48), 128, 1200, 1e-2
_ENDS = torch.tensor([0.01, 0.99])  # a rare penalty must not set a target's scale
_HELD_OUT_SHARE = 0.25
_CHECKED_STEPS = 8
_TRUSTED_ERROR, _USELESS_ERROR = 0.15, 0.4  # as in `Accuracy.error`


@dataclass(frozen=True)
class Regression:
    """A small network, which is told whether a row is from the target, and is asked only about the target."""

    predictor: Predictor
    mean: Tensor
    scale: Tensor

    @classmethod
    def fit(cls, inputs: Tensor, targets: Tensor, is_new: Tensor, generator: torch.Generator) -> Self:
        """The old rows together count as much as the new ones."""
        network = StackedMLP((inputs.shape[1] + 1, *_HIDDEN, targets.shape[1]), members=1, activation="relu")
        network.requires_grad_(False).initialise(generator)
        mean, scale = targets.median(dim=0).values, spread_of(targets.clamp(*targets.quantile(_ENDS, dim=0)))
        examples = torch.column_stack([inputs, 0.3 * ~is_new, (targets - mean) / scale])
        old, new = examples[~is_new], examples[is_new]
        trainer = Trainer(network, smooth_l1_slope, _BATCH_SIZE, generator)
        trainer.run(torch.cat([old, new.repeat(max(1, len(old) // len(new)), 1)]), annealed(_STEP_SIZE, _UPDATES))
        return cls(Predictor(network, rows_a_pass=512), mean, scale)

    def __call__(self, *inputs: Tensor) -> Tensor:
        joined = torch.cat([*inputs, torch.zeros_like(inputs[0][..., :1])], dim=-1)
        return self.mean + self.scale * self.predictor(joined.flatten(end_dim=-2))[0].unflatten(0, joined.shape[:-1])


@dataclass(frozen=True)
class Accuracy:
    """Of a fit without the newest rows, along the actions and the disturbances that those rows had."""

    error: float  # the root mean square miss after a few steps, in standard deviations of the states
    overconfidence: Tensor  # [O]; the misses, over what the fit's own uncertainty expected; at least 1

    @classmethod
    def measure(cls, features: Features, old: LoopRows | None, new: LoopRows, generator: torch.Generator) -> Self:
        known, size = len(new) - int(_HELD_OUT_SHARE * len(new)), new.plant.observation_size
        dynamics, unseen = Dynamics.fit(features, old.plant if old else None, new.plant[:known]), new.plant[known:]
        goes_on = (unseen.next_observations[:-1] == unseen.observations[1:]).all(dim=1)
        starts, steps = torch.arange(len(unseen)), 1
        while steps < _CHECKED_STEPS and len(longer := _going_on(starts, goes_on, steps)):
            starts, steps = longer, steps + 1
        if not len(starts):
            return cls(float("inf"), torch.ones(size))
        plants, is_given = dynamics.draw(8, generator), dynamics.disturbances.is_random
        is_given = is_given & (2 * is_given.sum() < size)  # or too little would be left to judge the model by
        observations = unseen.observations[starts].expand(len(plants), -1, -1)
        for step in range(steps):
            actions = unseen.actions[starts + step].expand(len(plants), -1, -1)
            observations = dynamics.step(observations, actions, plants).clamp(-1e3, 1e3)
            observations = torch.where(is_given, unseen.next_observations[starts + step], observations)
        misses = (observations.mean(dim=0) - unseen.next_observations[starts + steps - 1]).square().mean(dim=0)
        expected = observations.var(dim=0).mean(dim=0) + steps * dynamics.noise.square()
        spread = new.plant.observations.var(dim=0).clamp(min=1)
        return cls(float((misses / spread)[~is_given].mean().sqrt()), (misses / expected).sqrt().clamp(min=1))

    @property
    def trust(self) -> float:
        """The weight of imagined rows, from 0 to 1."""
        return min(max((_USELESS_ERROR - self.error) / (_USELESS_ERROR - _TRUSTED_ERROR), 0.0), 1.0)


def _going_on(starts: Tensor, goes_on: Tensor, steps: int) -> Tensor:
    """Those whose episode has a further step after that many."""
    starts = starts[starts + steps <= len(goes_on)]
    return starts[goes_on[starts + steps - 1]]


@dataclass(frozen=True)
class LoopModel:
    """The plant never sees the command, and the prior never sees the action, so neither can be taken for the other."""

    dynamics: Dynamics
    change_scale: Tensor  # [O]; of one step's change of state
    outcome: Regression  # a step's reward, and whether the task ends
    command_change: Regression

    @classmethod
    def fit(cls, features: Features, old: LoopRows | None, new: LoopRows, generator: torch.Generator) -> Self:
        rows = LoopRows.concatenate([old, new]) if old else new
        plant, is_new = rows.plant, torch.arange(len(rows)) >= len(rows) - len(new)
        scale = spread_of(plant.next_observations - plant.observations)
        changes = (plant.next_observations - plant.observations) / scale
        outcomes = torch.column_stack([plant.rewards, 1 - plant.continues])
        return cls(
            Dynamics.fit(features, old.plant if old else None, new.plant),
            scale,
            Regression.fit(
                torch.cat([plant.state_actions, plant.next_observations], dim=1), outcomes, is_new, generator
            ),
            Regression.fit(
                torch.cat([plant.observations, rows.commands, changes], dim=1),
                rows.next_commands - rows.commands,
                is_new,
                generator,
            ),
        )

    def advance(self, state: LoopState, actions: Tensor, observations: Tensor) -> LoopState:
        """Once `actions` have led to `observations`."""
        changes = (observations - state.observations) / self.change_scale
        commands = (state.commands + self.command_change(state.observations, state.commands, changes)).clamp(-1, 1)
        return LoopState(observations, commands, actions[..., : state.last_actions.shape[-1]])
