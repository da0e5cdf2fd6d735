"""How each run ended, and the command that goes on from there."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import pandas as pd

from twbr_analysis.approximate import APPROXIMATE
from twbr_analysis.cells import Cell
from twbr_analysis.results import is_archive
from twbr_rllib.records.rows import Answer
from twbr_rllib.records.storage import Location

ANSWERS = (Answer.CERTIFIED.value, APPROXIMATE, Answer.BETTER_SO_FAR.value, Answer.KEEP_CONTROLLER.value)
_BATCH_LEDGER = "batch.json"


@dataclass(frozen=True)
class Ending:
    cell: Cell
    seed: int
    answer: str
    statement: str | None
    episodes_needed: int | None
    command: str | None  # spends those episodes


def find_endings(cells: Sequence[Cell]) -> Iterator[Ending]:
    """One for each run that has an answer."""
    command_for = cache(_command_for)  # once a folder, since each look at S3 is a request
    for cell in cells:
        answered = cell.runs.loc[cell.runs["answer"].notna()]
        rows = answered[["run_id", "folder", "answer", "statement", "episodes_needed"]].itertuples()
        for seed, run_id, folder, answer, statement, needed in rows:
            episodes, command = None if pd.isna(needed) else int(needed), None
            if answer == Answer.BETTER_SO_FAR and episodes is not None:
                command = shlex.join(command_for(folder)(run_id))
            yield Ending(cell, seed, answer, None if pd.isna(statement) else statement, episodes, command)


def tally(endings: Iterable[Ending]) -> dict[str, int]:
    counts = Counter(ending.answer for ending in endings)
    return {answer: counts[answer] for answer in ANSWERS}


def _command_for(folder: str) -> Callable[[str], list[str]]:
    if (Location.of(folder) / _BATCH_LEDGER).exists():
        return lambda _: ["twbr", "batch", "propose", folder, "--certify"]
    original = "ORIGINAL_FOLDER" if is_archive(folder) else folder  # an archive has no run to go on with
    return lambda run_id: ["twbr", "certify", original, run_id]
