"""The benchmark's figures as text."""

import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from twbr_rllib.bench.learners import DEFAULT, LIKE_FOR_LIKE, Shape
from twbr_rllib.bench.to_return import GOALS


def _sizes(shape: Shape) -> str:
    return "×".join(map(str, shape.hidden))


_LEARNERS = {
    "twbr": "TWBR",
    "twbr_reference": "TWBR, with plain autograd",
    "sbx": "SBX",
    "sb3": "Stable-Baselines3",
    "limit": "The matrix-multiply limit",
    "twbr_default": f"TWBR's default: {_sizes(DEFAULT)}, actor every {DEFAULT.actor_every}",
}
_RATIOS = {
    "learner_vs_sb3": "Our learner does {:.2f} times the updates of Stable-Baselines3's.",
    "learner_vs_sbx": "Our learner does {:.2f} times the updates of SBX's.",
    "share_of_limit": "It reaches {:.0%} of the matrix-multiply limit.",
    "run_vs_rllib_sac": "A whole run does {:.1f} times the steps of RLlib's SAC.",
    "mismatch_share": "Mismatch estimation takes {:.0%} of a default run.",
    "framework_overhead": "Ray, Tune and MLflow add {:.0%} to a run of two minutes.",
    "two_core_speedup": "Two cores finish a sweep {:.2f} times as fast as one.",
    "large_data_time": "With ten times the offline rows, fine-tuning takes {:.2f} times as long.",
    "large_data_memory": "Memory then grows by {:.2f} times the added rows' size.",
    "large_budget_time": "Ten times the budget takes {:.1f} times as long.",
    "large_budget_memory": "Memory then grows by {:.1f} times the added steps' size.",
    "to_return_time": "To reach a return, the fastest peer needs at least {:.1f} times our CPU time.",
    "to_return_steps": "The peers that got there or ran longest took at least {:.1f} times our steps.",
}
HEADLINES = tuple(_RATIOS)


def describe_machine() -> dict[str, Any]:
    import torch

    from twbr_rllib.nets.kernels import compiled_kernels

    packages = {
        name: found for name in ("torch", "ray", "stable-baselines3", "sbx-rl", "jax") if (found := _version(name))
    }
    cpu = " ".join([platform.machine(), torch.backends.cpu.get_cpu_capability()])
    return {"cpu": cpu, "kernels": "compiled" if compiled_kernels() else "torch", "versions": packages}


def as_text(figures: Mapping[str, Any]) -> str:
    return "\n".join(_lines(figures))


def _lines(figures: Mapping[str, Any]) -> Iterator[str]:
    yield f"{figures['cpu']}; {figures['kernels']} kernels; " + ", ".join(
        f"{name} {number}" for name, number in figures["versions"].items()
    )
    if rates := figures.get("updates_per_second"):
        yield f"\nUpdates a CPU-second at {_sizes(LIKE_FOR_LIKE)}, batch {LIKE_FOR_LIKE.batch_size}: median (quartiles)"
        for name, label in _LEARNERS.items():
            if name in rates:
                yield f"  {label:<42}{_spread(rates[name])}"
        if not {"sb3", "sbx"} <= rates.keys():
            yield '  A peer is missing. To install them, in a clone: pip install ".[bench]"'
    if steps := figures.get("steps_per_second"):
        yield f"\nSteps a CPU-second in a whole run at {_sizes(DEFAULT)}, with one update of all networks a step"
        yield f"  {'TWBR':<42}{steps['twbr']:7.1f}"
        yield f"  {'RLlib SAC':<42}{_spread(steps['rllib_sac'])}"
    for task, arrivals in figures.get("to_return", {}).items():
        yield f"\nTo a return of {GOALS[task].episode_return:,g} on {task}: CPU-seconds, and steps on the target"
        yield from (f"  {name:<24}{_arrival(arrival)}" for name, arrival in arrivals.items())
    yield ""
    yield from (sentence.format(figures[name]) for name, sentence in _RATIOS.items() if figures[name] is not None)


def _arrival(arrival: Mapping[str, Any]) -> str:
    text = "{seconds:7.1f}{steps:10,}".format(**arrival)
    if not arrival["has_arrived"]:
        text += "  not there by then; its best episode returned {best_episode:,.0f}".format(**arrival)
    if arrival["whole_run"]:
        run = "{answer} after {seconds:.1f} s, with a return of {final_return:,.0f}".format(**arrival["whole_run"])
        text += f"  of which {arrival['pretraining_seconds']:.1f} s are pretraining. The run ended {run}"
    return text


def _spread(rate: Mapping[str, float]) -> str:
    return "{median:7.1f}  ({low:.1f} to {high:.1f})".format(**rate)


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
