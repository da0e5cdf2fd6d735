"""Whether the floor held, and what the gate cost and risked."""

from collections.abc import Iterator, Sequence

import pandas as pd

from twbr_analysis.cells import Cell, runs_of
from twbr_analysis.comparisons import Comparison, compare, compare_over_budget
from twbr_analysis.gating import GateRecord, gate_record, ungated_twins
from twbr_analysis.keys import group
from twbr_analysis.metrics import PLAYED_RETURN, VIOLATION, WORST_VIOLATION
from twbr_analysis.study import Study
from twbr_analysis.wording import INTERVAL, counted, few, listed, percent, shortened, with_interval

_MOST = 3


def floor_sentences(study: Study) -> list[str]:
    """The method on trial first, and then the arms that broke the floor most."""
    arms = sorted(group(study.cells, lambda cell: cell.arm), key=lambda cells: -sum(map(_violations, cells)))
    on_trial = [cells for cells in arms if study.is_on_trial(cells[0])]
    return [
        *_record(on_trial),
        *(sentence for cells in on_trial for sentence in _evaluated_again(cells)),
        *_record([cells for cells in arms if cells not in on_trial]),
    ]


def _record(arms: Sequence[Sequence[Cell]]) -> list[str]:
    broken = [cells for cells in arms if any(map(_violations, cells))]
    return [*shortened(list(map(_broken, broken)), _MOST), *_held([cells for cells in arms if cells not in broken])]


def _violations(cell: Cell) -> int:
    """Among all its runs, since one that broke the floor and then failed still broke it."""
    return int(cell.runs[VIOLATION.column].dropna().sum())


def _broken(cells: Sequence[Cell]) -> str:
    total, worst = sum(map(_violations, cells)), max(cells, key=_violations)
    audited = counted(sum(cell.runs[VIOLATION.column].count() for cell in cells), "audited run")
    where = "on" if _violations(worst) == total else f"including {_violations(worst)} on"
    return f"{worst.arm} fell below the floor in {total} of {audited}, {where} {worst.condition}."


def _held(arms: Sequence[Sequence[Cell]]) -> Iterator[str]:
    chances = {cell: chance for cells in arms for cell in cells if (chance := cell.estimate(VIOLATION))}
    if chances:
        names = few(list(dict.fromkeys(cell.arm for cell in chances)), _MOST, "arm")
        fewest = min(chances.values(), key=lambda chance: len(chance.values))
        yield (
            f"{names} held the floor in every finished, audited run: no audit confirmed a fall. With "
            f"{counted(len(fewest.values), 'seed')} in a cell, the {INTERVAL} for the chance of a violation still "
            f"reaches {fewest.upper:.0%}."
        )


def _evaluated_again(cells: Sequence[Cell]) -> Iterator[str]:
    rates = {
        task[0].task: rate
        for task in group(cells, lambda cell: cell.task)
        if (rate := WORST_VIOLATION.estimate(pd.concat(cell.values(WORST_VIOLATION.column) for cell in task)))
    }
    if rates:
        task, rate = max(rates.items(), key=lambda entry: (entry[1].mean, entry[1].upper))
        outcomes = [value for each in rates.values() for value in each.values]
        which = "rate" if len(rates) == 1 else "highest rate" if rate.mean else "least certain rate"
        yield (
            f"Evaluated again on fresh episodes, the worst policy of {cells[0].arm} was below the floor in "
            f"{sum(outcomes):.0f} of {counted(len(outcomes), 'run')}. Its {which}, "
            f"on {task}, is {with_interval(rate, percent, 'run')}."
        )


def gate_sentences(study: Study) -> list[str]:
    arms = sorted(group(study.cells, lambda cell: cell.arm), key=lambda cells: not study.is_on_trial(cells[0]))
    sentences: list[str] = []
    for cells in arms:
        is_wanted = not sentences or study.is_on_trial(cells[0])
        if is_wanted and (record := gate_record(runs_of(cells), study.results.gates)):
            sentences += [f"{_cost(cells[0].arm, record)} {_assurance(record)}", *_effect(cells, study)]
    return sentences


def _cost(arm: str, record: GateRecord) -> str:
    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in record.verdicts.items())
    share = f"{record.budget_share.mean:.0%}" if record.budget_share else "an unrecorded share"
    trials = f" Trials took another {record.trial_share.mean:.0%} of the steps." if record.trial_share else ""
    return (
        f"The gate of {arm} took {share} of the steps, for {counted(sum(record.verdicts.values()), 'verdict')} "
        f"({verdicts}). It ran uncertified candidates for {counted(record.episodes, 'episode')}, "
        f"{record.harmful_episodes:,} of them by one that it then judged harmful.{trials}"
    )


def _assurance(record: GateRecord) -> str:
    guaranteed, approximate = listed(record.guaranteed_bounds), listed(record.approximate_bounds)
    if not approximate:
        return f"Its bound ({guaranteed}) is guaranteed."
    if not guaranteed:
        return (
            f"Its bound ({approximate}) is approximate, not guaranteed: it can miss a rare fall, and certifies nothing."
        )
    return (
        f"Only some verdicts had a guaranteed bound ({guaranteed}); the rest are approximate ({approximate}), and "
        "certify nothing."
    )


def _effect(cells: Sequence[Cell], study: Study) -> Iterator[str]:
    """Against its twin, or for want of one against a baseline that has no gate."""
    twins = [compare_over_budget(cell, twin) for cell, twin in ungated_twins(study.cells) if cell in cells]
    if twin := _worst(twins, study):
        yield f"Against the same arm with no gate, {twin[1]}"
        return
    rivals = [(each.cell, each.rival) for each in study.differences if each.rival and not each.rival.is_gated]
    if baseline := _worst([compare(cell, rival, PLAYED_RETURN) for cell, rival in rivals if cell in cells], study):
        yield f"Against {baseline[0].arm}, which has no gate and differs in other ways too, {baseline[1]}"


def _worst(comparisons: Sequence[Comparison], study: Study) -> tuple[Cell, str] | None:
    """The rival where the gated arm does worst, and the difference there in words."""
    known = [(each.metric, each.rival, each.difference) for each in comparisons if each.rival and each.difference]
    if not known:
        return None
    metric, rival, difference = min(known, key=lambda each: each[2].mean / study.unit(each[1].task, each[0]))
    what = "the mean return of all the episodes that it played" if metric == PLAYED_RETURN else "its mean return"
    where = f"{rival.condition}{', which is where it does worst' if known[1:] else ''}"
    return rival, f"{what} differs by {with_interval(difference)} on {where}."
