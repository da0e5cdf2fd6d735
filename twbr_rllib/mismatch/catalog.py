"""Builds the estimator and the weight rule that the settings name, and checks what they answer."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from twbr_rllib.errors import InputError
from twbr_rllib.mismatch.density_ratio import DensityRatio
from twbr_rllib.mismatch.disagreement import Disagreement
from twbr_rllib.mismatch.ensemble import EnsembleEstimator
from twbr_rllib.mismatch.episodes import ByEpisode
from twbr_rllib.mismatch.fixed_fraction import FixedFraction
from twbr_rllib.mismatch.latent_mmd import LatentMmd
from twbr_rllib.mismatch.model import DynamicsModel
from twbr_rllib.mismatch.oracle import Oracle
from twbr_rllib.mismatch.protocol import EstimateError, Estimator, Evidence, Mismatch, WeightRule
from twbr_rllib.mismatch.random_scores import RandomScores
from twbr_rllib.mismatch.reward_correction import RewardCorrection
from twbr_rllib.mismatch.transition_ratio import TransitionRatio
from twbr_rllib.mismatch.weights import Clipped, Hard, Soft
from twbr_rllib.settings.plugins import import_object
from twbr_rllib.settings.task import TaskSettings
from twbr_rllib.settings.transfer import Choice, MismatchSettings, ReplaySettings

_WEIGHT_RULES: dict[str, Callable[..., WeightRule]] = {"hard": Hard, "soft": Soft, "clipped": Clipped}


@dataclass(frozen=True)
class Filter:
    """An estimator and a weight rule. Either may be the user's, so their answers are checked."""

    estimator: Estimator
    rule: WeightRule
    min_rows: int

    def estimate(self, evidence: Evidence) -> Mismatch:
        """Raises EstimateError where the rows are too few, or the arithmetic fails. Any other error is a fault."""
        if len(evidence.online) < self.min_rows:
            raise EstimateError(f"it needs {self.min_rows:,} online rows (`mismatch.min_rows`)")
        try:
            self.estimator.fit(evidence)
            scores = self.estimator.score(evidence)
        except (FloatingPointError, torch.linalg.LinAlgError) as error:
            raise EstimateError(str(error)) from error
        _require_one_a_row(scores.bound if isinstance(scores, Mismatch) else scores, evidence, "mismatch.estimator")
        mismatch = Mismatch.of(scores).to(evidence.offline.packed.device)
        if mismatch.bound.isnan().all():
            raise EstimateError("every score is NaN")
        return mismatch

    def weigh(self, evidence: Evidence, mismatch: Mismatch, threshold: float) -> Tensor:
        weights = self.rule(evidence, mismatch, threshold)
        _require_one_a_row(weights, evidence, "replay.weight")
        if not (weights.isfinite() & (weights >= 0)).all():
            raise InputError("`replay.weight` gave a weight that is negative, infinite or NaN. Give such a row 0.")
        return weights.detach().to(evidence.offline.packed)


def build_filter(
    replay: ReplaySettings, mismatch: MismatchSettings, model: Callable[[], DynamicsModel], target: TaskSettings | None
) -> Filter | None:
    """None for a method that scores no rows. `model` is called only if the estimator needs it."""
    weight = replay.weight
    if not weight.needs_scores:
        return None
    rule = _users_own(weight, "__call__") if weight.is_users_own else _WEIGHT_RULES[weight.type](**weight.options)
    return Filter(_estimator(mismatch, replay.threshold, model, target), rule, mismatch.min_rows)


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
    factory = import_object(choice.type)
    try:
        inspect.signature(factory).bind(**choice.options)
    except TypeError as error:
        raise InputError(
            f"Cannot build {choice.type} with the keyword arguments {choice.options}: {error}. Name a class, and give "
            "its arguments beside `type`."
        ) from error
    part = factory(**choice.options)
    if missing := [method for method in methods if not callable(getattr(part, method, None))]:
        raise InputError(f"{choice.type} has no method `{missing[0]}`. docs/mismatch.md shows what it needs.")
    return part


def _require_one_a_row(answer: Any, evidence: Evidence, key: str) -> None:
    if not isinstance(answer, Tensor) or answer.shape != (len(evidence.offline),):
        given = f"the shape {list(answer.shape)}" if isinstance(answer, Tensor) else f"a {type(answer).__name__}"
        raise InputError(f"`{key}` gave {given}. It must give a torch tensor of shape [{len(evidence.offline)}].")
