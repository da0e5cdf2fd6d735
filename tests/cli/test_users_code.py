"""Environments as people write them."""

import pytest

from tests.algorithm.tiny import TINY
from twbr_rllib.records.folder import ResultsFolder

SOURCE = """
import sys
import gymnasium
import numpy as np

class Legacy(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, exits):
        self.exits = exits

    def reset(self, *, seed=None, options=None):
        self.random = np.random.RandomState(seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if self.exits == "step":
            sys.exit(0)
        return np.float32([self.random.rand()]), 1.0, False, False, {}

class Part:
    def __init__(self, scale=1):
        pass

def make(exits=None, allocates=None):
    if allocates:
        __import__(allocates).empty(10**17)
    if exits == "make":
        sys.exit()
    return gymnasium.wrappers.TimeLimit(Legacy(exits), 5)
"""


@pytest.fixture
def study(twbr, tmp_path):
    code, data, file = tmp_path / "legacy.py", tmp_path / "old.parquet", tmp_path / "study.yaml"
    code.write_text(SOURCE)
    assert twbr("collect", "--env=legacy:make", "--code", code, "--policy=random", "--steps=50", "--out", data)[0] == 0
    file.write_text(repr(TINY | {"env": "legacy:make", "code": [code.name], "data": data.name, "budget": 100}))
    return file


@pytest.fixture
def run(twbr, study, tmp_path):
    return lambda *overrides: twbr("run", study, "method=naive", *overrides, "--out", tmp_path / "out")


def test_an_environment_may_seed_numpys_legacy_generator(run):
    assert run()[0] == 0


def test_an_environment_that_exits_in_a_step_fails_its_run(run, tmp_path):
    status, _, error = run("env_config.exits=step")
    assert status == 2
    assert "raised SystemExit at step 1" in error
    assert [row["status"] for row in ResultsFolder(tmp_path / "out").runs().values()] == ["failed"]


def test_an_exit_elsewhere_in_the_users_code_is_no_success(run):
    status, _, error = run("env_config.exits=make")
    assert status == 2
    assert "legacy.py, line 29, called sys.exit(None)" in error


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_running_out_of_memory_is_a_clear_error(run, library):
    status, _, error = run(f"env_config.allocates={library}")
    assert (status, "Out of memory" in error) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["replay.weight={type: 'legacy:Part', scael: 1}"], "unexpected keyword argument 'scael'"),
        (["mismatch.estimator=legacy:Part"], "has no method `fit`"),
        (["learner.loss_term=legacy:Part"], "has no method `adjust`, `critic_loss`"),
        (["method=oracle"], "The oracle cannot score this data"),
    ],
)
def test_a_part_that_cannot_work_is_refused_before_ray_starts(study, twbr, tmp_path, arguments, message):
    status, _, error = twbr("sweep", study, *arguments, "--dry-run", "--out", tmp_path / "out")
    assert (status, message in error) == (2, True)
