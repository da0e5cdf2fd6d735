"""Taking a run's deployed policy away: as ONNX and safetensors, with its certificate."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from twbr_rllib.data.outputs import prepare_output
from twbr_rllib.errors import InputError
from twbr_rllib.experiments.batch.folder import BatchFolder
from twbr_rllib.experiments.batch.ledger import Ledger
from twbr_rllib.experiments.certificate import certificate_of
from twbr_rllib.experiments.folder import ResultsFolder, Row
from twbr_rllib.experiments.summary import MAX_LISTED_RUNS, run_label
from twbr_rllib.linear.files import is_linear_policy
from twbr_rllib.policies.files import StoredPolicy, load_any_policy, save_policy
from twbr_rllib.policies.graphs import onnx_of
from twbr_rllib.policies.history_graphs import history_graph
from twbr_rllib.policies.modes import action_mode
from twbr_rllib.records.files import replacing
from twbr_rllib.records.history import History
from twbr_rllib.records.rows import Status
from twbr_rllib.settings.keys import flatten
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.yaml_text import parse_yaml

ONNX, SAFETENSORS, CERTIFICATE = "policy.onnx", "policy.safetensors", "certificate.json"
HISTORY = "history.onnx"


def export_run(
    folder: ResultsFolder, selectors: Sequence[str], out: Path, *, deterministic: bool, overwrite: bool
) -> dict[str, Any]:
    """Gives the certificate. Its file is removed first and written last, so it never lies beside another policy."""
    ledger = _batch_ledger(folder)
    run = choose_run(folder, selectors)
    policy = _deployed_policy(folder, run)
    if deterministic and action_mode(policy) != "deterministic":
        raise InputError(_why_stochastic(run, ledger))
    certificate = certificate_of(folder, run, policy)
    certificate["interface"] = _interface(run, policy)
    if ledger is not None:
        certificate |= _from_ledger(ledger, policy, certificate["statement"])
    graphs = {ONNX: onnx_of(policy), **_history_graphs(run, policy)}
    own = [*folder.path.glob("*.parquet"), folder.policy(run["run_id"]).parent]
    inputs = [*filter(None, (each.local for each in own)), *_prior_files(run)]
    for name in (ONNX, HISTORY, SAFETENSORS, CERTIFICATE):
        prepare_output(out / name, inputs, overwrite=overwrite)
    for name in (CERTIFICATE, HISTORY):  # an earlier export's history must not outlive its policy
        (out / name).unlink(missing_ok=True)
    for name, graph in graphs.items():
        _write(out / name, graph)
    save_policy(policy, out / SAFETENSORS)
    certificate["sha256"] = {
        name: hashlib.sha256((out / name).read_bytes()).hexdigest() for name in (*graphs, SAFETENSORS)
    }
    _write(out / CERTIFICATE, json.dumps(certificate, indent=2).encode() + b"\n")
    return certificate


def choose_run(folder: ResultsFolder, selectors: Sequence[str]) -> Row:
    """A selector is the start of a run's id, or KEY=VALUE of its settings."""
    runs = sorted(folder.runs().values(), key=run_label)
    if not runs:
        raise InputError(f"{folder.path} holds no runs. Give the folder that `twbr run` or `twbr sweep` wrote.")
    keys = {key for run in runs for key in _settings(run)}
    for key in (selector.partition("=")[0].strip() for selector in selectors if "=" in selector):
        if not any(f"{known}.".startswith(f"{key}.") for known in keys):
            raise InputError(f"`{key}` is not a setting of these runs.{did_you_mean(key, keys)}")
    chosen = [run for run in runs if all(_matches(run, selector) for selector in selectors)]
    if len(chosen) == 1:
        return chosen[0]
    problem = f"{len(chosen)} runs match" if chosen else f"No run matches {' '.join(selectors)}"
    lines = [f"  {run['run_id']}  {run_label(run)}  ({run['status']})" for run in chosen or runs]
    if len(lines) > MAX_LISTED_RUNS:
        lines[MAX_LISTED_RUNS:] = [f"  ... and {len(lines) - MAX_LISTED_RUNS} more, in runs.parquet."]
    raise InputError("\n".join([f"{problem}. After the folder, give a run's id, or settings such as seed=0:", *lines]))


