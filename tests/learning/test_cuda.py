"""What only a GPU can show. Each check also runs on the CPU, so that a mistake in the test itself cannot hide."""

import os
import subprocess
import sys

import pytest
import torch

from tests.learning.toy import toy_networks
from twbr_rllib.checkpoints.file import dump_checkpoint
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.learning.fast_gradients import FastGradients
from twbr_rllib.learning.gradients import Anchor, ReferenceGradients
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.derivation import with_derived
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.learning import LearnerSettings
from twbr_rllib.settings.resolve import resolve_run

NEEDS_A_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="this machine has no GPU")
DRONE = {
    "env": "twbr/Drone-v0",
    "data.rows": 3000,
    "budget": 640,
    "method": "twbr_no_monitor",
    "audit.episodes": 20,
    "pretrain": {"cloning_updates": 500, "offline_updates": 0},
    "mismatch": {"hidden": [32, 32], "pretrain_updates": 500},
}
GO_ON_WITHOUT_A_GPU = """
import sys, torch
from pathlib import Path
from tests.learning.test_cuda import drone_run
from twbr_rllib.checkpoints.file import load_checkpoint

assert not torch.cuda.is_available()
folder = Path(sys.argv[1])
run, learner = drone_run(folder, "cpu")
load_checkpoint((folder / "checkpoint").read_bytes(), run=run, learner=learner)
print(learner.candidate().hash)
while not run.done:
    run.step()
print(run.steps)
"""


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_A_GPU)], scope="module")
def device(request):
    return request.param


def drone_run(cache, device):
    settings = with_derived(resolve_run(DRONE), cache)
    env, learner = make_env(settings), build_learner(settings, cache, device=device)
    return Run(settings, describe(env).max_episode_steps, learner, LocalEpisodes(env)), learner


@pytest.fixture(scope="module")
def finished(device, tmp_path_factory):
    """The run, the folder with its checkpoint from near the end, and its candidate there."""
    folder = tmp_path_factory.mktemp(device)
    run, learner = drone_run(folder, device)
    while run.steps < 0.9 * DRONE["budget"]:
        run.step()
    (folder / "checkpoint").write_bytes(dump_checkpoint(run, learner))
    candidate = learner.candidate()
    while not run.done:
        run.step()
    return run, folder, candidate


@pytest.mark.parametrize("extra", [{}, {"entropy": {"temperature": 2}, "cloning_weight": 3}])
def test_the_gradients_are_autograds_on_the_cpu(device, extra):
    torch.manual_seed(0)
    drawn, found = (torch.randn(64, 8), torch.randn(64, 2), torch.rand(64)), []
    for kind, place in ((FastGradients, device), (ReferenceGradients, "cpu")):
        networks, prior = toy_networks(hidden=(64, 64)).to(place), toy_networks(1).to(place).actor
        rows, noise, weights = (tensor.to(place) for tensor in drawn)
        gradients, batch = kind(networks, LearnerSettings(batch_size=64, **extra)), PackedRows(rows, 2)
        gradients.of_critics(batch, weights, noise)
        gradients.of_actor(batch, 8, Anchor([prior]), prior(batch.observations)[0].detach(), 0.01, noise)
        found.append([network.flat.grad.cpu() for network in (networks.critics, networks.actor)])
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)


def test_a_short_run_improves_on_its_prior_with_old_and_imagined_rows(finished):
    run, _, _ = finished
    assert run.summary().final_return > run.summary().prior_return
    assert min(run.history.progress[-1].admit_rate, run.history.progress[-1].model_trust) > 0


def test_its_checkpoint_opens_and_goes_on_where_there_is_no_gpu(finished):
    _, folder, candidate = finished
    command, variables = [sys.executable, "-c", GO_ON_WITHOUT_A_GPU, folder], {"CUDA_VISIBLE_DEVICES": ""}
    ended = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert ended.stdout.split() == [candidate.hash, "640"], ended.stderr
