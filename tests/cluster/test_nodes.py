"""What a node says about itself before the first trial."""

import numpy as np
import pytest

from twbr_rllib.cli.sweep import check
from twbr_rllib.errors import InputError
from twbr_rllib.records.storage import Location
from twbr_rllib.settings.resources import Resources
from twbr_rllib.sweep import nodes
from twbr_rllib.sweep.capacity import CLUSTER, trials_at_a_time
from twbr_rllib.sweep.nodes import _problem_here, _require_room


@pytest.fixture
def problem(tmp_path):
    for name in ("probe", "data"):
        (tmp_path / name).write_text("four")

    def ask(numpy=np.__version__, size=4, probe="probe", cache="cache"):
        sizes = {tmp_path / "data": size}
        return _problem_here({"numpy": numpy}, sizes, Location.of(tmp_path / probe), tmp_path / cache)

    return ask


def test_a_sound_node_has_no_problem_and_leaves_no_file(problem, tmp_path):
    assert problem() is None
    assert sorted(file.name for file in tmp_path.rglob("*")) == ["cache", "data", "probe"]


@pytest.mark.parametrize(
    ("difference", "message"),
    [
        ({"numpy": "1.0"}, f"has numpy {np.__version__} in place of 1.0"),
        ({"size": 5}, "does not have this machine's"),
        ({"probe": "unseen"}, "Give an --out that all nodes share"),
        ({"cache": "data/cache"}, "Give a --cache-dir"),
    ],
)
def test_a_node_that_differs_says_how(problem, difference, message):
    assert message in problem(**difference)


def test_a_node_that_is_lost_during_the_check_is_left_out(laptop, monkeypatch):
    labels = {"Alive": True, "Resources": {"CPU": 1}, "NodeManagerHostname": "host"}
    cluster = [labels | {"NodeID": name, "NodeManagerAddress": name} for name in ("lost", "faulty")]

    def lose_the_first(*arguments):
        cluster[0]["Alive"] = False
        return ["is silent."] * 2

    monkeypatch.setattr("ray.nodes", lambda: cluster)
    monkeypatch.setattr(nodes, "_ask", lose_the_first)
    with pytest.raises(InputError, match=r"^Node faulty \(host\) is silent\.$"):
        nodes.check_nodes(check("study.yaml", [], "out", "auto"))


def test_a_process_that_fits_the_cluster_but_no_node_is_refused():
    with pytest.raises(InputError, match="needs 4 CPUs, and no node has that"):
        _require_room(Resources(num_cpus_for_main_process=4), [{"Resources": {"CPU": 2}}] * 8)


def test_only_a_cluster_is_asked_for_more_trials_than_fit():
    resources = Resources(max_concurrent_trials=64)
    assert [trials_at_a_time(resources, {"CPU": 4}, place) for place in (CLUSTER, "this machine")] == [64, 4]
