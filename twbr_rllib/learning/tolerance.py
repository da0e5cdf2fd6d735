"""How large a mismatch is worth replaying, measured in value.

A wrong row moves its Bellman target. It helps while that bias is below the error of learning without it. That is the
critics' TD error on online rows which they have not seen, and unlike a bias it averages out as online rows accumulate.
"""

import torch
from torch import Tensor

from twbr_rllib.mismatch.ensemble import rms
from twbr_rllib.nets.networks import ActorCritic, Gaussian
from twbr_rllib.nets.rows import PackedRows, spread_of
from twbr_rllib.settings.learning import LearnerSettings

_PROBE = 0.1  # the mismatch at which the value's slope is measured
_ROWS_AN_INPUT = 256  # with fewer online rows for each of a critic's inputs, nothing averages out


@torch.no_grad()
def tolerated_mismatch(
    networks: ActorCritic,
    settings: LearnerSettings,
    unseen: PackedRows,
    online_rows: int,
    offline: PackedRows,
    shifts: Tensor,
) -> float | None:
    """The mismatch whose mean bias equals that error. None where the critics cannot tell.

    `shifts` [N, O] has the direction in which each offline row's next state would move on the target.
    """

    def next_values(states: Tensor) -> Tensor:
        actions = Gaussian.from_head(networks.actor(states)[0]).mean.tanh()
        return settings.discount * networks.critics(torch.cat([states, actions], dim=1))[..., 0].mean(dim=0)

    targets = settings.reward_scale * unseen.rewards + unseen.continues * next_values(unseen.next_observations)
    errors = targets - networks.critics(unseen.state_actions)[..., 0].mean(dim=0)
    following = offline.next_observations
    moves = _PROBE * spread_of(following - offline.observations) * shifts / rms(shifts)[:, None]
    biases = offline.continues * (next_values(following + moves) - next_values(following))
    averaging = min(_ROWS_AN_INPUT * networks.critics.sizes[0] / online_rows, 1.0) ** 0.5
    tolerated = _PROBE * averaging * errors.abs().mean() / biases.abs().nanmean()
    return float(tolerated) if tolerated.isfinite() else None
