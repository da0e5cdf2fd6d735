"""The files in cluster/, checked as far as is possible without a cloud, Kubernetes or Docker."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import ray
import typer
from ruamel.yaml import YAML

from twbr_rllib.cli.main import build_app
from twbr_rllib.records.tables import read_table
from twbr_rllib.settings.sweep import load_sweep

ROOT = Path(__file__).parents[2]
CLUSTER, BIN = ROOT / "cluster", Path(sys.executable).parent


def load(name):
    return YAML(typ="safe").load(CLUSTER / name)


def assert_shellcheck_passes(script):
    done = subprocess.run([BIN / "shellcheck", "--shell=bash", "-"], input=script, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def parsed_ray_start(words):
    from ray.scripts.scripts import start

    return start.make_context("start", words).params


def parsed_sweep(words):
    """Raises for a flag or a setting that `twbr sweep` would refuse."""
    found = typer.main.get_command(build_app()).commands["sweep"].make_context("sweep", words).params
    load_sweep("demo", list(found["overrides"]))
    return found


def slurm_task(number, count, folder=BIN):
    """The variables that sbatch sets."""
    task = {"SLURM_ARRAY_TASK_ID": str(number), "SLURM_ARRAY_TASK_COUNT": str(count), "SLURM_CPUS_PER_TASK": "1"}
    return os.environ | task | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize("name", ["local.sh", "slurm.sh"])
def test_a_script_passes_shellcheck(name):
    assert_shellcheck_passes((CLUSTER / name).read_text())


@pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")
def test_the_autoscalers_file_fits_rays_schema_and_flags():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(load("autoscaler.yaml"))
    validate_config(config)
    assert (config["auth_mode"], config["head_setup_commands"], config["worker_setup_commands"]) == ("token", [], [])
    commands = [config[f"{node}_start_ray_commands"][-1] for node in ("head", "worker")]
    assert_shellcheck_passes("\n".join(commands))
    head, worker = (parsed_ray_start(shlex.split(command.partition("ray start")[2])) for command in commands)
    assert worker["address"].endswith(f":{head['port']}")


def test_the_rayjob_names_our_ray_and_keeps_everything_on_a_volume_of_every_pod():
    job = load("rayjob.yaml")["spec"]
    cluster, sweep = job["rayClusterSpec"], parsed_sweep(shlex.split(job["entrypoint"].removeprefix("twbr sweep")))
    assert (cluster["rayVersion"], cluster["authOptions"]["mode"]) == (ray.__version__, "token")
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = group["template"]["spec"]
        [container], [volume] = pod["containers"], pod["volumes"]
        [mount] = container["volumeMounts"]
        assert mount["name"] == volume["name"]
        assert all(Path(sweep[key]).is_relative_to(mount["mountPath"]) for key in ("file", "out", "cache_dir"))
        start = parsed_ray_start([f"--{name}={value}" for name, value in group["rayStartParams"].items()])
        assert 1 <= start["num_cpus"] <= int(container["resources"]["limits"]["cpu"])


def test_the_image_copies_what_the_package_is_built_from():
    lines = (CLUSTER / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    assert_shellcheck_passes("\n".join(line[4:] for line in lines if line.startswith(("RUN ", "ARG "))))
    copied = {source for line in lines if line.startswith("COPY ") for source in line.split()[1:-1]}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = {Path(folder).parts[0] for folder in project["tool"]["setuptools"]["package-dir"].values()}
    assert copied == {"pyproject.toml", "constraints.txt", project["project"]["readme"], *folders}


@pytest.mark.parametrize(("variables", "shard"), [({}, "3/4"), ({"SHARDS": "16"}, "3/16")])
def test_a_slurm_task_asks_for_its_shard_with_a_token_of_its_own(tmp_path, variables, shard):
    (tmp_path / "twbr").write_text('#!/bin/sh\nprintf "%s\\n" "$RAY_AUTH_TOKEN" "$@"')
    (tmp_path / "twbr").chmod(0o755)
    command = [CLUSTER / "slurm.sh", "my study.yaml", "shift.level=[0, 1]", "--out", "shared results"]
    printed = subprocess.check_output(command, env=slurm_task(3, 4, tmp_path) | variables, text=True)
    token, name, *words = printed.splitlines()
    sweep = parsed_sweep(words)
    assert re.fullmatch("[0-9a-f]{64}", token)
    assert (name, sweep["shard"], sweep["out"], sweep["no_mlflow"]) == ("sweep", shard, "shared results", True)


@pytest.mark.ray
@pytest.mark.slow
def test_two_slurm_tasks_fill_one_folder(laptop, tmp_path):
    command = [CLUSTER / "slurm.sh", "study.yaml", "seeds=3", "--out", "out", "--cache-dir", tmp_path / "cache"]
    tasks = [subprocess.Popen(command, env=slurm_task(number, 2)) for number in range(2)]
    assert [task.wait() for task in tasks] == [0, 0]
    runs = read_table("out", "runs")
    assert (sorted(runs["seed"]), set(runs["status"])) == ([0, 1, 2], {"finished"})
    assert not Path("out/mlflow.db").exists()
