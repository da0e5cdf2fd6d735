"""All the experiments, in the paper's order."""

from pathlib import Path

from threadpoolctl import threadpool_limits

from twbr_rllib.data.outputs import prepare_output
from twbr_rllib.records.files import write_atomically
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.theory import bias, choice, cost, floor, penalty, rate
from twbr_rllib.theory.finding import Finding, theory_style

EXPERIMENTS = {
    "theorem-7.1": bias.run,
    "theorem-7.2": rate.run,
    "theorem-7.3": floor.run,
    "theorem-7.4": penalty.run,
    "theorem-7.5": choice.run,
    "cost": cost.run,
}


def run_all(out: Path, show: ShowProgress) -> dict[str, Finding]:
    """Writes each figure as `out/NAME.png`."""
    findings = {}
    for name in EXPERIMENTS:
        prepare_output(out / f"{name}.png", [], overwrite=True)
    with theory_style(), threadpool_limits(1):
        for done, (name, experiment) in enumerate(EXPERIMENTS.items()):
            show("Experiments", done, len(EXPERIMENTS))
            findings[name] = experiment()
            if png := findings[name].png:
                write_atomically(out / f"{name}.png", png)
    show("Experiments", len(EXPERIMENTS), len(EXPERIMENTS))
    return findings
