"""Density ratios from a classifier that tells online rows from offline ones."""

import math

import torch
from torch import Tensor

from twbr_rllib.mismatch.training import Trainer, cross_entropy_slope
from twbr_rllib.nets.backprop import annealed
from twbr_rllib.nets.networks import StackedMLP
from twbr_rllib.nets.rows import spread_of
from twbr_rllib.settings.transfer import DEFAULT_TEMPERATURE, MismatchSettings


class Classifier:
    """Both classes weigh the same, so its logit is log(p_on / p_off). Shapes: [N, I] and [M, I]."""

    def __init__(
        self,
        offline: Tensor,
        online: Tensor,
        settings: MismatchSettings,
        generator: torch.Generator,
        input_noise: float = 0.0,
    ) -> None:
        self._mean, self._std = offline.mean(dim=0), spread_of(offline)
        with torch.device(offline.device):
            self._network = StackedMLP((offline.shape[1], *settings.hidden, 1), members=1, activation="silu")
        self._network.requires_grad_(False).initialise(generator)
        total = len(offline) + len(online)
        examples = torch.cat([self._labelled(offline, 0, total), self._labelled(online, 1, total)])
        trainer = Trainer(self._network, cross_entropy_slope, settings.batch_size, generator)
        trainer.run(examples, annealed(settings.step_size, settings.updates), input_noise)

    def log_ratio(self, inputs: Tensor) -> Tensor:
        return self._network((inputs - self._mean) / self._std)[0, :, 0]

    def _labelled(self, inputs: Tensor, label: int, total: int) -> Tensor:
        label_and_weight = inputs.new_tensor([label, total / len(inputs)]).expand(len(inputs), -1)
        return torch.cat([(inputs - self._mean) / self._std, label_and_weight], dim=1)


def ratio_as_mismatch(log_ratio: Tensor, *, max_ratio: float) -> Tensor:
    """The U whose soft weight, at the default temperature, is min(ratio, max_ratio) / max_ratio."""
    return (math.log(max_ratio) - log_ratio).clamp(min=0) / DEFAULT_TEMPERATURE
