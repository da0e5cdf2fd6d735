"""Chooses each kernel from the hardware: ours in C on a CPU with a compiler, and torch's operations elsewhere."""

import ctypes
import logging
import os
import shlex
import subprocess
from collections.abc import Callable
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from twbr_rllib.nets.kernels import portable
from twbr_rllib.nets.networks import LOG_STD_RANGE, NORM_EPSILON
from twbr_rllib.records.files import build_once
from twbr_rllib.settings.paths import content_key, default_cache_dir

Step = Callable[[], object]

_CALL_WORDS = 2 + 7 * 7  # a kernel, its number of tensors, and up to seven of those
_SOURCES = sorted(Path(__file__).parent.glob("*.[ch]"))
_FLAGS = (
    *("-O3", "-march=native", "-ffp-contract=fast", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math"),
    *(f"-DNORM_EPSILON={NORM_EPSILON}f", f"-DLOG_STD_LOW={LOG_STD_RANGE[0]}f", f"-DLOG_STD_HIGH={LOG_STD_RANGE[1]}f"),
)


def bind(name: str, *tensors: Tensor) -> Step:
    """The kernel of that name, ready to run on these tensors [E, rows, columns] again and again."""
    library = compiled_kernels() if tensors[0].is_cpu and tensors[0].dtype == torch.float32 else None
    if library is None:
        return partial(getattr(portable, name), *tensors)
    return _Calls(library, [(name, tensors)])


def in_turn(*steps: Step) -> Step:
    """One step that runs them all. Neighbouring C kernels take one call from Python together."""
    joined: list[Step] = []
    for library, neighbours in groupby(steps, lambda step: step.library if isinstance(step, _Calls) else None):
        if library is None:
            joined += neighbours
        else:
            joined.append(_Calls(library, [call for step in neighbours for call in cast(_Calls, step).calls]))
    return joined[0] if len(joined) == 1 else partial(_run_in_turn, joined)


def numeric_path(device: torch.device) -> str:
    """What, beside the packages' versions, decides the last bits of learning on that device."""
    if device.type == "cuda":
        return f"torch on {torch.cuda.get_device_name(device)}"
    return f"{'C' if compiled_kernels() else 'torch'} on {torch.backends.cpu.get_cpu_capability()}"


class _Calls:
    """An array of calls.c's `Call`. It keeps the tensors alive for as long as C may use their addresses."""

    def __init__(self, library: ctypes.CDLL, calls: list[tuple[str, tuple[Tensor, ...]]]) -> None:
        self.library, self.calls = library, calls
        table = (ctypes.c_int64 * _CALL_WORDS * len(calls))()
        for row, (name, tensors) in zip(table, calls, strict=True):
            stacks = [word for tensor in tensors for word in (tensor.data_ptr(), *tensor.shape, *tensor.stride())]
            row[: 2 + len(stacks)] = [ctypes.cast(library[name], ctypes.c_void_p).value, len(tensors), *stacks]
        self._run = partial(library.run_calls, table, ctypes.c_int64(len(calls)))

    def __call__(self) -> None:
        self._run()


def _run_in_turn(steps: list[Step]) -> None:
    for step in steps:
        step()


@cache
def compiled_kernels() -> ctypes.CDLL | None:
    """Built once for each kind of CPU that shares the cache. None where that fails, as it does with no compiler."""
    compiler = [*shlex.split(os.environ.get("CC", "cc")), *_FLAGS]

    def build(folder: Path) -> None:
        units = [str(path) for path in _SOURCES if path.suffix == ".c"]
        _run([*compiler, "-shared", "-fPIC", *units, "-lm", "-o", str(folder / "kernels.so")])

    try:
        target = _run([*compiler, "-dM", "-E", "-x", "c", os.devnull])  # names the compiler and the CPU's features
        key = content_key([path.read_text() for path in _SOURCES], compiler, target)
        return ctypes.CDLL(str(build_once(default_cache_dir() / "kernels" / key, build) / "kernels.so"))
    except (OSError, subprocess.CalledProcessError) as error:
        cause = error.stderr.strip()[-1000:] if isinstance(error, subprocess.CalledProcessError) else error
        logging.getLogger(__name__).warning(
            "The C kernels could not be built with `%s`, so learning uses torch's, which are slower and round "
            "differently. Install a C compiler, or name one in CC. The cause: %s",
            compiler[0],
            cause or error,
        )
        return None


def _run(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
