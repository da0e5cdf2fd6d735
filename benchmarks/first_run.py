"""The CPU time of a first `twbr run` on the tutorial's plant, with an empty cache, and what that run reaches.

    python benchmarks/first_run.py [OTHER_CHECKOUT] [--seeds N]

With another checkout, such as a worktree of an earlier commit, the two take turns.
"""

import argparse
import os
import re
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from twbr_rllib.envs.tasks.pasteuriser import historian_log
from twbr_rllib.records.tables import read_table

ROOT = Path(__file__).parents[1]
FIRST_SEED = 3000


def first_run(checkout: Path, seed: int) -> dict[str, object]:
    tutorial = (ROOT / "docs" / "tutorial.md").read_text()
    with TemporaryDirectory() as scratch:
        for block, name in re.findall(r"```\w+\n(# (\S+\.(?:py|yaml))\n.*?)```", tutorial, re.DOTALL):
            Path(scratch, name).write_text(block)
        historian_log().to_csv(Path(scratch, "history.csv"), index=False)
        Path(scratch, "twbr_sweeps").symlink_to(checkout / "tune_configs")
        variables = {"PYTHONPATH": os.pathsep.join([str(checkout), scratch]), "TWBR_CACHE_DIR": f"{scratch}/cache"}
        command = [sys.executable, "-m", "twbr_rllib.cli", "run", "milk.yaml", f"seeds=[{seed}]"]
        before = children_seconds()
        subprocess.run(command, cwd=scratch, env=os.environ | variables, check=True, capture_output=True)
        seconds, [run] = children_seconds() - before, read_table(Path(scratch, "results", "milk"), "runs").itertuples()
    return {"checkout": str(checkout), "seconds": seconds, "return": run.final_return, "failures": run.failures} | {
        "certified": run.answer == "certified"
    }


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("others", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    asked = parser.parse_args()
    checkouts = [checkout.resolve() for checkout in (ROOT, *asked.others)]
    rows = pd.DataFrame(first_run(each, FIRST_SEED + seed) for seed in range(asked.seeds) for each in checkouts)
    print(rows.round(1).to_string(index=False), rows.groupby("checkout").mean().round(2).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
