"""The cost that `twbr sweep --dry-run` prints."""

import json
from pathlib import Path

import pytest

from twbr_rllib.records.tables import read_table


@pytest.fixture
def cost(twbr, laptop):
    return lambda *arguments: json.loads(twbr("sweep", "study.yaml", *arguments, "--dry-run", "--json")[1])["estimate"]


@pytest.mark.parametrize(
    "change",
    [
        "budget=1200",
        "learner.update_ratio=1",
        "learner.batch_size=512",
        "networks.critics=10",
        "networks.hidden=[256, 256]",
        "audit.episodes=50",
        "audit.end_episodes=50",
        "audit.worst_episodes=50",
    ],
)
def test_more_work_is_estimated_to_take_longer(cost, change):
    assert cost(change)["cpu_hours"] > cost()["cpu_hours"]


def test_seeds_share_their_pretraining_and_shards_share_the_runs(cost):
    one, four, half = cost(), cost("seeds=4"), cost("seeds=4", "--shard", "1/2")
    pretraining = one["pretraining_cpu_hours"]
    assert four["cpu_hours"] - pretraining == pytest.approx(4 * (one["cpu_hours"] - pretraining))
    assert (four["result_bytes"], half["result_bytes"]) == (4 * one["result_bytes"], 2 * one["result_bytes"])


def test_the_estimate_is_near_a_real_runs_steps_and_disk_and_leaves_out_what_has_finished(cost, twbr):
    expected = cost("method=naive")
    assert "A rough estimate for the 1 to run" in twbr("sweep", "study.yaml", "--dry-run")[1]
    assert twbr("run", "study.yaml", "method=naive")[0] == 0
    written = sum(file.stat().st_size for file in Path("results").rglob("*") if file.is_file())
    assert expected["result_bytes"] == pytest.approx(written, rel=0.5)
    assert expected["simulator_steps"] == pytest.approx(
        read_table("results/study", "episodes")["length"].sum(), rel=0.5
    )
    assert (cost("method=naive")["cpu_hours"], cost("method=naive", "seeds=3")["runs"]) == (0, 2)
