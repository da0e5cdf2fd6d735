"""Fitting the shield: a network that answers, in one pass, what rollouts of the model say about a takeover.

From each of many states, the prior is imagined to take over for good. The network learns how far past each limit the
system could then go, and how much further each action of this one step would take it. It does so for the next step and
for the peak apart, since an action that is large enough to matter at once may hardly move a later peak.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from twbr_rllib.mismatch.training import Trainer, smooth_l1_slope
from twbr_rllib.nets.backprop import annealed
from twbr_rllib.nets.networks import StackedMLP
from twbr_rllib.nets.rows import spread_of
from twbr_rllib.policies.residual_parts import Shield
from twbr_rllib.residual.model import LoopModel
from twbr_rllib.residual.rows import LoopState
from twbr_rllib.residual.scaled_limits import ScaledLimits

STANDARD_DEVIATIONS = 3.0  # of the predicted peak, by which the shield keeps clear of a limit
_CONSIDERED, _WANDERERS, _STATES, _PLANTS = 6144, 768, 1536, 4
_RECOVERY_SHARE, _RECOVERY_STEPS = 0.25, (10, 100)  # of an episode
_NUDGE, _SHARPNESS = 1.0, 20.0
_CLOSE = 0.2  # of the usual distance from a limit
_COVERED_SHARE = 0.98  # of the states near a limit: the network is raised until it is at least as cautious there
_HIDDEN, _BATCH_SIZE, _UPDATES, _STEP_SIZE = (48, 48), 128, 1500, 1e-2


def recovery_steps(episode_steps: int) -> int:
    least, most = _RECOVERY_STEPS
    return min(max(round(_RECOVERY_SHARE * episode_steps), least), most, episode_steps)


def fit_shield(
    model: LoopModel,
    limits: ScaledLimits,
    visited: LoopState,
    wander: Callable[[LoopState], LoopState],
    overconfidence: Tensor,
    steps: int,
    generator: torch.Generator,
) -> StackedMLP:
    """On the visited states and on those that `wander` reaches from them, and mostly where its decision is close."""
    # States that keep further from a limit than most do need not be told apart.
    headroom = (-limits.excess(visited.observations).median(dim=0).values).clamp(min=1).repeat(2)

    def close_ones(states: LoopState, considered: int, count: int) -> LoopState:
        states = states.at(torch.randperm(len(states.commands), generator=generator)[:considered])
        path = _path(model, limits, states, limits.action(states, 0.0), steps)
        closeness = 1 / (_CLOSE / 2 + torch.cat([path[0], path.amax(dim=0)], dim=1).abs() / headroom).square()
        chances = (closeness / closeness.sum(dim=0)).mean(dim=1) + 0.5 / len(closeness)  # each limit gets as many
        return states.at(torch.multinomial(chances, count, replacement=count > len(chances) / 2, generator=generator))

    starts = close_ones(visited, _CONSIDERED // 4, _WANDERERS)
    states = close_ones(LoopState(*map(torch.cat, zip(starts, wander(starts), strict=True))), _CONSIDERED, _STATES)
    excess, count = _cautious_peaks(model, limits, states, overconfidence, steps, generator), len(limits.columns)
    excess[:, count:].clamp_(-headroom[count:], headroom[count:])
    unknown, slopes = excess - _known(limits, states), _slopes(model, limits, states, steps)
    sizes = [spread_of(unknown[:, :count]), _CLOSE * headroom[count:], slopes.square().mean(dim=0).sqrt() + 1e-9]
    scale = torch.cat(sizes)

    inputs, targets = states.joined, torch.cat([unknown, slopes], dim=1) / scale
    network = blank_shield(inputs.shape[1], len(scale))
    network.initialise(generator)
    trainer = Trainer(network, partial(smooth_l1_slope, linear_past=1.0), _BATCH_SIZE, generator)
    mean, spread = inputs.mean(dim=0), spread_of(inputs)
    trainer.run(torch.cat([(inputs - mean) / spread, targets], dim=1), annealed(_STEP_SIZE, _UPDATES))
    (first_weight, first_bias), *_, (weight, bias) = network.layers()
    first_weight /= spread[:, None]
    first_bias -= mean @ first_weight[0]
    weight *= scale
    bias *= scale
    shortfalls = unknown - network(inputs)[0, :, : len(headroom)]
    closest = excess.abs().argsort(dim=0, stable=True)[: 1 + len(excess) // 8]
    bias[..., : len(headroom)] += shortfalls.gather(0, closest).quantile(_COVERED_SHARE, dim=0).clamp(min=0)
    return network


def exported(shield: StackedMLP, limits: ScaledLimits) -> Shield:
    weights, biases = zip(*((weight[0].clone(), bias[0, 0].clone()) for weight, bias in shield.layers()), strict=True)
    direct, count = torch.zeros(shield.sizes[0], shield.sizes[-1]), len(limits.columns)
    direct[limits.columns, torch.arange(count)] = limits.signs
    biases[-1][:count] -= limits.signs * limits.values
    return Shield(tuple(each.numpy() for each in weights), tuple(each.numpy() for each in biases), direct.numpy())


def blank_shield(inputs: int, outputs: int) -> StackedMLP:
    return StackedMLP((inputs, *_HIDDEN, outputs), members=1, activation="relu").requires_grad_(False)


def takeovers(shield: StackedMLP, limits: ScaledLimits, states: LoopState, offsets: Tensor) -> Tensor:
    """As in `policies/residual_graph.py`. `offsets` [N, A] are from the prior's action. Shape [N]."""
    outputs, checks = shield(states.joined)[0], 2 * len(limits.columns)
    push = (outputs[:, checks:].unflatten(1, (checks, -1)) * offsets[:, None]).sum(dim=2)
    return (torch.minimum(_known(limits, states) + outputs[:, :checks] + push, push) > 0).any(dim=1)


