"""Which settings a run from log files can have."""

from twbr_rllib.errors import InputError
from twbr_rllib.settings.control import AuditSettings
from twbr_rllib.settings.grid import expand
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import validated
from twbr_rllib.settings.sweep import Sweep

DEFAULT_ROUNDS = 10


def only_cell(sweep: Sweep) -> RunSettings:
    cell, *others = expand(sweep)
    if others:
        raise InputError(
            f"The file describes {len(others) + 1} runs, and a folder holds one. Remove its grid and seeds."
        )
    if problem := _problem(cell.settings, lists_priors="priors" in sweep.shared | sweep.overrides):
        raise InputError(problem)
    return cell.settings


def for_rounds(settings: RunSettings, episode_steps: int, episodes: int, rounds: int | None) -> RunSettings:
    """With a budget that pays for the rounds, a gate for each, and no audits."""
    budget = settings.budget
    if rounds or "budget" not in settings.model_fields_set:
        budget = (rounds or DEFAULT_ROUNDS) * episodes * episode_steps
    validated(RunSettings, settings.model_dump() | {"budget": budget})
    gate = settings.gate
    if gate.count is None:
        gate = gate.model_copy(update={"count": max(gate.most_gates, budget // (episodes * episode_steps))})
    return settings.model_copy(update={"budget": budget, "gate": gate, "audit": AuditSettings(episodes=0)})


def _problem(settings: RunSettings, *, lists_priors: bool) -> str | None:
    if not lists_priors:
        return (
            "List the policies that may run on your system, since no other prior is ever sent to it. For the one that "
            "you run today, write `priors: {current: {path: policy.onnx}}`, or `priors: {current: {external: true}}` "
            "if it runs on your own hardware. For a clone of the data, write `priors: {cloned: {}}`."
        )
    if scripted := next((name for name, prior in settings.priors.items() if prior.policy), None):
        obstacle = "residual.enabled: false" if settings.residual.enabled is False else settings.needs_a_copy
        if len(settings.priors) > 1:
            return f"You run the controller `{scripted}` yourself, and twbr sees only its commands. List it alone."
        if obstacle or settings.priors[scripted].noise:
            return (
                f"You run the controller `{scripted}` yourself, so a round can only add a correction to it. Remove "
                f"{obstacle or 'its noise'}."
            )
    if not settings.gate.enabled:
        return "Without the gate, untested policies would be deployed on a real system. Set gate.enabled to true."
    if settings.linear.enabled:
        return "A linear policy has no ONNX form. Choose a deep method, such as twbr."
    if settings.screen.kind != "none":
        return "A screen saves no round, since each has room for one candidate anyway. Remove `screen`."
    if settings.shift.kind is not None:
        return "The episodes come from your system as it is, so `shift` would do nothing. Remove it."
    return None
