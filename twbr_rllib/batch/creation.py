"""`twbr batch init`: from a settings file to a folder that holds all that its rounds will need."""

import json
import os
import platform
from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors.torch import save_file

from twbr_rllib.batch import store
from twbr_rllib.batch.folder import BatchFolder
from twbr_rllib.batch.ledger import Ledger, Standing
from twbr_rllib.batch.outlook import Outlook, outlook
from twbr_rllib.batch.session import DYNAMICS, NETWORKS, Session
from twbr_rllib.batch.suitability import for_rounds, only_cell
from twbr_rllib.batch.timing import offline_timing
from twbr_rllib.batch.wording import Message, paragraphs
from twbr_rllib.data.loading import load_offline, system_of
from twbr_rllib.data.outputs import prepare_output
from twbr_rllib.data.summary import columns_note
from twbr_rllib.errors import InputError
from twbr_rllib.learning.pretraining import cached_model
from twbr_rllib.loop.assembly import prepare_priors
from twbr_rllib.loop.derivation import with_derived
from twbr_rllib.mismatch.catalog import build_filter
from twbr_rllib.mismatch.ensemble import DynamicsModel
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.onnx_file import is_self_contained
from twbr_rllib.policies.priors import prior_warning, run_priors
from twbr_rllib.policies.residual import controller_of, uncorrected
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.records.files import naming_a_full_disk
from twbr_rllib.records.history import present_system, with_histories
from twbr_rllib.records.messages import ShowProgress, System
from twbr_rllib.records.rows import RECORDED_PACKAGES, RunIdentity
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.residual.choice import is_residual, within_limits
from twbr_rllib.residual.rows import require_repeatable, with_commands
from twbr_rllib.settings.paths import content_key, default_cache_dir
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.sweep import Sweep


def create(sweep: Sweep, out: Path, asked: Outlook, show: ShowProgress) -> Message:
    settings, cache_dir = only_cell(sweep), default_cache_dir()
    _require_free(out)
    system = system_of(settings, cache_dir, show)
    settings = for_rounds(settings, system.max_episode_steps, asked.episodes, asked.rounds)
    plain = load_offline(settings.model_copy(update={"history": 1}), cache_dir, show)
    given = within_limits(run_priors(settings, system, {}), settings.limits, system, plain.columns)  # before training
    settings = with_derived(_with_kind_of_learner(settings, given), cache_dir, show)
    forecast = outlook(settings, system, plain.transitions, asked)
    with naming_a_full_disk(out), TemporaryDirectory(dir=out.resolve().parent, prefix=".draft-") as scratch:
        draft = BatchFolder(Path(scratch) / "folder")
        draft.state("").mkdir(parents=True)
        priors = _keep_pretrained(draft, settings, system, cache_dir, show)
        store.save_rows(draft, store.OFFLINE, _with_old_commands(plain.transitions, given, settings.history))
        store.keep_code(draft, settings.code)
        ledger = Ledger(
            identity=_identity(sweep.name, settings, system, plain.hash),
            system=present_system(system),
            priors=priors,
            action_names=plain.columns.get("actions", []),
            usual_episodes=asked.episodes,
            old_timing=offline_timing(settings.data, plain.transitions),
            standing=Standing(deployed=next(iter(priors.values())), episodes_left=0),
        )
        Session(draft, ledger).save(draft)
        draft.write_ledger(ledger)
        draft.flush()
        _require_free(out)
        draft.path.replace(out.resolve())
    warnings = [*plain.warnings, *filter(None, (prior_warning(prior, system) for prior in settings.priors.values()))]
    read = f"Read {len(plain.transitions):,} steps of old data. The priors are: {', '.join(priors)}."
    facts = {"folder": out, "priors": priors, "transitions": len(plain.transitions), "warnings": warnings}
    text = paragraphs(
        read,
        columns_note(plain.columns),
        *(f"Warning: {each}" for each in warnings),
        forecast.text,
        f"Next: twbr batch propose {out}",
    )
    return Message(facts | {"forecast": forecast.facts}, text)


def _require_free(out: Path) -> None:
    if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} exists, and `init` replaces nothing. Give another --out.")
    if out.resolve() == Path.cwd():
        raise InputError("--out is the current folder. Give the name of a new one, such as --out rig.")
    prepare_output(out.resolve().with_name(f".draft-{out.name}"), (), overwrite=True)


def _with_kind_of_learner(settings: RunSettings, given: Mapping[str, Policy]) -> RunSettings:
    """It is settled once, since the folder keeps only what that learner needs."""
    is_enabled = is_residual(settings, given.values()) or not all(map(is_self_contained, given.values()))
    return settings.model_copy(update={"residual": settings.residual.model_copy(update={"enabled": is_enabled})})


def _with_old_commands(rows: Transitions, given: Mapping[str, Policy], history: int) -> Transitions:
    """Later commands know a Python controller only by name, so it is replayed along the old episodes now."""
    scripted = {name: prior for name, prior in given.items() if isinstance(controller_of(prior), ScriptedPolicy)}
    if not scripted:
        return rows
    [(name, prior)] = scripted.items()
    seen, bounds = with_histories(rows, history), pairwise([*rows.episode_starts(), len(rows)])
    require_repeatable(name, prior, seen)
    episodes = [with_commands(seen[start:end], uncorrected(prior)) for start, end in bounds]
    return replace(rows, commands=Transitions.concatenate(episodes).commands)


def _keep_pretrained(
    draft: BatchFolder, settings: RunSettings, system: System, cache_dir: Path, show: ShowProgress
) -> dict[str, str]:
    """Gives the hash of each listed prior. A trained policy that is not listed is left behind."""
    dataset = load_offline(settings, cache_dir, show)

    def model() -> DynamicsModel:
        found = cached_model(settings, system, dataset, cache_dir, show)
        save_file(found.state_dict(), draft.state(DYNAMICS))
        return found

    build_filter(settings.replay, settings.mismatch, model, None)
    if settings.replay.imagined_mass:
        model()
    priors, trained = prepare_priors(settings, system, dataset, cache_dir, show)
    if trained:
        save_file(trained.networks, draft.state(NETWORKS))
    for prior in priors.values():
        assert isinstance(prior, StoredPolicy | ScriptedPolicy)
        store.keep_policy(draft, prior)
    return {name: prior.hash for name, prior in priors.items()}


def _identity(name: str, settings: RunSettings, system: System, data_hash: str) -> RunIdentity:
    versions = {"python": platform.python_version()} | {package: version(package) for package in RECORDED_PACKAGES}
    return RunIdentity(
        run_id=content_key(settings.content_dump(), data_hash, "batch"),
        sweep=name,
        env=settings.env if isinstance(settings.env, str) else name,
        shift_kind=None,
        shift_level=0.0,
        method=settings.method,
        variant="",
        seed=settings.seed,
        budget=settings.budget,
        settings=json.dumps(settings.model_dump(mode="json")),
        versions=json.dumps(versions),
        data_hash=data_hash,
        physics_hash=content_key(asdict(system)),
    )