def _known(limits: ScaledLimits, states: LoopState) -> Tensor:
    """The next step's excess is the present one and a small change, so the network learns only that. Shape [N, 2L]."""
    present = limits.excess(states.observations)
    return torch.cat([present, torch.zeros_like(present)], dim=1)


def _cautious_peaks(
    model: LoopModel,
    limits: ScaledLimits,
    states: LoopState,
    overconfidence: Tensor,
    steps: int,
    generator: torch.Generator,
) -> Tensor:
    """Over plants that the rows leave possible, each with its own noise. Shape [N, 2L].

    Where a disturbance jumps, it is the worst of three futures: as logged, and its largest jump at once, either way.
    """
    dynamics, disturbances, count = model.dynamics, model.dynamics.disturbances, len(states.commands)
    jumping, upward = disturbances.jumping, torch.rand(count, len(disturbances.jumping), generator=generator) < 0.5
    leaps = torch.cat([disturbances.leap(states.observations, side) for side in (upward, ~upward)])
    futures = 3 if len(jumping) else 1
    state = LoopState(*(part.repeat(_PLANTS, futures, 1) for part in states))
    plants, path = dynamics.draw(_PLANTS, generator), []
    for _ in range(steps):
        actions = limits.action(state, 0.0)
        observations = dynamics.without_jumps(state.observations, actions, plants, generator)
        if len(jumping):
            observations[..., jumping] = torch.cat([disturbances.draw(state.observations[0, :count], generator), leaps])
        state = model.advance(state, actions, observations)
        path.append(limits.excess(observations))
    peaks = torch.cat([path[0], torch.stack(path).amax(dim=0)], dim=-1)
    peaks = peaks.mean(dim=0) + STANDARD_DEVIATIONS * overconfidence[limits.columns].repeat(2) * peaks.std(dim=0)
    return peaks.unflatten(0, (futures, -1)).amax(dim=0)


def _slopes(model: LoopModel, limits: ScaledLimits, states: LoopState, steps: int) -> Tensor:
    """Of the same, by each action of the first step. Shape [N, 2L × A].

    A peak rises ever faster with the action, so each is a chord: to a far action, on the side where that is worse.
    """
    size, usual = states.commands.shape[1], limits.action(states, 0.0)
    state = LoopState(*(part.expand(1 + 2 * size, -1, -1) for part in states))
    nudges = _NUDGE * torch.cat([torch.zeros(1, size), torch.eye(size), -torch.eye(size)])[:, None]
    first = limits.action(state, usual + nudges - state.commands)
    path = _path(model, limits, state, first, steps)
    # A soft peak, since the next step's may be too early for an action to show in it.
    peaks = torch.cat([path[0], (_SHARPNESS * path).logsumexp(dim=0) / _SHARPNESS], dim=-1)
    widths = (first[1:] - usual).sum(dim=2, keepdim=True).abs()
    up, down = torch.where(widths > 1e-4, (peaks[1:] - peaks[0]) / widths, -torch.inf).split(size)
    return torch.where(up > down, up, -down).nan_to_num(0, 0, 0).permute(1, 2, 0).flatten(1)


def _path(model: LoopModel, limits: ScaledLimits, state: LoopState, first: Tensor, steps: int) -> Tensor:
    """The likeliest excess after each step, when the prior follows those first actions. Shape [T, ..., L]."""
    path = []
    for step in range(steps):
        actions = limits.action(state, 0.0) if step else first
        state = model.advance(state, actions, model.dynamics.step(state.observations, actions).clamp(-1e3, 1e3))
        path.append(limits.excess(state.observations))
    return torch.stack(path)
