"""Each arm against the baseline. It is called better or worse only where the paired interval excludes zero."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from twbr_analysis.estimates import Estimate
from twbr_analysis.keys import group
from twbr_analysis.metrics import Metric
from twbr_analysis.study import Study
from twbr_analysis.wording import counted, listed, shortened, with_interval

_MOST = 4


class _Finding(NamedTuple):
    arm: str
    rival: str
    condition: str
    difference: Estimate
    is_on_trial: bool
    size: float  # the difference, on a scale that all tasks share


def contrast_sentences(study: Study) -> list[str]:
    """What is settled comes first. Within that, the method on trial, and its losses before its gains."""
    findings = [
        _Finding(
            each.cell.arm,
            each.rival.arm,
            each.cell.condition,
            each.difference,
            study.is_on_trial(each.cell),
            each.difference.mean / study.unit(each.cell.task, study.metric),
        )
        for each in study.differences
        if each.rival and each.difference
    ]
    if not findings:
        levels = shortened(list(_levels(study)), _MOST)
        return [*levels, _why_uncompared(study)] if levels else []
    alike = group(findings, lambda finding: (finding.arm, finding.rival, finding.difference.sign))
    alike.sort(key=lambda same: _largest(same).size * study.metric.better)
    alike.sort(key=lambda same: (not same[0].difference.sign, not same[0].is_on_trial))
    totals = Counter((finding.arm, finding.rival) for finding in findings)
    sentences = [
        _settled(same, totals[same[0].arm, same[0].rival], study.metric) if same[0].difference.sign else _open(same)
        for same in alike
    ]
    sentences = shortened(sentences, _MOST)
    if unpaired := len(study.differences) - len(findings):
        sentences.append(f"{counted(unpaired, 'cell')} could not be paired with {listed(study.baselines)}.")
    return sentences


def _settled(findings: Sequence[_Finding], conditions: int, metric: Metric) -> str:
    arm, rival, condition, difference, *_ = _largest(findings)
    relation = {1: "does better", -1: "does worse", 0: "is higher" if difference.sign > 0 else "is lower"}
    share = f"in {len(findings)} of {conditions} conditions, " if conditions > 1 else ""
    where = f"{share}{'most of all ' if findings[1:] else ''}on"
    return (
        f"{arm} {relation[difference.sign * metric.better]} than {rival} {where} {condition}: "
        f"its {metric.title} differs by {with_interval(difference)}."
    )


def _open(findings: Sequence[_Finding]) -> str:
    arm, rival, condition, difference, *_ = _largest(findings)
    where = f"on {condition}." if len(findings) == 1 else f"in {len(findings)} conditions."
    gap = "The gap" if len(findings) == 1 else f"The largest gap, on {condition},"
    return (
        f"These seeds do not separate {arm} from {rival} {where} "
        f"{gap} is {with_interval(difference)}{_agreement(difference)}."
    )


def _agreement(difference: Estimate) -> str:
    values = difference.values
    if len(values) < 2 or min(values) <= 0 <= max(values):
        return ""
    return f", though {'above' if difference.mean > 0 else 'below'} zero in every seed"


def _largest(findings: Sequence[_Finding]) -> _Finding:
    return max(findings, key=lambda finding: abs(finding.size))


def _levels(study: Study) -> Iterator[str]:
    for cells in group(study.cells, lambda cell: cell.arm):
        measured = [(cell.condition, level) for cell in cells if (level := cell.estimate(study.metric))]
        measured.sort(key=lambda pair: pair[1].mean)
        ends = [f"{with_interval(level)} on {condition}" for condition, level in measured[:1] + measured[1:][-1:]]
        if ends:
            verb = "is" if len(ends) == 1 else "ranges from"
            yield f"The {study.metric.title} of {cells[0].arm} {verb} {' to '.join(ends)}."


def _why_uncompared(study: Study) -> str:
    if len({cell.method for cell in study.cells}) == 1:
        return "There is only one method, so none is compared."
    if not study.baselines:
        return "There is no baseline to compare with: name one with --baseline."
    return f"No arm shares a condition and a finished, measured seed with {listed(study.baselines)}."
