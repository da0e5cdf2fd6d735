"""Taking a run's deployed policy away: as ONNX and safetensors, with its certificate."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from twbr_rllib.batch.folder import BatchFolder
from twbr_rllib.batch.ledger import Ledger
from twbr_rllib.data.outputs import prepare_output
from twbr_rllib.errors import InputError
from twbr_rllib.export.certificate import certificate_of
from twbr_rllib.export.example import example
from twbr_rllib.linear.files import is_linear_policy
from twbr_rllib.policies.external import ExternalPolicy
from twbr_rllib.policies.files import StoredPolicy, load_any_policy, save_policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.history_graphs import history_graph
from twbr_rllib.policies.imported import ImportedPolicy, session_of, zero_state
from twbr_rllib.policies.modes import action_mode
from twbr_rllib.policies.onnx_file import has_a_graph, is_self_contained, onnx_of
from twbr_rllib.policies.residual import ResidualPolicy, controller_of
from twbr_rllib.records.files import write_atomically
from twbr_rllib.records.folder import ResultsFolder, Row
from twbr_rllib.records.history import ObservationHistory
from twbr_rllib.records.rows import Answer, Status
from twbr_rllib.sweep.summary import certify_command, choose_run, run_label

ONNX, SAFETENSORS, CERTIFICATE = "policy.onnx", "policy.safetensors", "certificate.json"
HISTORY, CORRECTION, EXAMPLE = "history.onnx", "correction.onnx", "example.py"

Exportable = GaussianPolicy | ImportedPolicy | ResidualPolicy


def export_run(
    folder: ResultsFolder, selectors: Sequence[str], out: Path, *, deterministic: bool, overwrite: bool
) -> dict[str, Any]:
    """Gives the certificate. Its file is removed first and written last, so it never lies beside another policy."""
    ledger = _batch_ledger(folder)
    run = choose_run(folder, selectors)
    policy = _deployed_policy(folder, run)
    certificate = certificate_of(folder, run, policy)
    if deterministic and action_mode(policy) != "deterministic":
        raise InputError(_why_stochastic(folder, run, certificate["prior"], ledger))
    certificate["interface"] = _interface(run, policy)
    if ledger is not None:
        certificate |= _from_ledger(ledger, policy, certificate["statement"])
    graphs = {**_own_files(policy, certificate["interface"]), **_history_graphs(run, policy)}
    own = [*folder.path.glob("*.parquet"), folder.policy(run["run_id"]).parent]
    inputs = [*filter(None, (each.local for each in own)), *_prior_files(run)]
    for name in (*graphs, ONNX, CORRECTION, HISTORY, SAFETENSORS, CERTIFICATE):
        prepare_output(out / name, inputs, overwrite=overwrite)
    for name in (CERTIFICATE, ONNX, CORRECTION, HISTORY):  # no graph of an earlier export may outlive its policy
        (out / name).unlink(missing_ok=True)
    for name, graph in graphs.items():
        write_atomically(out / name, graph)
    save_policy(policy, out / SAFETENSORS)
    certificate["sha256"] = {
        name: hashlib.sha256((out / name).read_bytes()).hexdigest() for name in (*graphs, SAFETENSORS)
    }
    write_atomically(out / CERTIFICATE, json.dumps(certificate, indent=2).encode() + b"\n")
    return certificate


def _deployed_policy(folder: ResultsFolder, run: Row) -> Exportable:
    if run["status"] != Status.FINISHED:
        raise InputError(f"The run {run_label(run)} is {run['status']}. Only a finished run has a policy to export.")
    path = folder.policy(run["run_id"])
    prior = json.loads(run["settings"])["priors"].get(run["prior"], {})
    if (script := prior.get("policy")) and not path.exists():
        raise _nothing_to_export(folder, run)
    with path.as_file() as file:
        if is_linear_policy(file):
            raise InputError(
                f"A linear policy has no ONNX form. Read {path} with `load_linear_policy` (docs/linear.md)."
            )
        policy = load_any_policy(file)
    # No file holds the noise that was added to Python code, and without it this is another policy.
    is_bare = isinstance(policy, ResidualPolicy) and policy.correction is None
    if isinstance(policy, ExternalPolicy) or not has_a_graph(policy) or (is_bare and script and prior["noise"]):
        raise _nothing_to_export(folder, run)
    return policy


def _nothing_to_export(folder: ResultsFolder, run: Row) -> InputError:
    script = json.loads(run["settings"])["priors"][run["prior"]]["policy"]
    own = f"your own Python code, {script}, which cannot be written as ONNX" if script else "your own controller"
    sentences = [
        f"This run ended with its prior `{run['prior']}` deployed. That is {own}.",
        run["statement"],
        _certify_advice(folder, run) or "Keep running it.",
    ]
    return InputError(" ".join(filter(None, sentences)))


def _own_files(policy: Exportable, interface: dict[str, Any]) -> dict[str, bytes]:
    if is_self_contained(policy):
        return {ONNX: onnx_of(policy)}
    is_stochastic = action_mode(policy) == "stochastic"
    return {CORRECTION: onnx_of(policy), EXAMPLE: example(CORRECTION, interface, has_noise=is_stochastic).encode()}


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


def _why_stochastic(folder: ResultsFolder, run: Row, prior: str | None, ledger: Ledger | None) -> str:
    settings = json.loads(run["settings"])
    given = settings["priors"][prior] if prior else {}
    if advice := _certify_advice(folder, run) if settings["gate"].get("deterministic") else None:
        way_out = f"A policy that needs none is better so far. {advice}"
    elif given.get("path") or given.get("policy"):
        way_out = f"It is the prior `{prior}`. Run again with priors.{prior}.noise=0."
    elif ledger is not None:
        way_out = "Give a round to `twbr batch propose --deterministic`."
    elif settings["gate"].get("deterministic"):
        way_out = "Its deterministic candidate did not pass the last gate. Raise budget or gate.max_episodes."
    else:
        way_out = "It ran with gate.deterministic=false. Run again with the default, which is true."
    return f"This run ended with a stochastic policy, and nothing has tested that without its noise. {way_out}"


def _certify_advice(folder: ResultsFolder, run: Row) -> str | None:
    if run["answer"] != Answer.BETTER_SO_FAR:
        return None
    return f"To certify the new policy, so that it can be exported: {certify_command(folder, run)}"


def _interface(run: Row, policy: Exportable) -> dict[str, Any]:
    controller, state = controller_of(policy), zero_state(session_of(onnx_of(policy)))
    return {
        "observation_size": policy.observation_size,
        "state_size": sum(each.size for each in state.values()),
        "controller": controller.name if isinstance(controller, ExternalPolicy) else None,
        "history": _history_length(run),
        "observation_parts": json.loads(run["observation_parts"] or "null"),
        "action_low": policy.action_low.tolist(),
        "action_high": policy.action_high.tolist(),
    }


def _history_length(run: Row) -> int:
    return json.loads(run["settings"]).get("history", 1)


def _history_graphs(run: Row, policy: Exportable) -> dict[str, bytes]:
    history = ObservationHistory.of_size(policy.observation_size, _history_length(run), len(policy.action_low))
    return {HISTORY: history_graph(history)} if history.length > 1 else {}


def _prior_files(run: Row) -> list[Path]:
    return [Path(prior["path"]) for prior in json.loads(run["settings"])["priors"].values() if prior["path"]]
