"""Tables that set arms against each other."""

from collections.abc import Iterator

import numpy as np

from twbr_analysis.comparisons import MARGIN, Comparison, Match, paired
from twbr_analysis.estimates import Estimate, estimate_mean
from twbr_analysis.metrics import Metric
from twbr_analysis.robust import FEWEST_RUNS, FEWEST_SEEDS, interquartile_mean
from twbr_analysis.scores import Lead, Pool
from twbr_analysis.study import Study
from twbr_analysis.tables.table import Row, Table, frame_of, place, spread
from twbr_analysis.wording import listed


def compared_tables(study: Study) -> Iterator[Table]:
    returns = study.returns
    note = (
        "The arm's value less the rival's, over the seeds that both finished, and as a share of the rival's absolute "
        "mean."
    )
    rows = frame_of(map(_difference, study.differences))
    yield Table("differences", f"Paired differences from {listed(study.baselines)}", note, rows, ["relative"])
    rows = frame_of(map(_difference, study.head_to_head))
    yield Table("head_to_head", f"{listed(study.methods)} against each other arm", note, rows, ["relative"])
    note = (
        f"The {returns.title} less the best rival's, seed by seed, and as a share of that rival's absolute mean. "
        "The relative interval allows that another rival may truly be the best, so it can be the wider. "
        f"The margin holds if it lies above -{MARGIN:.0%}, fails if it lies below, and is otherwise "
        "unresolved. An arm beats all where its paired interval against every rival lies above zero."
    )
    rows = frame_of(_match(match, returns) for match in study.matches)
    yield Table("margin", "Against the best rival", note, rows, ["relative"])
    note = (
        "The lead is the paired difference in normalised score, averaged over the conditions that both arms ran. "
        "Within one task it is also given in return. "
        "Improvement is the probability that a run of the arm beats a run of the rival in the same condition."
    )
    yield Table("leads", "Lead over each rival", note, frame_of(map(_lead, study.leads)), ["improvement"])
    yield from _score_tables(study)


def _difference(comparison: Comparison) -> Row:
    cell, rival, difference = comparison.cell, comparison.rival, comparison.difference
    size = abs(paired(cell, rival, comparison.metric)[1].mean()) if rival and difference else 0
    return {
        **place(cell),
        "rival": rival and rival.arm,
        "metric": comparison.metric.column,
        "pairs": len(difference.values) if difference else 0,
        **spread("difference", difference),
        "relative": difference.mean / size if difference and size else np.nan,
        "reading": _reading(difference, "higher", "lower") if difference else "unpaired",
    }


def _reading(difference: Estimate, above: str, below: str) -> str:
    return "too few seeds" if difference.lower is None else {1: above, -1: below, 0: "not separated"}[difference.sign]


def _match(match: Match, metric: Metric) -> Row:
    rival, difference = (match.best.rival, match.best.difference) if match.best else (None, None)
    ours, theirs = (side.mean() for side in paired(match.cell, rival, metric)) if rival else (np.nan, np.nan)
    return {
        **place(match.cell),
        "best_rival": rival.arm if rival else "a rival has no paired run",
        "pairs": len(difference.values) if difference else 0,
        "own_mean": ours,
        "rival_mean": theirs,
        **spread("difference", difference),
        **spread("relative", match.relative),
        "reading": match.reading.value,
        "beats_all": match.beats_all,
    }


def _lead(lead: Lead) -> Row:
    return {
        "task": lead.task,
        "arm": lead.arm,
        "rival": lead.rival,
        "conditions": lead.conditions,
        **spread("lead", lead.lead),
        **spread("lead_in_return", lead.in_return),
        **spread("improvement", lead.improvement),
        "reading": _reading(lead.lead, "ahead", "behind"),
    }


def _score_tables(study: Study) -> Iterator[Table]:
    note = (
        "Arms are averaged only over conditions that they all ran: a pool. The interval is a stratified bootstrap, "
        f"which needs {FEWEST_SEEDS} seeds in every condition and {FEWEST_RUNS} runs. With few it is a little narrow."
    )
    rows = frame_of(row for pool in study.pools for row in _aggregates(pool))
    yield Table("aggregates", "Interquartile mean of the normalised scores", note, rows)
    rows = frame_of({"pool": pool.name, "condition": name} for pool in study.pools for name in pool.conditions)
    yield Table("pools", "The conditions in each pool", "Each condition weighs the same.", rows)
    note = (
        f"A score is (return - low) / (high - low), where low and high are the task's reference returns, or else its "
        f"lowest and highest mean {study.returns.title} of any cell or prior. If those are equal, it has no scores."
    )
    rows = frame_of({"task": task, "low": scale.low, "high": scale.high} for task, scale in study.scales.items())
    yield Table("scales", "How scores are normalised", note, rows)
    rows = frame_of(
        {**place(cell), **spread("score", estimate_mean(scale.score(cell.values(study.returns.column))))}
        for cell in study.cells
        if (scale := study.scales.get(cell.task))
    )
    yield Table("scores", "Normalised scores", "0 is the task's low return, and 1 its high one.", rows)


def _aggregates(pool: Pool) -> Iterator[Row]:
    for arm, scores in pool.scores.items():
        sizes = {"conditions": len(scores), "runs": sum(map(len, scores))}
        yield {"pool": pool.name, "arm": arm, **sizes, **spread("iqm", interquartile_mean(scores))}
