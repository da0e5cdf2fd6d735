"""Checks each node of a cluster before the first trial, since a fault there would otherwise show hours later."""

import os
import sys
import uuid
from collections.abc import Callable, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import ray
from ray.exceptions import GetTimeoutError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from twbr_rllib.errors import InputError
from twbr_rllib.records.storage import Location
from twbr_rllib.settings.paths import content_key
from twbr_rllib.settings.resources import Resources

if TYPE_CHECKING:  # the nodes import this module, and should not wait for the rest
    from twbr_rllib.sweep.preflight import CheckedSweep

SUBMITTED_RUNS = "TWBR_SUBMITTED_RUNS"  # in a job's environment: the `runs_key` on the machine that submitted it
SECONDS_TO_ANSWER = 300

Node = dict[str, Any]  # as `ray.nodes` gives it


def check_nodes(checked: "CheckedSweep") -> None:
    """Raises InputError for a node that could not run a trial as this one would. Needs a connection to Ray."""
    from twbr_rllib.sweep.plan import RECORDED_PACKAGES, input_files

    nodes = _working_nodes()
    _require_room(checked.sweep.keys.resources, nodes)
    versions = _versions(RECORDED_PACKAGES)
    sizes = {file: file.stat().st_size for file in input_files(checked.plan.runs)}
    probe = Location.of(checked.folder.path) / f".probe-{uuid.uuid4().hex}"
    probe.write_bytes(b"")
    try:
        problems = _ask(nodes, _problem_here, versions, sizes, probe, checked.cache_dir)
    finally:
        probe.unlink()
    left = {node["NodeID"] for node in _working_nodes()}  # Ray goes on listing a lost node for some seconds
    found = [
        f"Node {_name(node)} {problem}"
        for node, problem in zip(nodes, problems, strict=True)
        if problem and node["NodeID"] in left
    ]
    if found:
        raise InputError(found[0] + (f" {len(found)} of the {len(nodes)} nodes have a problem." * (len(found) > 1)))
    if os.environ.get(SUBMITTED_RUNS, runs_key(checked)) != runs_key(checked):
        print(
            "The runs have other ids here than on the machine that submitted them, so a release, a simulator or a "
            "recipe's data differs. Their results will not be mixed with that machine's.",
            file=sys.stderr,
        )


def runs_key(checked: "CheckedSweep") -> str:
    return content_key(sorted(run.identity.run_id for run in checked.plan.runs))


def _working_nodes() -> list[Node]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def _require_room(resources: Resources, nodes: list[Node]) -> None:
    """The cluster's total may be enough, and Tune would still wait for ever."""
    for bundle in resources.bundles():
        if not any(all(node["Resources"].get(kind, 0) >= amount for kind, amount in bundle.items()) for node in nodes):
            needs = " and ".join(f"{amount:g} {kind}s" for kind, amount in bundle.items())
            raise InputError(f"One process of a trial needs {needs}, and no node has that. Ask for less in resources.")


def _ask(nodes: list[Node], question: Callable[..., str | None], *arguments: Any) -> list[str | None]:
    task = ray.remote(num_cpus=0, max_retries=1)(question)  # on a lost node, the retry lasts until Ray knows of it
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    answers = [task.options(scheduling_strategy=place).remote(*arguments) for place in places]
    ray.wait(answers, num_returns=len(answers), timeout=SECONDS_TO_ANSWER)
    return [_received(answer) for answer in answers]


def _received(answer: Any) -> str | None:
    try:
        return ray.get(answer, timeout=1)
    except GetTimeoutError:
        return f"did not answer within {SECONDS_TO_ANSWER} s. Check its load and its storage, or remove it."
    except RayError as error:
        cause = str(error).strip().splitlines()[-1]
        return f"cannot run twbr ({cause}). Install the same release of twbr-rllib on every node."


def _name(node: Node) -> str:
    return f"{node['NodeManagerAddress']} ({node['NodeManagerHostname']})"


def _problem_here(versions: dict[str, str], sizes: dict[Path, int], probe: Location, cache_dir: Path) -> str | None:
    return _other_versions(versions) or _unreachable_storage(probe) or _missing_file(sizes) or _no_cache(cache_dir)


def _versions(packages: Sequence[str]) -> dict[str, str]:
    """Without the build, so that a head with torch for CPUs matches workers with torch for GPUs."""

    def installed(package: str) -> str:
        try:
            return version(package).partition("+")[0]
        except PackageNotFoundError:
            return "missing"

    return {package: installed(package) for package in packages}


def _other_versions(expected: dict[str, str]) -> str | None:
    here = _versions(list(expected))
    others = [f"{name} {here[name]} in place of {wanted}" for name, wanted in expected.items() if here[name] != wanted]
    return f"has {', '.join(others)}. Install the same versions on every node." if others else None


def _unreachable_storage(probe: Location) -> str | None:
    """A folder of the same name on the node's own disk lacks the probe."""
    own = probe.parent / f"{probe.name}-{uuid.uuid4().hex}"
    try:
        if not probe.exists():
            return f"cannot see {probe.parent}. Give an --out that all nodes share, or an S3 URI."
        own.write_bytes(b"")
        own.unlink()
    except InputError as error:
        return f"cannot use the storage. {error}"
    return None


def _missing_file(sizes: dict[Path, int]) -> str | None:
    for file, size in sizes.items():
        if not os.access(file, os.R_OK) or file.stat().st_size != size:
            return (
                f"does not have this machine's {file}. Put it in a folder that all nodes share, or give the "
                "dashboard's URL as --address, which ships the files."
            )
    return None


def _no_cache(folder: Path) -> str | None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        return f"cannot write the cache {folder} ({error.strerror}). Give a --cache-dir that every node can write."
    return None
