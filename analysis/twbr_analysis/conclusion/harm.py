"""The episodes that failed, and whether the account was overdrawn."""

from collections.abc import Iterator, Sequence

import pandas as pd

from twbr_analysis.cells import Cell, runs_of
from twbr_analysis.curves import BALANCE
from twbr_analysis.harm import AccountRecord, FailureRecord, account_record, failure_record
from twbr_analysis.keys import group
from twbr_analysis.study import Study
from twbr_analysis.wording import counted, few, number, shortened

_MOST = 4


def failure_sentences(study: Study) -> Iterator[str]:
    """The method on trial first, and then the arms that failed most often."""
    records = {cells[0]: record for cells in _arms(study) if (record := failure_record(runs_of(cells)))}
    failing = [cell for cell, record in records.items() if record.failures]
    failing.sort(key=lambda cell: (not study.is_on_trial(cell), -records[cell].failures / records[cell].runs))
    yield from shortened([_failures(cell, records[cell]) for cell in failing], _MOST)
    if spotless := [cell for cell in records if cell not in failing]:
        runs = counted(sum(records[cell].runs for cell in spotless), "run")
        yield f"No episode failed in the {runs} of {few(list(map(_named, spotless)), _MOST, 'arm')}."


def _failures(cell: Cell, record: FailureRecord) -> str:
    most = f", at most {record.most:,} in one" if record.runs > 1 else ""
    text = f"{_named(cell)} failed in {counted(record.failures, 'episode')} over {counted(record.runs, 'run')}{most}."
    return f"{text} Candidates played {record.by_candidates:,} of them, in trials and gates." if cell.is_gated else text


def _named(cell: Cell) -> str:
    return f"{cell.arm} ({'gated' if cell.is_gated else 'no gate'})"


def account_sentences(study: Study) -> list[str]:
    """An overdrawn account comes first, whichever arm's it is."""
    balances = study.curves[BALANCE]
    records = [(cells[0].arm, each) for cells in _arms(study) if (each := account_record(runs_of(cells), balances))]
    records.sort(key=lambda pair: not pair[1].overdrawn)
    return shortened([_account(*pair) for pair in records], _MOST)


def _account(arm: str, record: AccountRecord) -> str:
    runs = counted(record.runs, "run")
    if record.closest is None:
        text = f"No candidate of {arm} drew on the account, in {runs}."
    elif record.overdrawn:
        text = f"Candidates of {arm} overdrew the account in {record.overdrawn:,} of {runs}. {_lowest(record.closest)}"
    else:
        text = f"No candidate of {arm} overdrew the account, in {runs}. {_lowest(record.closest)}"
    unlucky = f" The deployed policy's own episodes took the balance below zero in {counted(record.unlucky, 'run')}."
    return text + unlucky if record.unlucky else text


def _lowest(run: pd.Series) -> str:
    return (
        f"At worst, one left a balance of {number(run['lowest_balance'])} from an allowance of "
        f"{number(run['allowance'])}, on {run['condition']}, seed {run['seed']}."
    )


def _arms(study: Study) -> Sequence[Sequence[Cell]]:
    return sorted(group(study.cells, lambda cell: cell.arm), key=lambda cells: not study.is_on_trial(cells[0]))
