"""Whether an ONNX model acts in the system's units. Its file does not say, so it is tried on many observations."""

from dataclasses import replace

import numpy as np

from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import Array
from twbr_rllib.policies.imported import OnnxPolicy

_PROBES = 512
_SATURATED, _UNIT = 0.99, 1 + 1e-6
_SCALE_THEM = "Add `normalised_actions: true` beside its `path`, as in '{path: model.onnx, normalised_actions: true}'."


def require_usable_range(policy: Policy, name: str) -> None:
    """A model that gives only -1 to 1, where the system's range lies wholly outside that, is no controller at all."""
    if isinstance(policy, OnnxPolicy) and not policy.normalised_actions:
        is_apart = ((policy.action_low > _UNIT) | (policy.action_high < -_UNIT)).any()
        if is_apart and len(outputs := _outputs(policy)) and np.abs(outputs).max() <= _UNIT:
            raise InputError(f"The prior `{name}` {range_problem(policy)}")


def range_problem(policy: Policy) -> str | None:
    """The rest of a sentence that begins with the model's name."""
    if not isinstance(policy, OnnxPolicy) or not len(outputs := _outputs(policy)):
        return None
    low, high = (-1, 1) if policy.normalised_actions else (policy.action_low, policy.action_high)
    least, most = outputs.min(axis=0), outputs.max(axis=0)
    is_unit = not policy.normalised_actions and np.abs(outputs).max() <= _UNIT
    found = (
        f"gives actions from {_text(least)} to {_text(most)}, but the system takes them from "
        f"{_text(policy.action_low)} to {_text(policy.action_high)}"
    )
    if ((most < low) | (least > high)).any():
        other = "Remove `normalised_actions`." if policy.normalised_actions else "Export it in the system's units."
        return f"{found}, so every action is clipped. {_SCALE_THEM if is_unit else other}"
    fills_unit_range = is_unit and least.min() < -_SATURATED and most.max() > _SATURATED
    if fills_unit_range and not np.allclose([-policy.action_low, policy.action_high], 1):
        return f"{found}. Was it trained on actions from -1 to 1? {_SCALE_THEM}"
    return None


def _outputs(policy: OnnxPolicy) -> Array:
    """Unscaled and unclipped. The observations are of many sizes, since theirs is unknown."""
    widest = np.full_like(policy.action_low, np.inf)
    bare = replace(policy, action_low=-widest, action_high=widest, noise=0.0, normalised_actions=False)
    rng = np.random.default_rng(0)
    probes = np.geomspace(0.01, 1e5, _PROBES)[:, None] * rng.standard_normal((_PROBES, len(policy.observation_mean)))
    try:
        outputs = np.array(list(map(bare.start_episode(rng), probes.astype(np.float32))))
    except Exception:  # a lookup table may have no entry for them; onnxruntime's errors share no other base
        return np.empty(0, np.float32)
    return outputs[np.isfinite(outputs).all(axis=1)]


def _text(values: Array) -> str:
    return f"[{', '.join(f'{value:.3g}' for value in values.tolist())}]"
