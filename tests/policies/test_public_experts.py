"""Weights in a layout of their own become a policy through a few lines of the user's code."""

import json
import statistics

import pytest

WRAPPER = """
import numpy as np

net = dict(np.load({path!r}))

def act(observation):
    hidden = (observation - net["obs_mean"].ravel()) / net["obs_std"].ravel()
    for layer in "01":
        hidden = np.tanh(hidden @ net["w" + layer] + net["b" + layer])
    return hidden @ net["w2"] + net["b2"]
"""


@pytest.mark.parametrize(("task", "published"), [("HalfCheetah", 4130), ("Hopper", 3730), ("Walker2d", 5100)])
def test_a_public_expert_earns_its_published_return(twbr, public_data, tmp_path, task, published):
    code = tmp_path / f"expert_{task.lower()}.py"
    code.write_text(WRAPPER.format(path=str(public_data / f"cs285_{task.lower()}_expert.npz")))
    options = ["--env", f"{task}-v5", "--code", code, "--episodes", 5, "--deterministic", "--json"]
    status, out, _ = twbr("evaluate", f"{code.stem}:act", *options)
    assert status == 0
    # The median, since the walker sometimes falls.
    assert statistics.median(json.loads(out)["returns"]) == pytest.approx(published, rel=0.1)
