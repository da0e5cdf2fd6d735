"""From the two dynamics models to a bound on each row's mismatch, and to its weight (equations 1 to 4)."""

import math
from dataclasses import dataclass

import numpy as np

from twbr_rllib.errors import InputError
from twbr_rllib.linear.ridge import Array, RidgeModel
from twbr_rllib.linear.rows import FeatureRows
from twbr_rllib.settings.linear import LinearSettings
from twbr_rllib.settings.transfer import DEFAULT_TEMPERATURE, WeightSettings


@dataclass(frozen=True, eq=False)
class Certificate:
    gap: Array  # between the two models' predictions
    slack: Array  # for what either model may have got wrong

    @property
    def bound(self) -> Array:
        return self.gap + self.slack


def confidence_radius(model: RidgeModel, *, outputs: int, parameter_norm: float, delta: float) -> Array:
    """The radius of equation 1, for targets of norm at most 1, whose noise is therefore 1-sub-Gaussian.

    It is the self-normalised bound in each of 5^outputs directions, which come within 1/2 of every unit vector.
    """
    exponent = 2 * outputs * math.log(5) + 2 * math.log(1 / delta) + model.information
    return 2 * np.sqrt(exponent) + math.sqrt(model.ridge) * parameter_norm


def model_targets(rows: FeatureRows, settings: LinearSettings) -> Array:
    """What the models predict: the next state's features, and last the scaled reward if that is certified too."""
    if settings.reward_bound is None:
        return rows.next_states
    if (largest := np.abs(rows.rewards).max(initial=0)) > np.float32(settings.reward_bound):
        raise InputError(
            f"A reward of size {largest:g} is past linear.reward_bound, {settings.reward_bound:g}. Raise it."
        )
    return np.column_stack([rows.next_states, rows.rewards / settings.reward_bound])


def fit_model(rows: FeatureRows, settings: LinearSettings) -> RidgeModel:
    return RidgeModel.fit(rows.features, model_targets(rows, settings), rows.counts, ridge=settings.model_ridge)


def certify(online: RidgeModel, offline: RidgeModel, features: Array, settings: LinearSettings) -> list[Certificate]:
    """Equation 2, with a radius for the offline model too: for the dynamics, and then for the rewards if asked.

    All the regressions share delta evenly. Shapes: [..., N, d] -> [..., N].
    """
    differences = features @ (online.parameters - offline.parameters)
    parts = [differences] if settings.reward_bound is None else [differences[..., :-1], differences[..., -1:]]
    norm, delta = settings.parameter_norm or math.sqrt(features.shape[-1]), settings.delta / (2 * len(parts))
    scale = 1.0 if settings.radius == "certified" else settings.radius_scale

    def slack(model: RidgeModel, outputs: int) -> Array:
        radius = confidence_radius(model, outputs=outputs, parameter_norm=norm, delta=delta)
        return scale * radius[..., None] * model.width(features)

    return [
        Certificate(np.linalg.norm(part, axis=-1), slack(online, part.shape[-1]) + slack(offline, part.shape[-1]))
        for part in parts
    ]


def mismatch_bound(online: RidgeModel, offline: RidgeModel, features: Array, settings: LinearSettings) -> Array:
    """The largest certificate, so that an admitted row has passed each test."""
    return np.max([certificate.bound for certificate in certify(online, offline, features, settings)], axis=0)


def transfer_weights(mismatch: Array, rule: WeightSettings, *, threshold: float) -> Array:
    """`hard` is equation 3, `soft` is equation 4, and `clipped` is their product. Shapes: [...] -> [...]."""
    temperature = 0.0 if rule.type == "hard" else rule.temperature or DEFAULT_TEMPERATURE
    return np.exp(-temperature * mismatch) * ((mismatch <= threshold) | (rule.type == "soft"))
