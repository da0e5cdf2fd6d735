"""The ODRL figures of docs/results.md that the report does not give:  python benchmarks/odrl_seeds.py"""

from pathlib import Path

import pandas as pd
from scipy import stats

from twbr_analysis.study import build_study

STUDY = Path(__file__).parents[1] / "study"
LARGEST_LEAD = "twbr/odrl-walker2d-morph-torso-easy-v0"


def scored_runs() -> pd.DataFrame:
    study = build_study([STUDY / "odrl", STUDY / "odrl-rivals"])
    return pd.concat(
        cell.finished.reset_index().assign(score=100 * scale.score(cell.finished["final_return"].to_numpy()))
        for cell, scale in study.fixed_scales.items()
    )


def main() -> None:
    runs = scored_runs()
    scores, failures = (runs.pivot(index=["env", "seed"], columns="method", values=of) for of in ("score", "failures"))
    complete = scores.dropna(axis="columns")
    print(f"Without {LARGEST_LEAD}: {complete.drop(LARGEST_LEAD).mean().round(1).to_dict()}")
    by_seed = complete.groupby("seed").mean()
    for rival in complete.columns.drop("twbr"):
        leads = by_seed["twbr"] - by_seed[rival]
        lower, upper = stats.t.interval(0.95, len(leads) - 1, leads.mean(), leads.sem())
        print(f"Lead over {rival}, on the seeds' means: {leads.mean():.1f} ({lower:.1f} to {upper:.1f})")
    for rival in scores.columns.difference(complete.columns):
        pair = scores[[rival, "twbr"]].dropna()
        print(
            f"{rival} wins {(pair[rival] > pair['twbr']).sum()} of {len(pair)} runs. "
            f"Scores: {pair.mean().round(1).to_dict()}. "
            f"Failures: {failures.loc[pair.index, pair.columns].sum().astype(int).to_dict()}"
        )


if __name__ == "__main__":
    main()
