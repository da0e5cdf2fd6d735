"""`twbr evaluate`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from twbr_rllib.cli import task_options as options
from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars

DELTA = 0.05


def command(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help=options.POLICY_HELP)],
    env: options.EnvOption,
    shift: options.ShiftOption = None,
    episodes: Annotated[int, typer.Option(min=2, max=1_000_000, help="Episodes to play.")] = 20,
    seed: options.SeedOption = 0,
    deterministic: options.DeterministicFlag = False,
    noise: options.NoiseOption = None,
    obs_stats: options.ObsStatsOption = None,
    history: Annotated[int, typer.Option(metavar="K", help="The `history` that the policy was trained with.")] = 1,
    env_config: options.EnvConfigOption = "{}",
    code: options.CodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure a policy's return, with its interval."""
    from twbr_rllib.data.named_policies import named_policy
    from twbr_rllib.envs.factory import describe, make_env
    from twbr_rllib.policies.modes import action_mode
    from twbr_rllib.policies.rollout import play_episode
    from twbr_rllib.records.episodes import Purpose, episode_seed

    task = options.task_from_options(env, shift, env_config, code, history=history)
    returns, failures = [], 0
    with redirect_stdout(sys.stderr), make_env(task) as target:  # the user's code may print
        behaviour = named_policy(
            policy, task.env_name, describe(target), deterministic=deterministic, noise=noise, obs_stats=obs_stats
        )
        with progress_bars() as show:
            for number in range(episodes):
                episode = play_episode(target, behaviour, episode_seed(seed, Purpose.AUDIT, number))
                returns.append(episode.total_reward())
                failures += episode.failed
                show("Playing episodes", number + 1, episodes)
    mode = action_mode(behaviour)
    result = _summary(returns) | {"failures": failures, "action_mode": mode, "policy_hash": behaviour.hash}
    print_result(result, f"{policy} on {options.target_name(task)}, {mode} actions\n{_text(result)}", as_json=as_json)


def _summary(returns: list[float]) -> dict[str, Any]:
    from twbr_rllib.bounds.student import student_interval

    interval = student_interval(returns, DELTA / 2)
    return {
        "mean_return": sum(returns) / len(returns),
        "lower": interval.lower,
        "upper": interval.upper,
        "confidence": 1 - DELTA,
        "guaranteed": False,
        "episodes": len(returns),
        "returns": returns,
    }


def _text(result: dict[str, Any]) -> str:
    return (
        f"Mean return    {result['mean_return']:.5g}\n"
        f"{result['confidence']:.0%} interval   {result['lower']:.5g} to {result['upper']:.5g}\n"
        f"Worst episode  {min(result['returns']):.5g}\n"
        f"Failures       {result['failures']:,} of {result['episodes']:,} episodes\n"
        "The interval is approximate (Student's t): it cannot see a rare failure that these episodes missed."
    )
