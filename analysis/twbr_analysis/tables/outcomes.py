"""Tables of how the runs ended, and of the harm on the way."""

from collections.abc import Iterator

import numpy as np

from twbr_analysis.answers import Ending, tally
from twbr_analysis.cells import Cell
from twbr_analysis.curves import BALANCE
from twbr_analysis.harm import AccountRecord, FailureRecord, account_record, failure_record
from twbr_analysis.keys import group
from twbr_analysis.study import Study
from twbr_analysis.tables.table import Row, Table, frame_of, place


def outcome_tables(study: Study) -> Iterator[Table]:
    note = "The runs that gave each answer. A policy that passed only an approximate bound is not certified."
    cells = group(study.endings, lambda ending: ending.cell)
    rows = frame_of({**place(endings[0].cell), "runs": len(endings), **tally(endings)} for endings in cells)
    yield Table("answers", "How the runs ended", note, rows)
    note = "Where a policy is better so far, the command plays the episodes that are still needed to certify it."
    yield Table("statements", "Each run's answer in full", note, frame_of(map(_statement, study.endings)))
    note = "Totals over the budget's episodes, unfinished runs included. Candidates play in trials and gates."
    rows = frame_of(_failures(cell, record) for cell in study.cells if (record := failure_record(cell.runs)))
    yield Table("failures", "Failed episodes", note, rows)
    note = (
        "The allowance and the failure return are means over the cell's runs, unfinished ones included. The lowest "
        "balance is the lowest that any candidate's episode left, and a run is overdrawn if that is below zero. "
        "The last column counts the other runs whose balance went below zero."
    )
    balances = study.curves[BALANCE]
    rows = frame_of(_account(cell, kept) for cell in study.cells if (kept := account_record(cell.runs, balances)))
    yield Table("account", "The account", note, rows)


def _statement(ending: Ending) -> Row:
    return {
        **place(ending.cell),
        "seed": ending.seed,
        "answer": ending.answer,
        "episodes_needed": np.nan if ending.episodes_needed is None else ending.episodes_needed,
        "statement": ending.statement,
        "command": ending.command,
    }


def _failures(cell: Cell, record: FailureRecord) -> Row:
    return {
        **place(cell),
        "gated": cell.is_gated,
        "runs": record.runs,
        "failures": record.failures,
        "candidate_failures": record.by_candidates if cell.is_gated else np.nan,
        "most_in_one_run": record.most,
    }


def _account(cell: Cell, record: AccountRecord) -> Row:
    return {
        **place(cell),
        "runs": record.runs,
        "failure_return": cell.runs["failure_return"].mean(),
        "allowance": cell.runs["allowance"].mean(),
        "lowest_balance": cell.runs["lowest_balance"].min(),
        "overdrawn": record.overdrawn,
        "below_zero_by_deployed_policy": record.unlucky,
    }
