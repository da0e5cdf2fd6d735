"""Tells apart the systems in a mixed dataset, by giving each episode a code.

One model of all the data misses each source in a way of its own. An episode's signature is the linear part of its
misses, and its code is that signature along the few directions in which episodes differ. A direction is found on half
of each episode's rows and must hold on the other half, so data from one system gets codes of exactly zero.
"""

import torch
from torch import Tensor

CODE_SIZE = 3
# In standard deviations of the outcome. Sources differ by much more: the model has guessed most of that from the state.
_SMALLEST_EFFECT = 0.01
_STANDARD_ERRORS = 3.0
_RIDGE = 0.1
_SHORTEST_EPISODE = 32  # a shorter one's signature would be that of its own luck
_RUN_ROWS = 8  # neighbouring rows share their misses, so the halves take turns in runs
_MOST_INPUTS = 32
_CLIP = 3.0  # in multiples of the typical miss, so that a rare outcome does not mark its episode
_ROWS_A_PASS = 4096


def episode_codes(inputs: Tensor, misses: Tensor, episodes: Tensor, count: int) -> Tensor:
    """Shapes: [N, I], [N, D] and each row's episode [N], in order -> [count, CODE_SIZE]."""
    codes = torch.zeros(count, CODE_SIZE)
    lengths = torch.bincount(episodes, minlength=count)
    is_long = lengths >= _SHORTEST_EPISODE
    if is_long.sum() < 2:
        return codes
    rows, lengths = is_long[episodes], lengths[is_long].float()
    halves = _half_signatures(_whitened(inputs[rows]), _clipped(misses[rows]), episodes[rows])
    shares = lengths / lengths.sum()
    halves -= (shares[:, None] * halves).sum(dim=1, keepdim=True)
    directions = torch.linalg.svd(halves[0] * shares[:, None].sqrt(), full_matrices=False).Vh[:CODE_SIZE]
    found, checked = halves @ directions.T
    # The smaller of two estimates: choosing the directions on `found` inflates its share of their product.
    effect = torch.minimum(shares @ (found * checked), shares @ checked.square())
    standard_error = (shares.square() @ (found * (found - checked)).square() / 2).sqrt()
    is_real = (effect > _SMALLEST_EFFECT**2) & (effect > _STANDARD_ERRORS * standard_error)
    noise = shares @ ((found - checked).square() * lengths[:, None]) / 4
    reliability = effect / (effect + noise / lengths[:, None])
    estimate = reliability * (found + checked) / 2 / effect.sqrt()
    codes[is_long, : len(directions)] = torch.where(is_real, estimate, 0.0)
    return codes


def _whitened(inputs: Tensor) -> Tensor:
    """A constant, and the inputs' principal components at unit variance."""
    centred = inputs - inputs.mean(dim=0)
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
    components = centred @ (axes / (variances + 1e-3).sqrt())[:, -_MOST_INPUTS:]
    return torch.cat([torch.ones(len(inputs), 1), components.clamp(-_CLIP, _CLIP)], dim=1)


def _clipped(misses: Tensor) -> Tensor:
    limit = _CLIP * misses.abs().mean(dim=0)
    return misses.clamp(-limit, limit) / misses.shape[1] ** 0.5


def _half_signatures(inputs: Tensor, misses: Tensor, episodes: Tensor) -> Tensor:
    """The misses regressed on the inputs, in each half of each episode.

    Shapes: [N, I], [N, D], [N] -> [2, episodes, I·D].
    """
    present, numbers = episodes.unique_consecutive(return_inverse=True)
    groups = torch.arange(len(episodes)) // _RUN_ROWS % 2 * len(present) + numbers
    width, both = inputs.shape[1], torch.cat([inputs, misses], dim=1)
    moments = torch.zeros(2 * len(present), width, both.shape[1])
    for group, rows in zip(groups.split(_ROWS_A_PASS), both.split(_ROWS_A_PASS), strict=True):
        moments.index_add_(0, group, rows[:, :width, None] * rows[:, None])
    moments /= torch.bincount(groups)[:, None, None]
    slopes = torch.linalg.solve(moments[..., :width] + _RIDGE * torch.eye(width), moments[..., width:])
    return slopes.reshape(2, len(present), -1)
