"""The Ray that a sweep runs on: one of our own, which talks to nothing outside this machine, or the user's."""

import logging
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray.exceptions import AuthenticationError

from twbr_rllib.errors import InputError
from twbr_rllib.sweep import workers
from twbr_rllib.sweep.daemons import sturdy_daemons

WORKER_VARIABLES = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # so that a relative path in `env_config` means what it did when it was checked
}
_LOCAL_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on every platform
    "RAY_worker_niceness": "0",  # at its default of 15, any other busy process starves the trials
    "RAY_enable_worker_prestart": "0",  # Tune starts processes of its own, so these would never be used
    "RAY_prestart_worker_first_driver": "0",
}
_OBJECT_STORE_BYTES = 2**29  # only policies and episodes pass through it


@contextmanager
def local_ray(capacity: Mapping[str, int]) -> Iterator[None]:
    """Bound to loopback. It never joins another Ray that happens to run on this machine."""
    with (
        patch.dict(os.environ, WORKER_VARIABLES | _LOCAL_VARIABLES),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # read when Ray was imported
        # Even with the dashboard off, Ray starts its process, which probes the cloud providers' metadata addresses.
        # `ray.init` has no option against that, nor against an autoscaler that has nothing to scale. These patches
        # raise if Ray renames a part, and tests/cluster/test_isolation.py traces that they work.
        patch.object(Node, "start_api_server"),
        patch.object(Node, "start_monitor"),
        sturdy_daemons(),
    ):
        try:
            _init(
                address="local",
                num_cpus=capacity["CPU"],
                num_gpus=capacity["GPU"],
                object_store_memory=_OBJECT_STORE_BYTES,
                include_dashboard=False,
                runtime_env=dict(workers.SETUP),
            )
            yield
        finally:
            ray.shutdown()


@contextmanager
def connected_ray(address: str) -> Iterator[None]:
    if address != "auto":
        _require_listener(address)
    try:
        _init(address=address, runtime_env={"env_vars": WORKER_VARIABLES, **workers.SETUP})
    except (ConnectionError, ValueError) as error:
        raise InputError(f"Cannot connect to Ray at {address}: {error} Without --address, it runs here.") from error
    try:
        yield
    finally:
        ray.shutdown()


def _init(**options: Any) -> None:
    try:
        ray.init(**options, logging_level=logging.ERROR)
    except AuthenticationError as error:
        raise InputError(
            f"Ray has no valid token ({str(error).partition('. ')[0]}). For a cluster, name the file with its token in "
            "RAY_AUTH_TOKEN_PATH. For a sweep on this machine, unset that variable."
        ) from error
    except Exception as error:
        if "timed out during startup" not in str(error):  # Ray has no class for it
            raise
        raise InputError(
            "Ray did not start in time, as on a machine that is very busy. Run the command again, or use `twbr run`, "
            "which needs no Ray."
        ) from error


def _require_listener(address: str) -> None:
    """Ray itself would try for minutes."""
    host, _, port = address.rpartition(":")
    if {"/", "@"} & set(host) or not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(
            "--address takes a dashboard's URL, such as http://head:8265; or, on a node, `auto` or the head's "
            "HOST:PORT, as `ray start` prints it."
        )
    try:
        connection = socket.create_connection((host.strip("[]"), int(port)), timeout=10)
    except OSError as error:
        raise InputError(f"No Ray answers at {address} ({error}). Without --address, the sweep runs here.") from error
    with connection, suppress(OSError):
        connection.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
        if connection.recv(5) == b"HTTP/":  # a head speaks only HTTP/2, which starts otherwise
            raise InputError(f"{address} is a web server. If it is Ray's dashboard, give --address http://{address}")
