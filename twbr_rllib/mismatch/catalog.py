"""Builds the estimator and the weight rule that the settings name, and checks what they answer."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from twbr_rllib.errors import InputError
from twbr_rllib.mismatch.ensemble import EnsembleEstimator
from twbr_rllib.mismatch.model import DynamicsModel
from twbr_rllib.mismatch.protocol import EstimateError, Estimator, Evidence, Mismatch, WeightRule
from twbr_rllib.mismatch.weights import Clipped, Hard, Soft
from twbr_rllib.settings.plugins import import_object, load_code
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.transfer import Choice

_WEIGHT_RULES: dict[str, Callable[..., WeightRule]] = {"hard": Hard, "soft": Soft, "clipped": Clipped}


@dataclass(frozen=True)
class Filter:
    """An estimator and a weight rule. Either may be the user's, so their answers are checked."""

    estimator: Estimator
    rule: WeightRule

    def estimate(self, evidence: Evidence) -> Mismatch:
        self.estimator.fit(evidence)
        scores = self.estimator.score(evidence)
        _require_one_a_row(scores.bound if isinstance(scores, Mismatch) else scores, evidence, "mismatch.estimator")
        mismatch = Mismatch.of(scores)
        if mismatch.bound.isnan().all():
            raise EstimateError("every score is NaN")
        return mismatch

    def weigh(self, evidence: Evidence, mismatch: Mismatch, threshold: float) -> Tensor:
        weights = self.rule(evidence, mismatch, threshold)
        _require_one_a_row(weights, evidence, "replay.weight")
        if not (weights.isfinite() & (weights >= 0)).all():
            raise InputError("`replay.weight` gave a weight that is negative, infinite or NaN. Give such a row 0.")
        return weights.detach().to(evidence.offline.packed)


def build_filter(settings: RunSettings, model: Callable[[], DynamicsModel]) -> Filter | None:
    """None for a method that scores no rows. `model` is called only if the estimator needs it."""
    weight, estimator = settings.replay.weight, settings.mismatch.estimator
    if not weight.needs_scores:
        return None
    load_code(settings.code)
    rule = _users_own(weight, "__call__") if weight.is_users_own else _WEIGHT_RULES[weight.type](**weight.options)
    if estimator.is_users_own:
        return Filter(_users_own(estimator, "fit", "score"), rule)
    return Filter(_built_in_estimator(settings, model), rule)


def _built_in_estimator(settings: RunSettings, model: Callable[[], DynamicsModel]) -> Estimator:
    return EnsembleEstimator(model())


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
