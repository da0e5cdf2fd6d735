"""Every change that we make to Ray's private start-up, each where `ray.init` has no option for it.

tests/cluster/test_ray_patches.py fails when Ray changes a part that is patched here.
"""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import list2cmdline
from typing import Any

from ray._private import ray_constants, services
from ray._private.node import Node

from twbr_rllib.sweep import reaper
from twbr_rllib.sweep.environment import environment

# Nothing reads the dashboard's agent, and a node dies if it takes over 15 s to start, as on a busy machine or a network
# disk. The reaper takes its place. The last of two flags counts, and -1 means no port.
REAPER_FLAGS = [
    f"--dashboard_agent_command={list2cmdline([sys.executable, '-P', reaper.__file__])}",
    *(f"--{name}_port=-1" for name in ("metrics_agent", "metrics_export", "dashboard_agent_listen")),
]
REAPER_VARIABLES = {"RAY_enable_pipe_based_agent_to_parent_health_check": "1"}  # gives the reaper its pipe


@contextmanager
def isolated_node() -> Iterator[None]:
    """A node that starts in this block contacts nothing outside this machine."""
    with (
        # Binds to loopback. Ray reads the variable for this when it is imported, which a caller may have done already.
        _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard off, Ray starts its process, which probes the cloud providers' metadata addresses.
        _replaced(Node, "start_api_server", lambda node, **options: None),
        # The autoscaler has nothing to scale, and only `ray start` has an option against it.
        _replaced(Node, "start_monitor", lambda node: None),
    ):
        yield


@contextmanager
def daemons_tied_to_driver() -> Iterator[None]:
    """Daemons that start in this block ignore SIGTERM, and end with the driver, leaving no process behind.

    Slurm and systemd send SIGTERM to every process at once, and the daemons would take the trials with them before
    those have written a checkpoint.
    """
    start = services.start_ray_process

    def start_with_sigterm_blocked(command: list[str], process_type: str, **options: Any) -> Any:
        flags = REAPER_FLAGS if process_type == ray_constants.PROCESS_TYPE_RAYLET else []
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        try:
            started = start([*command, *flags], process_type, **options)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        started.process.terminate = started.process.kill  # or `ray.shutdown` would wait for it in vain
        return started

    with _replaced(services, "start_ray_process", start_with_sigterm_blocked), environment(REAPER_VARIABLES):
        yield


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)  # raises if Ray has renamed it
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
