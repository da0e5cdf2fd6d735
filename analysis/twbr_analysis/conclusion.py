"""The report's opening: what the tables support, in plain sentences."""

from collections.abc import Iterator, Sequence

import pandas as pd

from twbr_analysis.cells import Cell
from twbr_analysis.contrasts import contrast_sentences
from twbr_analysis.estimates import estimate_probability
from twbr_analysis.gating import GateRecord, gate_record
from twbr_analysis.labels import group
from twbr_analysis.study import Study
from twbr_analysis.wording import INTERVAL, counted, listed
from twbr_rllib.records.rows import Status


def conclude(study: Study) -> dict[str, list[str]]:
    """Sentences under each heading that has any."""
    arms = group(study.cells, lambda cell: cell.arm)
    sections = {
        "Incomplete results": list(_gaps(study)),
        study.metric.title.capitalize(): contrast_sentences(study),
        "The floor": list(_floor(arms)),
        "The gate": [sentence for cells in arms for sentence in _gate(cells, study.results.gates)],
    }
    return {heading: sentences for heading, sentences in sections.items() if sentences}


def _gaps(study: Study) -> Iterator[str]:
    runs = study.results.runs
    unfinished = runs.loc[runs["status"] != Status.FINISHED, "status"]
    if len(unfinished):
        kinds = listed([f"{count} {status}" for status, count in sorted(unfinished.value_counts().items())])
        yield (
            f"{len(unfinished)} of {counted(len(runs), 'run')} did not finish ({kinds}). "
            "Means and intervals leave them out, which flatters a method whose bad runs fail."
        )
    cells = sum(absence.seed is None for absence in study.absences)
    missing = {"run": len(study.absences) - cells, "whole cell": cells}
    if study.absences:
        kinds = listed([counted(count, noun) for noun, count in missing.items() if count])
        yield f"Missing from the grid, as excluded or not yet started: {kinds}."
    if unmeasured := runs.loc[runs["status"] == Status.FINISHED, study.metric.column].isna().sum():
        yield (
            f"No {study.metric.title} was recorded for {counted(unmeasured, 'finished run')}. "
            "Returns and the floor need audits (audit.episodes above 0), and an admit rate needs a mismatch estimator."
        )


def _floor(arms: Sequence[Sequence[Cell]]) -> Iterator[str]:
    yield from (_floor_broken(cells) for cells in arms if any(map(_violations, cells)))
    kept = [cell for cells in arms if not any(map(_violations, cells)) for cell in cells]
    chances = {cell: chance for cell in kept if (chance := estimate_probability(cell.finished["floor_violated"]))}
    if chances:
        names = list(dict.fromkeys(cell.arm for cell in chances))
        fewest = min(chances.values(), key=lambda chance: len(chance.values))
        yield (
            f"{listed(names)} held the floor in every finished, audited run. With {counted(len(fewest.values), 'seed')}"
            f" in a cell, the {INTERVAL} for the chance of a violation still reaches {fewest.upper:.0%}."
        )


def _violations(cell: Cell) -> int:
    """Among all its runs, since one that broke the floor and then failed still broke it."""
    return int(cell.runs["floor_violated"].dropna().sum())


def _floor_broken(cells: Sequence[Cell]) -> str:
    total, worst = sum(map(_violations, cells)), max(cells, key=_violations)
    audited = counted(sum(cell.runs["floor_violated"].count() for cell in cells), "audited run")
    where = "on" if _violations(worst) == total else f"{_violations(worst)} of them on"
    return f"{worst.arm} fell below the floor in {total} of {audited}, {where} {worst.condition}."


def _gate(cells: Sequence[Cell], gates: pd.DataFrame) -> Iterator[str]:
    if record := gate_record(pd.concat(cell.finished for cell in cells), gates):
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in record.verdicts.items())
        yield (
            f"The gate of {cells[0].arm} took {record.budget_share:.0%} of the budget, for "
            f"{counted(sum(record.verdicts.values()), 'verdict')} ({verdicts}). {_assurance(record)}"
        )


def _assurance(record: GateRecord) -> str:
    guaranteed, approximate = listed(record.guaranteed_bounds), listed(record.approximate_bounds)
    if not approximate:
        return f"Its bound ({guaranteed}) is guaranteed."
    if not guaranteed:
        return f"Its bound ({approximate}) is approximate, not guaranteed: it can miss a rare fall."
    return f"Only some verdicts had a guaranteed bound ({guaranteed}); the rest are approximate ({approximate})."
