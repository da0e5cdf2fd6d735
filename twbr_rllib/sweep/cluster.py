"""The Ray that a sweep runs on: one of our own, which talks to nothing outside this machine, or the user's."""

import logging
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray._common.utils import get_default_system_temp_dir
from ray.exceptions import AuthenticationError

from twbr_rllib.errors import InputError
from twbr_rllib.sweep import workers
from twbr_rllib.sweep.environment import ONE_THREAD, environment
from twbr_rllib.sweep.ray_patches import daemons_tied_to_driver, isolated_node

WORKER_VARIABLES = {
    **ONE_THREAD,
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
# A socket's path has at most 103 bytes on macOS and 107 on Linux. Ray puts this below its temporary folder.
_LONGEST_TEMPORARY_FOLDER = 103 - len("/ray/session_2000-01-01_00-00-00_000000_0000000/sockets/plasma_store")


@contextmanager
def local_ray(capacity: Mapping[str, int]) -> Iterator[None]:
    """Bound to loopback. It never joins another Ray that happens to run on this machine."""
    with (
        environment(WORKER_VARIABLES | _LOCAL_VARIABLES),
        _short_temporary_folder(),
        isolated_node(),
        daemons_tied_to_driver(),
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
def _short_temporary_folder() -> Iterator[None]:
    """Slurm gives each job a long TMPDIR. Ray's files stay there, and it reaches them through a short link."""
    folder = Path(get_default_system_temp_dir()).absolute()
    if len(bytes(folder)) <= _LONGEST_TEMPORARY_FOLDER:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="twbr-", dir="/tmp") as short:
        Path(short, "t").symlink_to(folder)
        with environment({"RAY_TMPDIR": f"{short}/t"}):
            yield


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
        # A node that times out raises a bare Exception, and nothing else does while a head starts.
        if type(error) is not Exception or options["address"] != "local":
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
