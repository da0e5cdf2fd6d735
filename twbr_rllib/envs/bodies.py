"""Changing the joints and the shape of a MuJoCo body."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium
import mujoco
import numpy as np
from numpy.typing import NDArray

from twbr_rllib.errors import InputError

SIZES = (0.05, 4.0)  # the factors that leave a body which MuJoCo can simulate


def name_of(env: gymnasium.Env) -> str:
    """With no namespace or version, as in Hopper."""
    return env.unwrapped.spec.name if env.unwrapped.spec else ""


def scale_ranges(env: gymnasium.Env, joints: Sequence[str], factor: float) -> None:
    """Each range keeps its angle that is nearest to zero."""
    for joint in joints:
        angles = _found(env.get_wrapper_attr("model").joint, joint).range
        kept = np.clip(0, *angles)
        angles[:] = kept + factor * (angles - kept)


class Shape:
    """The parts of a model that is not yet compiled, by name."""

    def __init__(self, spec: mujoco.MjSpec) -> None:
        self._spec = spec

    def body(self, name: str) -> Any:
        return _found(self._spec.body, name)

    def joint(self, name: str) -> Any:
        return _found(self._spec.joint, name)

    def geom(self, name: str) -> Any:
        return _found(self._spec.geom, name)

    def place_capsule(self, name: str, start: Sequence[float], end: Sequence[float]) -> None:
        """In its body's frame."""
        geom = self.geom(name)
        geom.pos, geom.fromto = [0, 0, 0], [*start, *end]


@contextmanager
def reshaping(env: gymnasium.Env) -> Iterator[Shape]:
    """Compiles the model anew from its file, so that masses and inertias follow the new shape."""
    simulator: Any = env.unwrapped
    spec = mujoco.MjSpec.from_file(simulator.fullpath)
    spec.visual.global_.offwidth, spec.visual.global_.offheight = simulator.width, simulator.height
    if not np.array_equal(_bytes_of(_compiled(spec.copy())), _bytes_of(simulator.model)):
        raise InputError(
            "its model was edited after it was loaded, and a new shape would undo that. Make those edits in its XML "
            "file, and name that as `xml_file`."
        )
    yield Shape(spec)
    simulator.model = simulator.mujoco_renderer.model = _compiled(spec)
    simulator.data = simulator.mujoco_renderer.data = mujoco.MjData(simulator.model)


def _compiled(spec: mujoco.MjSpec) -> mujoco.MjModel:
    with warnings.catch_warnings():  # about Gymnasium's own HalfCheetah, which the user cannot mend
        warnings.filterwarnings("ignore", ".*settotalmass")
        return spec.compile()


def _bytes_of(model: mujoco.MjModel) -> NDArray[np.uint8]:
    mujoco.mj_saveModel(model, None, buffer := np.zeros(mujoco.mj_sizeModel(model), np.uint8))
    return buffer


def _found(find: Any, name: str) -> Any:
    try:
        part = find(name)
    except KeyError:
        part = None
    if part is None:
        raise InputError(f"its model has no part named `{name}`. For a model of your own, write your own shift.")
    return part
