"""Builds the estimator and the weight rule that the settings name."""

from collections.abc import Callable
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.mismatch.density_ratio import DensityRatio
from twbr_rllib.mismatch.disagreement import Disagreement
from twbr_rllib.mismatch.ensemble import DynamicsModel, EnsembleEstimator
from twbr_rllib.mismatch.episodes import ByEpisode
from twbr_rllib.mismatch.fixed_fraction import FixedFraction
from twbr_rllib.mismatch.latent_mmd import LatentMmd
from twbr_rllib.mismatch.oracle import Oracle
from twbr_rllib.mismatch.protocol import Estimator, WeightRule
from twbr_rllib.mismatch.random_scores import RandomScores
from twbr_rllib.mismatch.reward_correction import RewardCorrection
from twbr_rllib.mismatch.transition_ratio import TransitionRatio
from twbr_rllib.mismatch.weights import Clipped, Filter, Hard, Soft
from twbr_rllib.settings.plugins import build_plugin
from twbr_rllib.settings.task import TaskSettings
from twbr_rllib.settings.transfer import Choice, MismatchSettings, ReplaySettings

_WEIGHT_RULES: dict[str, Callable[..., WeightRule]] = {"hard": Hard, "soft": Soft, "clipped": Clipped}


def build_filter(
    replay: ReplaySettings, mismatch: MismatchSettings, model: Callable[[], DynamicsModel], target: TaskSettings | None
) -> Filter | None:
    """None for a method that scores no rows. `model` is called only if the estimator needs it."""
    weight = replay.weight
    if not weight.needs_scores:
        return None
    rule = _users_own(weight, "__call__") if weight.is_users_own else _WEIGHT_RULES[weight.type](**weight.options)
    return Filter(_estimator(mismatch, replay.threshold, model, target), rule, mismatch.min_rows)


def check_users_parts(replay: ReplaySettings, mismatch: MismatchSettings) -> None:
    """Builds those that a run would, to meet their refusals before it starts."""
    if replay.weight.is_users_own:
        _users_own(replay.weight, "__call__")
    if replay.weight.needs_scores and mismatch.estimator.is_users_own:
        _users_own(mismatch.estimator, "fit", "score")


def _estimator(
    settings: MismatchSettings, threshold: float, model: Callable[[], DynamicsModel], target: TaskSettings | None
) -> Estimator:
    options = settings.estimator.options
    match settings.estimator.type:
        case "ensemble":
            return EnsembleEstimator(model())
        case "episodes":
            return ByEpisode(EnsembleEstimator(model()))
        case "disagreement":
            return Disagreement(model(), settings)
        case "density_ratio":
            return DensityRatio(settings, **options)
        case "transition_ratio":
            return TransitionRatio(settings, **options)
        case "reward_correction":
            return RewardCorrection(settings, **options)
        case "latent_mmd":
            return LatentMmd(model(), **options)
        case "random":
            return FixedFraction(RandomScores(), threshold, **options)
        case "fraction":
            return FixedFraction(EnsembleEstimator(model()), threshold, **options)
        case "oracle":
            if target is None:
                raise InputError("The oracle needs a simulator of the target. Choose another `mismatch.estimator`.")
            return Oracle(target)
    return _users_own(settings.estimator, "fit", "score")


def _users_own(choice: Choice, *methods: str) -> Any:
    part = build_plugin(choice.type, choice.options)
    if missing := [method for method in methods if not callable(getattr(part, method, None))]:
        raise InputError(f"{choice.type} has no method `{missing[0]}`. docs/mismatch.md shows what it needs.")
    return part
