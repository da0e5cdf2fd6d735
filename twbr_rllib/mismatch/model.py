"""An ensemble that has learned the offline dynamics. Its last hidden layer gives the features φ(s, a)."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from twbr_rllib.mismatch.regression import rms
from twbr_rllib.mismatch.sources import CODE_SIZE
from twbr_rllib.nets.mlp import StackedMLP
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.system import System
from twbr_rllib.settings.transfer import MismatchSettings

_ROWS_A_PASS = 512
_WEAKER_ACTION = 0.7


class Prediction(NamedTuple):
    outcomes: Tensor  # [N, O + 1]
    doubt: Tensor  # [N]; the members' disagreement, which is large at contacts and away from the offline data
    features: Tensor  # [N, F]


def outcomes_of(rows: PackedRows) -> Tensor:
    """The change of state, and the reward. Shapes: [..., O + 1]."""
    return torch.cat([rows.next_observations - rows.observations, rows.rewards[..., None]], dim=-1)


class DynamicsModel(nn.Module):
    """Predicts a step's standardised outcome from (s, a) and the code of the system that takes the step."""

    outcome_mean: Tensor
    outcome_std: Tensor
    codes: Tensor  # of each offline episode
    feature_mean: Tensor
    feature_scale: Tensor
    correction: Tensor  # the same regression as on the target, but on offline rows: the paper's M_off
    reward_slopes: Tensor  # how much of a missed reward follows from a missed next state
    state_error: Tensor  # the median miss on offline rows
    reward_error: Tensor  # the root mean square miss of the reward, given the next state

    def __init__(self, system: System, settings: MismatchSettings, episodes: int) -> None:
        super().__init__()
        self.observation_size = system.observation_size
        inputs, outputs = system.observation_size + system.action_size + CODE_SIZE, system.observation_size + 1
        self.network = StackedMLP((inputs, *settings.hidden, outputs), members=settings.members, activation="silu")
        self.network.requires_grad_(False)
        self.feature_groups = (settings.members * settings.hidden[-1], outputs, 1)
        features = sum(self.feature_groups)
        starts = {
            "outcome_mean": torch.zeros(outputs),
            "outcome_std": torch.ones(outputs),
            "codes": torch.zeros(episodes, CODE_SIZE),
            "feature_mean": torch.zeros(features),
            "feature_scale": torch.ones(features),
            "correction": torch.zeros(features, outputs),
            "reward_slopes": torch.zeros(system.observation_size),
            "state_error": torch.zeros(()),
            "reward_error": torch.zeros(()),
        }
        for name, start in starts.items():
            self.register_buffer(name, start)

    @classmethod
    def restored(cls, system: System, settings: MismatchSettings, state: dict[str, Tensor]) -> Self:
        model = cls(system, settings, len(state["codes"]))
        model.load_state_dict(state)
        return model

    @property
    def has_sources(self) -> bool:
        return bool(self.codes.any())

    def outcomes(self, rows: PackedRows) -> Tensor:
        return (outcomes_of(rows) - self.outcome_mean) / self.outcome_std

    def inputs(self, rows: PackedRows, codes: Tensor) -> Tensor:
        """`codes` holds one code, or one for each row."""
        return torch.cat([rows.state_actions, codes.expand(len(rows), -1)], dim=1)

    def mean(self, inputs: Tensor) -> Tensor:
        """The members' mean outcome, without the correction. Shapes: [N, I] -> [N, O + 1]."""
        return torch.cat([self._run(part)[0].mean(dim=0) for part in inputs.split(_ROWS_A_PASS)])

    def predict(self, inputs: Tensor) -> Prediction:
        parts = [self._predict(part) for part in inputs.split(_ROWS_A_PASS)]
        return Prediction(*map(torch.cat, zip(*parts, strict=True)))

    def encode(self, observations: Tensor) -> Tensor:
        """The first member's first layer, given the state alone. Shapes: [N, O] -> [N, H]."""
        weight, bias = self.network.layers()[0]
        return functional.silu(observations @ weight[0, : self.observation_size] + bias[0])

    def reward_misses(self, misses: Tensor) -> Tensor:
        """The part of a missed reward that the next state does not explain. Shapes: [N, O + 1] -> [N]."""
        return misses[:, -1] - misses[:, :-1] @ self.reward_slopes

    def _predict(self, inputs: Tensor) -> Prediction:
        by_member, hidden = self._run(inputs)
        outcomes = by_member.mean(dim=0)
        weaker = inputs.clone()
        weaker[:, self.observation_size : -CODE_SIZE] *= _WEAKER_ACTION
        # Another mass or motor mostly rescales what the action does, so that is a feature too.
        action_effect = self.mean(weaker) - outcomes
        features = torch.cat([*hidden, action_effect, torch.ones_like(inputs[:, :1])], dim=1)
        features = features.sub_(self.feature_mean).mul_(self.feature_scale)
        doubt = rms((by_member - outcomes).square().mean(dim=0).sqrt())
        return Prediction(outcomes + features @ self.correction, doubt, features)

    def _run(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Each member's outputs [E, N, O + 1] and last hidden layer [E, N, H]."""
        *hidden_layers, (last_weight, last_bias) = self.network.layers()
        hidden = inputs.expand(self.network.members, -1, -1)
        for weight, bias in hidden_layers:
            hidden = functional.silu(torch.baddbmm(bias, hidden, weight), inplace=True)
        return torch.baddbmm(last_bias, hidden, last_weight), hidden
