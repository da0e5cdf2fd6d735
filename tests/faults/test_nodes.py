"""Faults on a real cluster of three nodes on this machine."""

import secrets
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.faults.servers import free_port, ray_node
from tests.faults.study import (
    AFTER_FIRST_GATE,
    FIRST_COLLECTION,
    LAST_GATE,
    SECOND_GATE,
    assert_gone,
    assert_one_mlflow_run_a_trial,
)

pytestmark = [pytest.mark.ray, pytest.mark.faults, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

VARIABLES = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "TWBR_STEP_TIMEOUT": "0",
    "PYTHONUNBUFFERED": "1",
}


@pytest.fixture
def cluster():
    """The head's address, and the processes of the two other nodes."""
    port = free_port()
    with ray_node("127.0.0.2", ["--head", f"--port={port}"], VARIABLES), ExitStack() as workers:
        head = f"127.0.0.2:{port}"
        nodes = [ray_node(host, [f"--address={head}"], VARIABLES) for host in ("127.0.0.3", "127.0.0.4")]
        yield head, [psutil.Process(workers.enter_context(node).pid) for node in nodes]


def pull_the_plug(node):
    for process in (node, *node.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_lost_nodes_and_then_a_killed_driver_lose_nothing(study, out, cluster):
    head, workers = cluster
    arguments = ("seeds=4", "--address", head)
    moments = [FIRST_COLLECTION, SECOND_GATE, LAST_GATE]
    on_each_node = [study.order("pause", seed, moment) for seed, moment in enumerate(moments)]
    last = study.order("pause", 3, AFTER_FIRST_GATE)
    with study.sweeping(out, *arguments, variables=VARIABLES) as sweep:
        sweep.wait_for(*on_each_node)
        for node in workers:
            pull_the_plug(node)
        sweep.wait_until(lambda: sweep.output.count("cut short") == 2)
        for file in on_each_node:
            file.unlink()
        sweep.wait_for(last)
        trial, family = psutil.Process(int(last.read_text())), sweep.family()
        sweep.process.kill()
        assert_gone([trial, *family])
    assert study.sweep(out, *arguments, variables=VARIABLES)[0] == 0
    study.assert_undisturbed(out, range(4))
    assert [study.times_started(seed) for seed in (1, 2, 3)] == [1, 1, 1]
    assert_one_mlflow_run_a_trial(out)
