"""An approximate bound certifies nothing, though earlier releases recorded its passes as certified."""

import pandas as pd

from twbr_rllib.records.rows import Answer

APPROXIMATE = "approximate"  # in place of the answer `certified`


def relabel_runs(runs: pd.DataFrame) -> pd.DataFrame:
    is_approximate = runs["guaranteed"].eq(False)
    overstated = is_approximate & runs["answer"].eq(Answer.CERTIFIED)
    return runs.assign(
        certified_from=runs["certified_from"].mask(is_approximate),
        approximate_from=runs["certified_from"].where(is_approximate),
        answer=runs["answer"].mask(overstated, APPROXIMATE),
        statement=runs["statement"].mask(overstated),
    )


def relabel_progress(progress: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    approximate_runs = runs.loc[runs["guaranteed"].eq(False), "run_id"]
    overstated = progress["run_id"].isin(approximate_runs) & progress["certified"].eq(True)
    return progress.assign(certified=progress["certified"].mask(overstated, False), approximate=overstated)
