"""A price on moving the actuator, as a term of the actor's loss. Without it, a correction chases sensor noise."""

import torch
from torch import Tensor

from twbr_rllib.nets.backprop import Backprop
from twbr_rllib.nets.kernels import bind, in_turn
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
        self._actor, self._generator = correction.actor, generator
        ends = (online.states.joined, online.commands), (online.next_states.joined, online.next_commands)
        self._steps = torch.cat([part for end in ends for part in end], dim=1)
        self._drawn, self._gradient = (
            self._steps.new_empty(_STEPS, self._steps.shape[1]),
            torch.empty_like(self._actor.flat),
        )
        actor, size = Backprop(self._actor, 2 * _STEPS, by_parameters=self._gradient), len(usual_move)
        states, commands = self._drawn.view(1, 2 * _STEPS, -1).tensor_split([-size], dim=-1)
        prices = usual_cost / usual_move.clamp(min=_LEAST_MOVE) / size / _STEPS
        costs = commands, prices.view(1, 1, -1), torch.full((1, 1, 1), correction.reach)
        self._find_gradient = in_turn(
            bind("copy", states, actor.inputs),
            actor.forward_pass,
            bind("wear_backward", actor.outputs, *costs, actor.output_gradient[..., :size]),
            actor.backward_pass,
        )

    def __call__(self) -> None:
        drawn = torch.randint(len(self._steps), (_STEPS,), generator=self._generator)
        torch.index_select(self._steps, 0, drawn, out=self._drawn)
        self._find_gradient()
        assert self._actor.flat.grad is not None
        self._actor.flat.grad.add_(self._gradient)
