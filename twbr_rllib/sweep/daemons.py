"""How the processes of a sweep's own Ray are started, where `ray.init` has no option for it."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import list2cmdline
from typing import Any
from unittest.mock import patch

from ray._private import ray_constants, services

from twbr_rllib.sweep import reaper

# Nothing reads the dashboard's agent, and a node dies if it takes over 15 s to start, as on a busy machine or a network
# disk. The reaper takes its place. The last of two flags counts, and -1 means no port.
_WITHOUT_DASHBOARD_AGENT = [
    f"--dashboard_agent_command={list2cmdline([sys.executable, '-P', reaper.__file__])}",
    *(f"--{name}_port=-1" for name in ("metrics_agent", "metrics_export", "dashboard_agent_listen")),
]


@contextmanager
def sturdy_daemons() -> Iterator[None]:
    """Ray's daemons are deaf to SIGTERM, and end with the driver.

    Slurm and systemd send it to every process at once, and the daemons would take the trials with them before those
    have written a checkpoint.
    """
    start = services.start_ray_process

    def start_deaf(command: list[str], process_type: str, **options: Any) -> Any:
        flags = _WITHOUT_DASHBOARD_AGENT if process_type == ray_constants.PROCESS_TYPE_RAYLET else []
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        try:
            started = start([*command, *flags], process_type, **options)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        started.process.terminate = started.process.kill
        return started

    with (
        patch.object(services, "start_ray_process", start_deaf),
        patch.dict(os.environ, RAY_enable_pipe_based_agent_to_parent_health_check="1"),
    ):
        yield
