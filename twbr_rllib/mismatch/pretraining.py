"""Training the dynamics model on the offline data alone."""

import torch
from torch import Tensor

from twbr_rllib.mismatch.ensemble import DynamicsModel, fit_dynamics, fit_reward, outcomes_of, regress, rms
from twbr_rllib.mismatch.sources import CODE_SIZE, episode_codes
from twbr_rllib.mismatch.training import Trainer, smooth_l1_slope
from twbr_rllib.nets.rows import PackedRows, spread_of
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.settings.transfer import MismatchSettings

_LABEL = "Modelling the old dynamics"
_POOLED_SHARE = 0.125  # of the updates, done before episodes are told apart
_CALIBRATION_ROWS = 20_000
_GROUP_SIZES = (0.7, 0.7, 0.2)  # the root mean square length of the hidden features, the action's effect, the constant
_SMALLEST_GROUP = 0.01
_SMALLEST_MISS = 0.01


def pretrain(
    model: DynamicsModel,
    rows: PackedRows,
    episodes: Tensor,
    settings: MismatchSettings,
    generator: torch.Generator,
    show: ShowProgress,
) -> None:
    """`episodes` [N] holds the number of each row's episode."""
    model.network.initialise(generator)
    first_weight, _ = model.network.layers()[0]
    first_weight[:, -CODE_SIZE:] = 0
    model.outcome_mean.copy_(outcomes_of(rows).mean(dim=0))
    model.outcome_std.copy_(spread_of(outcomes_of(rows)))
    trainer = Trainer(model.network, smooth_l1_slope, settings.batch_size, generator)
    outcomes, total = model.outcomes(rows), settings.pretrain_updates

    def train(start: int, end: int) -> None:
        examples = torch.cat([model.inputs(rows, model.codes[episodes]), outcomes], dim=1)
        for done in trainer.run_while_it_helps(examples, settings.pretrain_step_size, end - start):
            show(_LABEL, start + done, total)

    pooled = round(_POOLED_SHARE * total)
    train(0, pooled)
    misses = outcomes - model.mean(model.inputs(rows, torch.zeros(CODE_SIZE)))
    model.codes.copy_(episode_codes(rows.state_actions, misses, episodes, len(model.codes)))
    if model.has_sources or trainer.updates == pooled:  # or else it has stopped improving already
        train(pooled, total)
    show(_LABEL, total, total)
    sample = torch.randperm(len(rows), generator=generator)[:_CALIBRATION_ROWS]
    inputs = model.inputs(rows[sample], model.codes[episodes[sample]])
    _scale_features(model, inputs)
    _correct(model, inputs, outcomes[sample])


def _scale_features(model: DynamicsModel, inputs: Tensor) -> None:
    """Gives the features a length of about 1, so that a prior on their coefficients is a prior on the gap."""
    features, hidden = model.predict(inputs).features, model.feature_groups[0]
    model.feature_mean[:hidden] = features[:, :hidden].mean(dim=0)
    groups = (features - model.feature_mean).split(model.feature_groups, dim=1)
    for scale, group, size in zip(model.feature_scale.split(model.feature_groups), groups, _GROUP_SIZES, strict=True):
        scale.fill_(size / max(float(group.square().sum(dim=1).mean().sqrt()), _SMALLEST_GROUP))


def _correct(model: DynamicsModel, inputs: Tensor, outcomes: Tensor) -> None:
    """Runs the online regressions on offline rows. Skewed noise, which they and the network see differently, then
    leaves no gap."""
    predicted, counts = model.predict(inputs), torch.ones(len(inputs))
    misses = outcomes - predicted.outcomes
    model.state_error.copy_(rms(misses[:, :-1]).median())
    model.reward_slopes.copy_(_reward_slopes(misses))
    model.reward_error.copy_(rms(model.reward_misses(misses)))
    dynamics = fit_dynamics(model, predicted, misses[:, :-1], counts).coefficients
    reward = fit_reward(model, predicted, model.reward_misses(misses), counts).coefficients
    model.correction.copy_(torch.cat([dynamics, reward + dynamics @ model.reward_slopes[:, None]], dim=1))


def _reward_slopes(misses: Tensor) -> Tensor:
    """Zero unless they explain most of the missed reward: weak slopes are chance, and would pass a shift on."""
    states, rewards = misses[:, :-1], misses[:, -1:]
    fit = regress(states, rewards, torch.full((len(misses),), 1 / len(misses)), prior_std=1 / _SMALLEST_MISS)
    return fit.coefficients[:, 0] * ((rewards - fit.mean(states)).square().sum() < rewards.square().sum() / 2)
