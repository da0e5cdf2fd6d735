"""A certificate's claim and its limits, in plain words."""

import json
import math
from dataclasses import dataclass
from enum import StrEnum

from twbr_rllib.bounds.catalog import BOUNDS
from twbr_rllib.export.evidence import Evidence, failures_in
from twbr_rllib.policies.modes import ActionMode
from twbr_rllib.records.folder import Row
from twbr_rllib.records.rows import GateRow, claims

_NOT_CERTIFIED = "NOT CERTIFIED"


class Standing(StrEnum):
    PASSED = "passed"
    APPROXIMATE = "approximate"
    CERTIFIED_PRIOR = "certified_prior"
    UNCERTIFIED_PRIOR = "uncertified_prior"
    VOIDED = "voided"
    UNGATED = "ungated"

    @property
    def is_certified(self) -> bool:
        return self in (Standing.PASSED, Standing.CERTIFIED_PRIOR)


@dataclass(frozen=True, kw_only=True)
class Findings:
    """About the exported policy. Episodes are the usable ones."""

    standing: Standing
    prior: str | None  # its name, if it is a prior
    mode: ActionMode
    passed: GateRow | None
    evidence: Evidence
    own_episodes: list[Row]
    learned_episodes: list[Row]  # of every policy that is no prior
    compared_prior: str | None  # the prior that was deployed last
    priors_episodes: list[Row]  # of that one


def statement_of(found: Findings, run: Row) -> str:
    settings = json.loads(run["settings"])
    headline, claim = _claim(found, run, settings)
    if (warning := _fails_more_than_the_prior(found)) is None:
        opening = f"{headline}: {claim}"
    elif headline == _NOT_CERTIFIED:
        opening = f"{headline}: {warning} {claim[0].upper()}{claim[1:]}"
    else:
        opening = f"WARNING: {warning} {headline}: {claim}"
    return " ".join([opening, *_terms(found, settings["gate"]), *_caveats(found)])


def _claim(found: Findings, run: Row, settings: Row) -> tuple[str, str]:
    gate, prior, passed = settings["gate"], f"the prior `{run['prior']}`", found.passed
    if passed:
        measured = f"It averaged {passed.mean:.5g} over {passed.episodes} episodes."
        if found.standing is Standing.PASSED:
            both_claims = claims(passed, gate["delta"])
            return "CERTIFIED", f"this policy passed the gate. {measured} {both_claims} {_floor(gate)}"
        return _NOT_CERTIFIED, f"this policy passed {_weakness(passed)}, so nothing is guaranteed. {measured}"
    if found.standing is Standing.CERTIFIED_PRIOR:
        trivial = "It is the only prior, so it sets the floor itself; that does not show that it is good."
        why = trivial if len(settings["priors"]) == 1 else _against_the_true_return(gate)
        return "NOT FINE-TUNED", f"this is {prior}, unchanged. {why}"
    if found.standing is Standing.UNGATED:
        return _NOT_CERTIFIED, "this run had no gate, and no test has shown this policy to be as good as the priors."
    unproven = f"This is {prior}, unchanged, and its episodes do not show that it meets the gate's terms."
    if found.standing is Standing.VOIDED:
        alarm = f"a drift alarm at step {run['last_alarm']:,} voided the earlier certificates."
        return _NOT_CERTIFIED, f"{alarm} {unproven}"
    return _NOT_CERTIFIED, f"the run ended with no candidate deployed. {unproven}"


def _weakness(passed: GateRow) -> str:
    if passed.bound in BOUNDS and not BOUNDS[passed.bound].guaranteed:
        return f"only an approximate test ({passed.bound}), which cannot see a rare failure"
    return f"a test whose bound ({passed.bound}) was approximate or lost its premise"


def _floor(gate: Row) -> str:
    """Where it comes from."""
    ratchet = ", or from an earlier pass if that is higher" if gate["ratchet"] else ""
    if gate["baseline"] is not None:
        return (
            f"The floor comes from the baseline of {gate['baseline']:.5g}, less {gate['epsilon']}{ratchet}. That "
            "baseline was given, not measured, so this is no comparison with the priors."
        )
    measured = f"The floor comes from the best prior's measured return, less {gate['epsilon']}{ratchet}."
    return f"{measured} {_against_the_true_return(gate)}" if gate["return_range"] else measured


def _against_the_true_return(gate: Row) -> str:
    return (
        f"With {100 * (1 - gate['delta']):g}% confidence, this policy's expected return on this target is not below "
        f"the best prior's by more than {gate['epsilon']}."
    )


def _fails_more_than_the_prior(found: Findings) -> str | None:
    """An ungated run's last policy has never played, so those before it stand for it."""
    subject, failures, episodes = "this policy", found.evidence.failures or 0, found.evidence.episodes
    if not episodes:
        subject = "the policies that this run learned"
        failures, episodes = failures_in(found.learned_episodes), len(found.learned_episodes)
    priors_failures, priors_episodes = failures_in(found.priors_episodes), len(found.priors_episodes)
    if found.prior is not None or failures * priors_episodes <= priors_failures * episodes:
        return None
    return (
        f"{subject} FAILED MORE OFTEN than the prior `{found.compared_prior}`: in {failures} of {episodes} episodes, "
        f"against {priors_failures} of {priors_episodes}."
    )


def _terms(found: Findings, gate: Row) -> list[str]:
    """Settings that change what the returns mean."""
    if gate["discount"] < 1 and (found.passed or found.standing.is_certified):
        return [f"These returns are discounted by {gate['discount']:g} a step, so late rewards count for less."]
    return []


def _caveats(found: Findings) -> list[str]:
    caveats, evidence = [], found.evidence
    if evidence.failure_rate_upper is not None and found.standing is not Standing.PASSED:  # whose claims give it
        caveats.append(
            f"It failed in {evidence.failures} of {evidence.episodes} episodes, which bounds its failure rate by "
            f"{math.ceil(1000 * evidence.failure_rate_upper) / 10:g}%."
        )
    if (elsewhere := failures_in(found.own_episodes) - (evidence.failures or 0)) > 0:
        others = len(found.own_episodes) - evidence.episodes
        caveats.append(f"Outside that gate it failed in {elsewhere} of {others} episodes.")
    if found.mode == "stochastic":
        caveats.append(
            "It is stochastic: give it fresh standard normal `noise` at each step. With zeros it is another policy, "
            "which nothing here covers."
        )
    return caveats
