"""Whether a trial fits. Tune would leave one that does not fit waiting for ever, with no error."""

import math
from collections.abc import Mapping

from twbr_rllib.errors import InputError
from twbr_rllib.settings.resources import Resources

CLUSTER = "the cluster"

_WAYS_OUT = {
    "CPU": "Ask for fewer workers, or for fractions of a CPU, as in resources.num_cpus_per_env_runner=0.25.",
    "GPU": "Set resources.num_gpus_per_learner=0, or run where torch sees a GPU.",
}


def local_capacity(resources: Resources) -> dict[str, int]:
    """What this process may use. Ray's own count ignores an affinity, such as `taskset` or Slurm sets."""
    from joblib import cpu_count

    return {"CPU": cpu_count(), "GPU": _gpus() if resources.num_gpus_per_learner else 0}


def trials_at_a_time(resources: Resources, capacity: Mapping[str, float], place: str) -> int:
    """On a cluster, `max_concurrent_trials` may be more than fit: waiting trials are what makes an autoscaler grow."""
    limits = [resources.max_concurrent_trials] if resources.max_concurrent_trials else []
    for kind, way_out in _WAYS_OUT.items():
        needed, present = round(sum(bundle.get(kind, 0) for bundle in resources.bundles()), 4), capacity.get(kind, 0)
        if needed > present:
            raise InputError(f"A trial needs {needed:g} {kind}s, and {place} has {present:g}. {way_out}")
        if needed:
            limits.append(math.floor(round(present / needed, 4)))
    return limits[0] if place == CLUSTER and resources.max_concurrent_trials else min(limits)


def local_device(resources: Resources) -> str:
    """For a learner in this process, which needs none of a trial's other resources."""
    if resources.num_gpus_per_learner and not _gpus():
        raise InputError(f"The learner needs a GPU, and this machine has none. {_WAYS_OUT['GPU']}")
    return "cuda" if resources.num_gpus_per_learner else "cpu"


def _gpus() -> int:
    import torch

    return torch.cuda.device_count()
