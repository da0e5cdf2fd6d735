"""A Stable-Baselines3 model file, read without that library. No code from the file runs: of its `data` entry only the
plain JSON is read, and of its weights only tensors."""

import io
import json
import re
import zlib
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from twbr_rllib.errors import InputError
from twbr_rllib.policies.gaussian import Array
from twbr_rllib.policies.imported import ACTIVATIONS, NetworkPolicy
from twbr_rllib.policies.obs_stats import observation_scaling
from twbr_rllib.settings.task import MAX_POLICY_BYTES, PriorSettings

Layer = tuple[Array, Array]
Tensors = dict[str, Array]

_WAY_OUT = "Export it to ONNX, or wrap it as module:object."
_SAC, _TD3, _PPO = (f"stable_baselines3.{name}.policies" for name in ("sac", "td3", "common"))
_PLAIN_EXTRACTORS = ("FlattenExtractor", "CombinedExtractor")  # they only join the observation's parts
_SAC_LOG_STD_RANGE = (-20.0, 2.0)
_SAC_CLIP_MEAN = 2.0
_DAMAGE = (BadZipFile, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError, zlib.error)


def read_sb3(path: Path, prior: PriorSettings, default_noise: float) -> NetworkPolicy:
    try:
        data = json.loads(_entry(path, "data"))
        _require_supported(data)
        return _policy(data, _tensors(_entry(path, "policy.pth")), prior, default_noise)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy or save it again.") from error


def was_normalised(path: Path) -> bool:
    """Whether it was trained in a VecNormalize. Only on-policy algorithms leave a trace of that."""
    data = json.loads(_entry(path, "data"))
    return data["policy_class"]["__module__"] == _PPO and data.get("_last_original_obs") is not None


def _entry(path: Path, name: str) -> bytes:
    with ZipFile(path) as archive:
        if all(entry.header_offset for entry in archive.infolist()):
            raise BadZipFile("its end is missing")  # what was found is one of the zips inside it
        if name not in archive.namelist():
            raise InputError(f"It is a zip or torch file, but not a Stable-Baselines3 model (no `{name}`). {_WAY_OUT}")
        if archive.getinfo(name).file_size > MAX_POLICY_BYTES:
            raise InputError(f"Its `{name}` is over the limit of {MAX_POLICY_BYTES:,} bytes for a policy.")
        return archive.read(name)


def _tensors(content: bytes) -> Tensors:
    import torch

    try:
        tensors = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except UnpicklingError as error:
        raise InputError(f"Its weights are damaged, or hold pickled objects, which are not read. {_WAY_OUT}") from error
    return {name: tensor.float().numpy() for name, tensor in tensors.items()}


def _require_supported(data: dict[str, Any]) -> None:
    if (actions := _class_name(data["action_space"][":type:"])) != "Box":
        raise InputError(f"Its actions are {actions}, but TWBR needs continuous ones.")
    if (module := data["policy_class"]["__module__"]) not in (_SAC, _TD3, _PPO):
        raise InputError(f"Its policy class is from `{module}`; those of SAC, TD3 and PPO are read. {_WAY_OUT}")
    extractor = _class_name(data["policy_kwargs"].get("features_extractor_class", _PLAIN_EXTRACTORS[0]))
    if extractor not in _PLAIN_EXTRACTORS:
        raise InputError(f"It has its own features extractor, {extractor}. {_WAY_OUT}")


def _policy(data: dict[str, Any], tensors: Tensors, prior: PriorSettings, default_noise: float) -> NetworkPolicy:
    module, options = data["policy_class"]["__module__"], data["policy_kwargs"]
    if any("features_extractor" in name and "sde_" not in name for name in tensors):
        raise InputError(f"It has a convolutional network, but TWBR needs vector observations. {_WAY_OUT}")
    activation = _class_name(options.get("activation_fn", "Tanh" if module == _PPO else "ReLU"))
    if activation not in ACTIVATIONS:
        raise InputError(f"Its activation is {activation}; {', '.join(ACTIVATIONS)} are read. {_WAY_OUT}")
    # gSDE holds one noise matrix for many steps, which a file cannot carry. Its deterministic action is kept.
    uses_sde = bool(data.get("use_sde"))
    weights, biases = zip(*_actor(module, tensors, with_log_std=not uses_sde), strict=True)
    low, high = (np.array(data["action_space"][end].strip("[]").split(), np.float32) for end in ("low", "high"))
    usual_noise = default_noise if uses_sde or module == _TD3 else None
    mean_clip = float(options.get("clip_mean", _SAC_CLIP_MEAN)) if uses_sde and module == _SAC else 0
    return NetworkPolicy(
        weights=weights,
        biases=biases,
        activation=activation,
        squashed=module != _PPO or bool(options.get("squash_output")),
        mean_clip=mean_clip if mean_clip > 0 else None,
        log_std_range=_SAC_LOG_STD_RANGE if module == _SAC else None,
        action_low=low,
        action_high=high,
        noise=usual_noise if prior.noise is None else prior.noise,
        **observation_scaling(prior.obs_stats, len(weights[0])),
    )


def _actor(module: str, tensors: Tensors, *, with_log_std: bool) -> list[Layer]:
    if module == _TD3:
        return _layers(tensors, "actor.mu")
    if module == _SAC:
        *hidden, mean = _layers(tensors, "actor.latent_pi", "actor.mu")
    else:
        *hidden, mean = _layers(tensors, "mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net")
    if not with_log_std:
        return [*hidden, mean]
    log_std = _layers(tensors, "actor.log_std")[0] if module == _SAC else (np.zeros_like(mean[0]), tensors["log_std"])
    return [*hidden, (np.hstack([mean[0], log_std[0]]), np.hstack([mean[1], log_std[1]]))]


def _layers(tensors: Tensors, *modules: str) -> list[Layer]:
    """A state dict lists a module's layers in the order in which they run."""
    found = (re.fullmatch(rf"({re.escape(module)}(\.\d+)?)\.weight", name) for module in modules for name in tensors)
    return [(tensors[match[0]].T.copy(), tensors[f"{match[1]}.bias"]) for match in found if match]


def _class_name(text: str) -> str:
    """From "<class 'torch.nn.modules.activation.ReLU'>" to "ReLU"."""
    return text.removesuffix("'>").rpartition(".")[2]
