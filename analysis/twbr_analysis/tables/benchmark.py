"""Scores against fixed reference returns, beside those that other papers published."""

from collections.abc import Iterator
from statistics import fmean

from twbr_analysis.cells import Cell
from twbr_analysis.estimates import Estimate, estimate_average, estimate_mean
from twbr_analysis.keys import group
from twbr_analysis.references import Published, names_of, task_key
from twbr_analysis.scores import Scale
from twbr_analysis.study import Study
from twbr_analysis.tables.table import Row, Table, frame_of, spread

_MEASURED, _PUBLISHED = "measured here", "published"


def benchmark_tables(study: Study) -> Iterator[Table]:
    column, scales = study.returns.column, study.fixed_scales
    cells = [cell for cell in study.cells if cell in scales and len(cell.values(column))]
    scores = {cell: 100 * scales[cell].score(cell.values(column)) for cell in cells}
    rows = []
    quoted: dict[tuple[str, str], dict[str, float]] = {}
    for condition in group(cells, lambda cell: cell.condition):
        first = condition[0]
        rows += [_row(cell, cell.arm, _MEASURED, estimate_mean(scores[cell]), len(scores[cell])) for cell in condition]
        for each in (each for each in study.references.published if task_key(each.task) in names_of(first)):
            score, origin = _score(each, scales[first]), f"{_PUBLISHED}: {each.source}".removesuffix(": ")
            rows.append(_row(first, each.method, origin, Estimate(score), None))
            quoted.setdefault((each.method, origin), {})[first.condition] = score
    note = (
        f"100 × ({study.returns.title} - low) / (high - low), with fixed returns as low and high. A published figure "
        "comes from its own protocol, which may have another engine, data and budget."
    )
    named = {name for cell in cells for name in names_of(cell)}
    given = dict.fromkeys([*study.references.given, *(task_key(each.task) for each in study.references.published)])
    if unused := [task for task in given if task not in named]:
        note += (
            f" Left out, for want of a run or of reference returns: {', '.join(unused[:5])}{', …' * (len(unused) > 5)}."
        )
    yield Table("benchmark", "Scores against reference returns", note, frame_of(rows))

    by_arm = {
        (own[0].arm, _MEASURED): {cell.condition: cell for cell in own} for own in group(cells, lambda cell: cell.arm)
    }
    sets = sorted(
        dict.fromkeys([*map(frozenset, by_arm.values()), *map(frozenset, quoted.values())]), key=len, reverse=True
    )
    means = []
    for number, conditions in enumerate((each for each in sets if len(each) > 1), start=1):
        pool = {"set": number, "conditions": len(conditions)}
        for (arm, origin), own in by_arm.items():
            if conditions <= own.keys():
                blocks = group((own[name] for name in sorted(conditions)), lambda cell: cell.env)
                mean = estimate_average([[scores[cell] for cell in block] for block in blocks])
                means.append({**pool, "arm": arm, "origin": origin, **spread("score", mean)})
        for (method, origin), values in quoted.items():
            if conditions <= values.keys():
                mean = Estimate(fmean(values[name] for name in conditions))
                means.append({**pool, "arm": method, "origin": origin, **spread("score", mean)})
    note = "Each set holds the conditions that some arm has scores in. Compare means within one set alone."
    yield Table("benchmark_means", "Mean scores against reference returns", note, frame_of(means))


def _row(cell: Cell, arm: str, origin: str, score: Estimate | None, seeds: int | None) -> Row:
    return {"condition": cell.condition, "arm": arm, "origin": origin, "seeds": seeds, **spread("score", score)}


def _score(published: Published, scale: Scale) -> float:
    if published.episode_return is None:
        assert published.score is not None
        return published.score
    return 100 * (published.episode_return - scale.low) / scale.span
