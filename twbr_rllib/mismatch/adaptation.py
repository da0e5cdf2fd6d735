"""The dynamics model, adapted to the target by further training, so that it can take steps there.

One more input says which system a row is from. Its weights start at zero, so the old rows teach all that the two
systems share, also those that are too wrong to replay.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from twbr_rllib.mismatch.ensemble import DynamicsModel, rms, target_code
from twbr_rllib.mismatch.sources import CODE_SIZE
from twbr_rllib.mismatch.training import Trainer, cross_entropy_slope, smooth_l1_slope
from twbr_rllib.nets.backprop import Predictor, annealed
from twbr_rllib.nets.networks import StackedMLP
from twbr_rllib.nets.rows import PackedRows

_BATCH_SIZE, _STEP_SIZE = 128, 3e-3
_ENDING_HIDDEN, _ENDING_UPDATES, _ENDING_STEP_SIZE = (64, 64), 300, 5e-3
_ENDING_SHARE = 0.2  # of a batch; in the data they are rare


class Accuracy(NamedTuple):
    """Median misses on rows that the model has not trained on, in standard deviations of the offline outcome."""

    state: float
    reward: float
    doubt: float  # the members' disagreement on those rows


class AdaptedModel(nn.Module):
    code: Tensor

    def __init__(self, pretrained: DynamicsModel) -> None:
        super().__init__()
        self._pretrained = [pretrained]  # in a list, so that it is not saved
        source = pretrained.network
        self.network = StackedMLP((source.sizes[0] + 1, *source.sizes[1:]), members=source.members, activation="silu")
        self.endings = StackedMLP((pretrained.observation_size, *_ENDING_HIDDEN, 1), members=1, activation="relu")
        self.register_buffer("code", torch.zeros(CODE_SIZE))
        self.requires_grad_(False).to(source.flat.device)
        self._predictor = Predictor(self.network)

    def reset(self, generator: torch.Generator) -> None:
        """To the old dynamics."""
        self.network.flat.zero_()
        for (weight, bias), (old_weight, old_bias) in zip(
            self.network.layers(), self._pretrained[0].network.layers(), strict=True
        ):
            weight[:, : old_weight.shape[1]], bias[:] = old_weight, old_bias
        self.endings.initialise(generator)

    def adapt(
        self, old: PackedRows, episodes: Tensor, new: PackedRows, updates: int, generator: torch.Generator
    ) -> None:
        """Half of each batch is new. `episodes` holds the number of each old row's episode."""
        [model] = self._pretrained
        self.code.copy_(target_code(model, new, self.code.new_ones(len(new))))
        flagged = nn.functional.pad(model.inputs(old, model.codes[episodes]), (0, 1))
        old_examples = torch.cat([flagged, model.outcomes(old)], dim=1)
        new_examples = torch.cat([self._inputs(new.state_actions), model.outcomes(new)], dim=1)
        trainer = Trainer(self.network, smooth_l1_slope, _BATCH_SIZE, generator)
        trainer.run(_mixed(old_examples, new_examples, 0.5), annealed(_STEP_SIZE, updates))
        self._fit_endings(PackedRows(torch.cat([old.packed, new.packed]), old.observation_size), generator)

    def step(self, observations: Tensor, actions: Tensor) -> tuple[PackedRows, Tensor]:
        """The members' mean step, and their disagreement [N]."""
        [model] = self._pretrained
        outcomes, doubt = self._predict(torch.cat([observations, actions], dim=1))
        outcomes = outcomes * model.outcome_std + model.outcome_mean
        following = observations + outcomes[:, :-1]
        continues = self.endings(following)[0, :, 0] <= 0
        packed = torch.column_stack([observations, actions, following, outcomes[:, -1], continues])
        return PackedRows(packed, observations.shape[1]), doubt

    def accuracy(self, unseen: PackedRows) -> Accuracy:
        outcomes, doubt = self._predict(unseen.state_actions)
        misses = self._pretrained[0].outcomes(unseen) - outcomes
        return Accuracy(*(float(each.median()) for each in (rms(misses[:, :-1]), misses[:, -1].abs(), doubt)))

    def _inputs(self, state_actions: Tensor) -> Tensor:
        system = torch.cat([self.code, self.code.new_ones(1)])
        return torch.cat([state_actions, system.expand(len(state_actions), -1)], dim=1)

    def _predict(self, state_actions: Tensor) -> tuple[Tensor, Tensor]:
        by_member = self._predictor(self._inputs(state_actions))
        outcomes = by_member.mean(dim=0)
        return outcomes, (by_member - outcomes).square().mean(dim=(0, 2)).sqrt()

    def _fit_endings(self, rows: PackedRows, generator: torch.Generator) -> None:
        """Whether a state ends the task is taken to be the same on both systems."""
        examples, has_ended = torch.column_stack([rows.next_observations, 1 - rows.continues]), rows.continues == 0
        if has_ended.all() or not has_ended.any():
            weight, bias = self.endings.layers()[-1]
            weight[:], bias[:] = 0, 1 if has_ended.any() else -1
            return
        trainer = Trainer(self.endings, cross_entropy_slope, _BATCH_SIZE, generator)
        examples = _mixed(examples[~has_ended], examples[has_ended], _ENDING_SHARE)
        trainer.run(examples, annealed(_ENDING_STEP_SIZE, _ENDING_UPDATES))


def _mixed(common: Tensor, rare: Tensor, share: float) -> Tensor:
    """Both, with `rare` repeated until it makes up about that share."""
    return torch.cat([common, rare.repeat(max(1, round(share / (1 - share) * len(common) / len(rare))), 1)])