def _matches(run: Row, selector: str) -> bool:
    key, is_setting, text = (part.strip() for part in selector.partition("="))
    if not is_setting:
        return run["run_id"].startswith(key.lower())
    if f", {key}={text}, " in f", {run['variant']}, ":  # as the list of runs prints it
        return True
    settings = _settings(run)
    return key in settings and settings[key] in (text, parse_yaml(text, source=selector))


def _settings(run: Row) -> dict[str, Any]:
    """By dotted key."""
    return {".".join(path): value for path, value in flatten(json.loads(run["settings"])).items()}


def _deployed_policy(folder: ResultsFolder, run: Row) -> StoredPolicy:
    if run["status"] != Status.FINISHED:
        raise InputError(f"The run {run_label(run)} is {run['status']}. Only a finished run has a policy to export.")
    path = folder.policy(run["run_id"])
    script = json.loads(run["settings"])["priors"].get(run["prior"], {}).get("policy")
    if script and not path.exists():
        raise InputError(
            f"This run ended with its prior `{run['prior']}` deployed. That is your own Python code, {script}, which "
            "cannot be written as ONNX. Keep running it, or give the run a larger budget, so that a candidate passes."
        )
    with path.as_file() as file:
        if is_linear_policy(file):
            raise InputError(
                f"A linear policy has no ONNX form. Read {path} with `load_linear_policy` (docs/linear.md)."
            )
        return load_any_policy(file)


def _batch_ledger(folder: ResultsFolder) -> Ledger | None:
    """Reading it completes a commit that was cut short, so a certificate that has lapsed is never exported."""
    if folder.path.local is None or not (batch := BatchFolder(folder.path.local)).exists:
        return None
    ledger = batch.ledger()
    if not any(each.result and len(ledger.missing(each)) < len(each.slots) for each in ledger.rounds):
        raise InputError(f"No round of {batch.path} has been recorded, so nothing is known of any policy. Finish one.")
    return ledger


def _from_ledger(ledger: Ledger, policy: StoredPolicy, statement: str) -> dict[str, Any]:
    proposed = ledger.first_round_of(policy.hash)
    trust = "Its episodes were read from logs, so this holds only if they are true, and none was run twice."
    return {
        "statement": f"{statement} {trust}",
        "batch": {"round": proposed and proposed.number, "action_limit": proposed and proposed.options.limit},
    }


def _why_stochastic(run: Row, ledger: Ledger | None) -> str:
    way_out = "Run again with gate.deterministic=true, which holds the last gate without it."
    if ledger is not None:
        way_out = "Give a round to `twbr batch propose --deterministic`."
    elif json.loads(run["settings"])["gate"].get("deterministic"):
        way_out = "Its deterministic candidate did not pass the last gate. Raise budget or gate.max_episodes."
    return f"This run ended with a stochastic policy, and nothing has tested that without its noise. {way_out}"


def _interface(run: Row, policy: StoredPolicy) -> dict[str, Any]:
    return {
        "observation_size": len(policy.observation_mean),
        "history": _history_length(run),
        "observation_parts": json.loads(run["observation_parts"] or "null"),
        "action_low": policy.action_low.tolist(),
        "action_high": policy.action_high.tolist(),
    }


def _history_length(run: Row) -> int:
    return json.loads(run["settings"]).get("history", 1)


def _history_graphs(run: Row, policy: StoredPolicy) -> dict[str, bytes]:
    history = History.of_size(len(policy.observation_mean), _history_length(run), len(policy.action_low))
    return {HISTORY: history_graph(history)} if history.length > 1 else {}


def _prior_files(run: Row) -> list[Path]:
    return [Path(prior["path"]) for prior in json.loads(run["settings"])["priors"].values() if prior["path"]]


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)
