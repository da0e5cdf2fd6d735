"""A run as bytes that every later release can open, and whose loading runs no code. See docs/checkpoints.md."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import safetensors.numpy

from twbr_rllib import __version__
from twbr_rllib.checkpoints import version1
from twbr_rllib.checkpoints.changes import changed_settings
from twbr_rllib.checkpoints.codec import Decoder, Encoder
from twbr_rllib.checkpoints.stored import FORMAT_VERSION, by_name
from twbr_rllib.errors import InputError
from twbr_rllib.loop.protocols import Learner
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.state import RunState
from twbr_rllib.policies.base import Policy
from twbr_rllib.records.files import check_format_version

ALGORITHM_FILE = "algorithm.twbr"  # in a folder that RLlib's `save_to_path` wrote
MAGIC = b"TWBRCKPT"
CHECKSUM_END = len(MAGIC) + hashlib.sha256().digest_size


class CorruptCheckpoint(InputError):  # noqa: N818
    """The bytes are damaged or half-written, so an earlier checkpoint may still serve."""


class StatefulLearner(Learner, Protocol):
    def get_state(self) -> dict[str, Any]: ...

    def set_state(self, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Snapshot:
    settings: dict[str, Any]  # with each file's hash in place of its path
    priors: dict[str, Policy]  # another CPU or release would train other ones, to which no certificate applies
    run: RunState
    learner: dict[str, Any]


def dump_checkpoint(run: Run, learner: StatefulLearner) -> bytes:
    """Between two iterations."""
    run.require_whole()
    return encode_state(_snapshot(run, learner))


def load_checkpoint(data: bytes, run: Run, learner: StatefulLearner, changeable: Iterable[str] = ()) -> None:
    """Into a run and a learner that were built from the same settings. A refusal leaves both as they were.

    The `changeable` keys may differ, which the run then notes.
    """
    saved = decode_state(data, known=(run.settings, *learner.priors().values(), learner.candidate()))
    if not isinstance(saved, Snapshot):
        raise InputError("These bytes hold a state that twbr wrote, but not a run's checkpoint.")
    before = _snapshot(run, learner)
    changes = changed_settings(saved.settings, before.settings, run.settings)
    if refused := [change for change in changes if not change.startswith(tuple(f"`{key}`" for key in changeable))]:
        raise InputError(
            f"The checkpoint was written with other settings: {'; '.join(refused)}. Change them back, or start afresh."
        )
    saved = replace(saved, run=version1.complete(saved.run, saved.learner))
    try:
        _restore(saved, run, learner)
    except (RuntimeError, ValueError, KeyError) as error:
        _restore(before, run, learner)
        raise InputError(
            f"The checkpoint does not fit this run ({error}). Resume it with the environment, the data and the kind "
            "of device that wrote it."
        ) from error
    if changes:
        notice = f"At step {run.steps:,} this run went on from a state with other settings: {'; '.join(changes)}."
        run.note(notice, notice)


def encode_state(state: Any) -> bytes:
    """Plain values, containers, arrays, tensors, generators and the classes in `stored.py`, nested in any way."""
    encoder = Encoder()
    document = {"format_version": FORMAT_VERSION, "release": __version__, "state": encoder.encode(state)}
    text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
    body = safetensors.numpy.save(encoder.arrays | {"json": np.frombuffer(text, np.uint8)})
    return _head(body) + body


def decode_state(data: bytes, known: Iterable[Any] = ()) -> Any:
    """`known` holds what is stored only by name: the run's settings, and its priors.

    A run that version 1 stored still needs `version1.complete`.
    """
    if data[:CHECKSUM_END] != _head(body := data[CHECKSUM_END:]):
        raise CorruptCheckpoint(
            "The checkpoint is damaged or half-written, or is none: its checksum is wrong. Use an earlier one, or "
            "copy it again."
        )
    arrays = safetensors.numpy.load(body)
    document = json.loads(arrays["json"].tobytes())
    version = document["format_version"]
    check_format_version("The checkpoint", version, FORMAT_VERSION, release=document["release"])
    try:
        return Decoder(arrays, by_name(known), version).decode(document["state"])
    except (KeyError, IndexError, TypeError) as error:
        raise CorruptCheckpoint(f"The checkpoint holds what twbr never writes: {error!r}. Use another.") from error


def _head(body: bytes) -> bytes:
    return MAGIC + hashlib.sha256(body).digest()


_contents: WeakKeyDictionary[Run, dict[str, Any]] = WeakKeyDictionary()


def _snapshot(run: Run, learner: StatefulLearner) -> Snapshot:
    if run not in _contents:  # only once, since editing a file does not change a run that has read it
        _contents[run] = run.settings.content_dump()
        _contents[run].pop("method", None)  # a label for a preset that has been applied
    return Snapshot(_contents[run], dict(learner.priors()), run.get_state(), learner.get_state())


def _restore(snapshot: Snapshot, run: Run, learner: StatefulLearner) -> None:
    for priors in (learner.priors(), run.priors):
        assert isinstance(priors, dict)
        priors.update(snapshot.priors)
    learner.set_state(snapshot.learner)
    run.set_state(snapshot.run)
