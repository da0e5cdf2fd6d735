"""A price on moving the actuator, as a term of the actor's loss. Without it, a correction chases sensor noise."""

import copy

import torch
from torch import Tensor

from twbr_rllib.nets.backprop import Backprop
from twbr_rllib.residual.correction import Correction
from twbr_rllib.residual.rows import LoopRows

_STEPS = 64
_LEAST_MOVE = 0.02  # in half action ranges; a controller that stands still must not make every move dear


class Wear:
    """Adds the gradient of price × |next action - action|, for the noiseless policy along real steps."""

    def __init__(
        self,
        correction: Correction,
        online: LoopRows,
        usual_cost: float,
        usual_move: Tensor,
        generator: torch.Generator,
    ) -> None:
        """Moving every action by its `usual_move` [A], in half action ranges, costs `usual_cost`."""
        self._actor, self._reach, self._generator = correction.actor, correction.reach, generator
        self._twin = copy.deepcopy(correction.actor)  # with a gradient of its own
        self._backprop = Backprop(self._twin, 2 * _STEPS)
        self._states = torch.stack([online.states.joined, online.next_states.joined])
        self._commands = torch.stack([online.commands, online.next_commands])
        self._prices = usual_cost / usual_move.clamp(min=_LEAST_MOVE) / len(usual_move) / _STEPS
        self._signs = torch.tensor([-1.0, 1.0])[:, None, None]

    def __call__(self) -> None:
        size, steps = len(self._prices), torch.randint(self._states.shape[1], (_STEPS,), generator=self._generator)
        self._twin.flat.detach().copy_(self._actor.flat.detach())
        squashed = (
            self._backprop.forward(self._states[:, steps].flatten(end_dim=1)).view(2, _STEPS, -1)[..., :size].tanh()
        )
        wanted = self._commands[:, steps] + self._reach * squashed
        before, after = actions = wanted.clamp(-1, 1)
        by_action = self._signs * self._prices * (after - before).sign() * (actions == wanted)
        self._backprop.output_gradient.view(2, _STEPS, -1)[..., :size] = (
            by_action * self._reach * (1 - squashed.square())
        )
        self._backprop.to_parameters()
        assert self._actor.flat.grad is not None
        assert self._twin.flat.grad is not None
        self._actor.flat.grad += self._twin.flat.grad
