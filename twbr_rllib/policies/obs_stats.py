"""The statistics with which a foreign policy's observations were standardised in training."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from twbr_rllib.errors import InputError
from twbr_rllib.settings.paths import first_bytes

HOW_TO_SAVE = (
    "Save a VecNormalize `v` with: parts = [v.obs_rms[key] for key in v.observation_space.keys()] if "
    "isinstance(v.obs_rms, dict) else [v.obs_rms]; numpy.savez('stats.npz', mean=numpy.hstack([p.mean for p in "
    "parts]), var=numpy.hstack([p.var for p in parts]), clip=v.clip_obs, epsilon=v.epsilon)"
)
_DEFAULTS = {"clip": 10.0, "epsilon": 1e-8}  # VecNormalize's


def observation_scaling(path: str | None, size: int) -> dict[str, Any]:
    """The `observation_` fields of an `ImportedPolicy`."""
    mean, std, clip = (np.zeros(size), np.ones(size), None) if path is None else _read(Path(path), size)
    return {
        "observation_mean": mean.astype(np.float32),
        "observation_std": std.astype(np.float32),
        "observation_clip": clip,
    }


def _read(path: Path, size: int) -> tuple[np.ndarray, np.ndarray, float]:
    if not first_bytes(path).startswith(b"PK"):
        raise InputError(f"{path} is not an npz file, and a pickle is not read, since that runs code. {HOW_TO_SAVE}")
    try:
        with path.open("rb") as handle, np.load(handle) as file:
            mean, variance = (file[name].astype(np.float64).ravel() for name in ("mean", "var"))
            clip, epsilon = (float(np.squeeze(file.get(name, value))) for name, value in _DEFAULTS.items())
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or holds no observation statistics ({error}). {HOW_TO_SAVE}") from error
    if not len(mean) == len(variance) == size:
        raise InputError(
            f"{path} has {len(mean)} means and {len(variance)} variances, but an observation has {size} numbers. Give "
            "the statistics that this policy was trained with."
        )
    if not (np.isfinite([mean, variance]).all() and (variance + epsilon > 0).all() and clip > 0):
        raise InputError(f"{path} holds a NaN, or a variance or clip that is not positive. {HOW_TO_SAVE}")
    return mean, np.sqrt(variance + epsilon), clip
