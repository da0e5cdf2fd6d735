"""What a job ships, unpacked as a node would and with the user's own files gone."""

import shutil
import socket
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from twbr_rllib.cli.sweep import check
from twbr_rllib.errors import InputError
from twbr_rllib.sweep.job_archive import MAX_MEGABYTES, pack
from twbr_rllib.sweep.jobs import _tracking_variables


def labels(checked):
    return [(one.run_id, one.sweep, one.settings, one.variant) for one in (run.identity for run in checked.plan.runs)]


@pytest.fixture
def round_trip(laptop, tmp_path, monkeypatch):
    """The sweep as it is checked on the laptop, and on a node."""
    if sys.platform != "linux":
        pytest.skip("a cluster's nodes run Linux")

    def run(file, *overrides):
        here = check(file, list(overrides), None)
        archive = pack(here, overrides)
        zipfile.ZipFile(archive.file).extractall(tmp_path / "node")
        monkeypatch.chdir(tmp_path / "node")
        shutil.rmtree(laptop)
        return labels(here), labels(check(archive.arguments[0], archive.arguments[1:], None))

    return run


def test_relative_paths_and_patterns_give_the_same_runs_and_variants(round_trip):
    shutil.copy("logs/calm.parquet", "twice.parquet")
    grid = "grid: {data: [logs/*.parquet, [twice.parquet, logs/calm.parquet]], gate.epsilon: [10%, 0.5]}"
    Path("wide.yaml").write_text(f"extends: study.yaml\nseeds: 2\n{grid}")
    here, there = round_trip("wide.yaml", "budget=[600, 700]")
    assert (len(here), there) == (16, here)


@pytest.mark.parametrize(
    ("text", "overrides"),
    [
        ("data: '{home}/study/logs/*.parquet'\ncode: ~/ledge.py", []),
        ("cases: [{{Data.paths: ['~/study/logs/calm.parquet']}}]", []),
        ("methods: {{own: {{code: '{home}/ledge.py'}}}}\nmethod: own", []),
        ("", ["data=logs/calm.parquet", "code=[~/ledge.py]", "seeds=2"]),
        ("", ["grid.data=[logs/calm.parquet]", "name=it's $HOME"]),
        ("", ["cases=[{data: ../study/logs/calm.parquet}]"]),
        ("search: {{samples: 3, space: {{kl.weight: {{loguniform: [0.01, 1]}}}}}}", []),
    ],
)
def test_paths_of_every_form_give_the_same_run_ids(round_trip, laptop, monkeypatch, text, overrides):
    monkeypatch.setenv("HOME", str(laptop))
    (laptop / "other").mkdir()
    (laptop / "other" / "top.yaml").write_text(f"extends: ../study/study.yaml\n{text.format(home=laptop)}")
    here, there = round_trip("../other/top.yaml", *overrides)
    assert [run[:2] for run in there] == [run[:2] for run in here]
    assert "/proc/" not in str(there)


def test_a_prior_takes_its_external_weights_along(round_trip):
    weights = onnx.numpy_helper.from_array(np.zeros((2, 1), np.float32), "w")
    shapes = [onnx.helper.make_tensor_value_info(name, 1, ["n", size]) for name, size in (("x", 2), ("y", 1))]
    graph = onnx.helper.make_graph([onnx.helper.make_node("MatMul", "xw", "y")], "g", shapes[:1], shapes[1:], [weights])
    model = onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 17)])
    onnx.save(model, "prior.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    here, there = round_trip("study.yaml", "priors.mine.path=prior.onnx")
    assert there == here


def test_a_file_that_env_config_names_goes_along_and_its_neighbours_stay(round_trip):
    for name in ("model.xml", ".env"):
        Path(name).write_text("text")
    round_trip("study.yaml", "env_config={flag: model.xml, fault: .}")
    assert sorted(file.name for file in Path().rglob("*") if file.is_file()) == [
        "calm.parquet",
        "ledge.py",
        "model.xml",
        "twbr-job.yaml",
    ]


def test_files_over_the_limit_are_refused_with_a_way_out(laptop):
    with Path("mesh.stl").open("wb") as file:
        file.truncate(MAX_MEGABYTES * 10**6 + 1)
    with pytest.raises(InputError, match=r"largest is mesh\.stl.*--address auto"):
        pack(check("study.yaml", ["env_config.flag=mesh.stl"], None), [])


@pytest.mark.parametrize(
    "uri",
    ["https://me:hunter2@server", "https://server?token=hunter2", "postgresql://me:hunter2@server", "sqlite:///a"],
)
def test_only_a_plain_tracking_url_goes_with_a_job(monkeypatch, capsys, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert _tracking_variables() == {}
    assert "hunter2" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("http://127.0.0.1:{}", "did not answer"),
        (" HTTP://127.0.0.1:{}/#/overview", "at http://127.0.0.1:{} did not answer"),
        ("127.0.0.1:{}", "URL"),
        ("http://me:hunter2@127.0.0.1:{}", "URL"),
        ("http://127.0.0.1:{}?token=hunter2", "URL"),
    ],
)
def test_an_address_that_is_no_job_server_is_refused(twbr, monkeypatch, address, message):
    monkeypatch.setattr("ray.dashboard.modules.dashboard_sdk.get_auth_headers_if_auth_enabled", lambda headers: {})
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        port = closed_port.getsockname()[1]
        status, _, err = twbr("job", "list", "--address", address.format(port))
    assert (status, message.format(port) in err, "hunter2" in err) == (2, True, False)
