"""Minibatch training of the estimators' networks."""

import copy
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from twbr_rllib.nets.backprop import Adam, Backprop, annealed, flushing_denormals
from twbr_rllib.nets.kernels import Step, bind, in_turn
from twbr_rllib.nets.networks import StackedMLP

# Given the outputs, their targets and a buffer, the step that writes a loss's gradient by the outputs into it.
Slope = Callable[[Tensor, Tensor, Tensor], Step]

_WEIGHT_DECAY = 0.02
_UPDATES_A_ROUND, _AVERAGED_STATES = 200, 10
_ENDING_SHARE = 0.25  # of the updates so far, in which the step size falls to zero
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 2048
_WORTHWHILE_SHARE, _WORTHWHILE_GAIN = 0.08, 0.003  # of the error, and in the targets' standard deviations


def smooth_l1_slope(outputs: Tensor, targets: Tensor, out: Tensor, *, linear_past: float = 0.05) -> Step:
    """Nearly the absolute error, so that contacts do not dominate the loss."""
    return bind("clipped_error", outputs, targets, out.new_full((1, 1, 1), linear_past), out)


def cross_entropy_slope(logits: Tensor, targets: Tensor, out: Tensor) -> Step:
    """A row of `targets` holds its label, and may then hold its weight."""
    labels, weights = targets[..., :1], targets[..., 1:]
    return lambda: out.copy_((logits.sigmoid() - labels) * weights.prod(dim=-1, keepdim=True))


class Trainer:
    """Each member draws its own batches."""

    def __init__(self, network: StackedMLP, slope: Slope, batch_size: int, generator: torch.Generator) -> None:
        self._network, self._slope, self._batch_size, self._generator = network, slope, batch_size, generator
        self._optimiser, self.updates = Adam(network.flat), 0
        self._backprop = Backprop(network, batch_size, shared_inputs=False)

    @flushing_denormals()
    def run(self, examples: Tensor, step_sizes: list[float], input_noise: float = 0.0) -> None:
        """One update for each step size. A row of `examples` holds the inputs, and then the targets."""
        network, generator, backprop = self._network, self._generator, self._backprop
        size, batch = (
            examples.new_zeros(1, 1, 1),
            examples.new_empty(network.members * self._batch_size, examples.shape[1]),
        )
        seen, targets = batch.view(network.members, self._batch_size, -1).tensor_split([network.sizes[0]], dim=-1)
        update = in_turn(
            bind("copy", seen, backprop.inputs),
            backprop.forward_pass,
            self._slope(backprop.outputs, targets, backprop.output_gradient),
            backprop.backward_pass,
            self._optimiser.bind(size),
            bind("decay", size, torch.full_like(size, _WEIGHT_DECAY), network.flat.detach().view(1, 1, -1)),
        )
        rows = torch.empty(len(batch), dtype=torch.int64, device=generator.device)
        for step_size in step_sizes:
            torch.index_select(examples, 0, rows.random_(len(examples), generator=generator), out=batch)
            if input_noise:
                seen.copy_(torch.normal(seen, input_noise, generator=generator))
            size.fill_(step_size)
            update()
        self.updates += len(step_sizes)

    def run_while_it_helps(self, examples: Tensor, step_size: float, most: int) -> Iterator[int]:
        """Anneals over `most` updates, or sooner once doubling them hardly lowers the error on held-out examples.

        The targets must be standardised. It yields the number of updates done.
        """
        order = torch.randperm(len(examples), generator=self._generator, device=self._generator.device)
        held = min(int(_HELD_OUT_SHARE * len(examples)), _MOST_HELD_OUT)
        held_out, kept = (examples[rows] for rows in order.tensor_split([held]))
        step_sizes, earlier = annealed(step_size, most), self.updates
        error, judged_at = _error(self._network, held_out), earlier
        while this_round := step_sizes[self.updates - earlier :][:_UPDATES_A_ROUND]:
            done = self.updates - earlier + len(this_round)
            may_end = held and (1 + _ENDING_SHARE) * done < len(step_sizes)
            if may_end and earlier + done >= 2 * judged_at:
                before, error = error, _error(self._averaged(kept, this_round), held_out)
                judged_at = self.updates
                if before - error < max(_WORTHWHILE_SHARE * error, _WORTHWHILE_GAIN):
                    step_sizes[done:] = annealed(step_sizes[done], round(_ENDING_SHARE * done))
            else:
                self.run(kept if may_end else examples, this_round)
            yield done

    def _averaged(self, examples: Tensor, step_sizes: list[float]) -> StackedMLP:
        """Trains, and gives the weights' average on the way. At a large step size, the last ones are too noisy."""
        average, size = copy.deepcopy(self._network), len(step_sizes) // _AVERAGED_STATES
        mean = average.flat.detach().zero_()
        for start in range(0, len(step_sizes), size):
            self.run(examples, step_sizes[start : start + size])
            mean.add_(self._network.flat.detach(), alpha=1 / _AVERAGED_STATES)
        return average


def _error(network: StackedMLP, examples: Tensor) -> float:
    inputs, targets = examples.tensor_split([network.sizes[0]], dim=1)
    return float((network(inputs).mean(dim=0) - targets).abs().mean())
