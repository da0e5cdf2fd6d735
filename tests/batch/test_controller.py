"""Rounds on top of the user's own controller, which twbr does not run."""

import csv
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.batch.conftest import Desk
from tests.residual import oven
from tests.residual.test_policy import corrected
from twbr_rllib.policies.external import ExternalPolicy
from twbr_rllib.policies.files import save_policy
from twbr_rllib.policies.imported import session_of

PAGE = Path(__file__).parents[2] / "docs" / "batch.md"
LIMITS = {"observations": {"air": [None, oven.LIMIT]}}
PI = {"policy": "tests.residual.oven:PI"}
VALUES = oven.SMALL | {
    "env": {"action_low": [0], "action_high": [100], "max_episode_steps": oven.STEPS},
    "data": {"paths": "old.csv", "columns": oven.COLUMNS},
    "priors": {"plc": {"external": True}},
    "limits": LIMITS,
}


@pytest.fixture
def operator(twbr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    oven.log().to_csv("old.csv", index=False)
    return Desk(twbr)


def init(operator, **changes):
    Path("oven.yaml").write_text(json.dumps(VALUES | changes))
    operator.json("batch", "init", "oven.yaml", "--out", "rig", "--episodes", 20, "--rounds", 4)


def played(folder, line):
    """With two decimals, as a historian would keep it."""
    session = line["policy"] and session_of((folder / line["policy"]).read_bytes())
    noise = iter(np.loadtxt(folder / line["noise"], np.float32, ndmin=2) if line["noise"] else ())
    pi, state, commands, documented = oven.PI(), {}, [], {"np": np}
    exec(re.search(r"^def step\(.*?(?=^```)", PAGE.read_text(), re.MULTILINE | re.DOTALL)[0], documented)

    def act(observation):
        action, command = documented["step"](session or None, pi, observation, next(noise, None), state)
        commands.append(command[0])
        return action

    rows = pd.DataFrame(
        oven.play(oven.make(), act, int(line["episode"]) + 100), columns=["air", "element", "power", "reward"]
    )
    return rows.assign(bake=line["episode"], command=commands).round(2)


def next_round(operator):
    folder = Path(operator.do("propose")["folder"])
    plan = list(csv.DictReader((folder / "plan.csv").read_text().splitlines()))
    return plan, pd.concat([played(folder, line) for line in plan])


def upload(log):
    log.to_csv("day.csv", index=False)
    return "day.csv"


def test_a_controller_that_is_known_only_by_name_gets_a_certified_correction(operator):
    init(operator)
    plan, log = next_round(operator)
    assert {line["policy"] for line in plan} == {""}
    operator.do("record", upload(log.drop(columns="command")))
    status, _, errors = operator.twbr("export", "rig", "--out", "deploy")
    assert (status, "That is your own controller" in errors) == (2, True)

    plan, log = next_round(operator)
    text = " ".join(Path("rig/rounds/2/plan.txt").read_text().split())
    assert "× your controller alone" in text
    assert "strays from the prior's command by at most 15 in `power`" in text
    assert "needs one for each of 1 action" in operator.refusal("record", upload(log.drop(columns="command")))
    assert "refused" in operator.refusal("record", upload(log.assign(command=log["command"] + 3)))
    result, hottest = operator.do("record", upload(log)), log["air"].max()
    while result["answer"] != "certified":
        _, log = next_round(operator)
        result, hottest = operator.do("record", upload(log)), max(hottest, log["air"].max())
    assert hottest <= oven.LIMIT

    assert operator.json("export", "rig", "--out", "deploy")["interface"]["controller"] == "plc"
    wrapped = runpy.run_path("deploy/example.py")["corrected"]
    ours, alone = (sum(row[-1] for row in oven.play(oven.make(), act, 0)) for act in (wrapped(oven.PI()), oven.PI()))
    assert ours > 0.95 * alone  # both are negative


def test_a_python_controller_runs_under_the_limits_from_the_first_round(operator):
    init(operator, priors={"pi": PI}, limits=LIMITS | {"action_change": 0.3})
    plan, log = next_round(operator)
    assert {line["policy"] for line in plan} == {"prior-pi.onnx"}
    assert "refused" in operator.refusal("record", upload(log.assign(power=log["command"])))
    log.loc[(log["bake"] == "1") & (log.index == 5), "air"] = 213  # and the log goes on
    assert operator.do("record", upload(log))["round_failures"] == 1
    assert pd.read_parquet("rig/episodes.parquet").query("failed")["length"].tolist() == [5]


def test_a_folder_goes_on_from_an_earlier_correction_whatever_else_the_log_holds(operator):
    save_policy(corrected(ExternalPolicy("plc", "0"), bias=0.1), "first.safetensors")
    init(operator, priors={"plc": {"external": True, "path": "first.safetensors"}}, limits={})
    _, log = next_round(operator)
    assert (log["power"] - log["command"]).mean() == pytest.approx(20 * np.tanh(0.1), abs=0.01)
    assert "no `command` at step 3" in operator.refusal(
        "record", upload(log.assign(command=log["command"].mask(log.index == 3)))
    )
    log.loc[log.index == 0, ["command", "power"]] = 140, 100  # the controller's output may pass the valve's range
    assert operator.do("record", upload(log.assign(commanded_by="night shift")))["closed"]


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"pi": PI, "cloned": {}}, "List it alone"),
        ({"pi": PI | {"noise": 0.1}}, "Remove its noise"),
        ({"plc": {"external": True}, "cloned": {}}, "list it alone"),
    ],
)
def test_a_controller_of_the_users_is_the_only_prior_and_runs_as_it_is(operator, priors, message):
    Path("oven.yaml").write_text(json.dumps(VALUES | {"priors": priors}))
    status, _, errors = operator.twbr("batch", "init", "oven.yaml", "--out", "rig")
    assert (status, message in errors) == (2, True)
