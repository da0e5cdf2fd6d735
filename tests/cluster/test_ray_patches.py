"""Each test fails when Ray changes a private part that we patch, or gains the option that would replace the patch."""

import inspect
import os
import signal
import sys
from pathlib import Path

import pytest
import ray
from ray._private import ray_constants, services
from ray._private.node import Node

from twbr_rllib.sweep.environment import environment
from twbr_rllib.sweep.ray_patches import REAPER_FLAGS, REAPER_VARIABLES, daemons_tied_to_driver, isolated_node


def test_an_isolated_node_binds_to_loopback(monkeypatch):
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(ray._private.worker, "_global_node", None)
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda address: "outside")
    with isolated_node():
        assert services.get_node_ip_address() in ("127.0.0.1", "::1")
    assert services.get_node_ip_address() == "outside"


class Head(Node):
    """Ray's own start of a head, without the server that holds the cluster's state."""

    def __init__(self):
        self._ray_params = ray._private.parameter.RayParams(include_dashboard=False)
        self._gcs_address = self._gcs_client = self._logs_dir = None

    def start_gcs_server(self):
        pass

    def get_gcs_client(self):
        return self

    def _write_cluster_info_to_kv(self):
        return False


@pytest.mark.parametrize("part", ["start_api_server", "start_monitor"])
def test_a_head_starts_the_dashboard_and_the_autoscaler_unless_it_is_isolated(part, monkeypatch):
    started = []
    for name in ("start_api_server", "start_monitor"):
        monkeypatch.setattr(Node, name, lambda node, name=name, **options: started.append(name))
    with isolated_node():
        Head().start_head_processes()
    assert started == []
    Head().start_head_processes()
    assert part in started


def test_ray_init_has_no_option_against_the_autoscaler():
    assert "no_monitor" not in inspect.getsource(inspect.unwrap(ray.init))


@pytest.mark.parametrize("daemon", ["start_gcs_server", "start_raylet"])
def test_ray_starts_its_daemons_through_the_patched_function(daemon):
    assert "= start_ray_process(" in inspect.getsource(getattr(services, daemon))


def test_a_daemon_outlives_sigterm_and_ends_when_ray_ends_it():
    start, sleeper = services.start_ray_process, [sys.executable, "-c", "import time; time.sleep(60)"]
    with daemons_tied_to_driver():
        daemon = services.start_ray_process(sleeper, ray_constants.PROCESS_TYPE_RAYLET, fate_share=False).process
    daemon.send_signal(signal.SIGTERM)
    daemon.terminate()
    assert (daemon.wait(), daemon.args[3:], services.start_ray_process) == (-signal.SIGKILL, REAPER_FLAGS, start)


def test_the_raylet_knows_the_flags_and_the_variable_that_start_the_reaper():
    raylet = Path(services.RAYLET_EXECUTABLE).read_bytes()
    names = [*(flag.partition("=")[0].removeprefix("--") for flag in REAPER_FLAGS), *REAPER_VARIABLES]
    assert [name for name in names if name.encode() not in raylet] == []


def test_a_node_that_times_out_still_raises_a_bare_exception():
    assert 'raise Exception( "The current node timed out' in " ".join(inspect.getsource(Node.__init__).split())


def test_the_environment_is_as_before_after_a_block(monkeypatch):
    monkeypatch.setenv("TWBR_KEPT", "before")
    before = dict(os.environ)
    with environment({"TWBR_KEPT": "inside", "TWBR_NEW": "1"}):
        assert os.environ["TWBR_KEPT"] == "inside"
        os.environ["TWBR_SET_BY_RAY"] = "1"
    assert dict(os.environ) == before
