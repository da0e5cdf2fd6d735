"""The forecast that `init` prints."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from twbr_rllib.batch.control.forecast import Need, RoundForecast
from twbr_rllib.batch.wording import Message, approximate_caveat, paragraphs, table
from twbr_rllib.records.messages import System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

_GAINS = (0.0, 0.5, 1.0, 2.0, 4.0)  # in standard deviations of the return
_SHARES = (0.1, 0.2, 0.5, 0.8)  # of the prior's absolute return, which is what the default bound's needs depend on
_SPREAD_OF_ONE = 0.1  # of the return, where the old episodes show none


@dataclass(frozen=True)
class Outlook:
    """What the user expects."""

    episodes: int  # in a round
    rounds: int | None = None
    gains: Sequence[float] = ()
    spread: float | None = None


def outlook(settings: RunSettings, system: System, old: Transitions, asked: Outlook) -> Message:
    """Until the first round, the old episodes stand for the prior's."""
    returns = _returns(old, settings.gate.discount)
    mean = float(returns.mean())
    spread = asked.spread or float(returns.std()) or _SPREAD_OF_ONE * abs(mean) or 1.0
    forecast = RoundForecast(settings, system.max_episode_steps, asked.episodes, mean, spread)
    scale, steps = (
        (abs(forecast.mean), _SHARES) if forecast.plan.is_bar_measured and forecast.mean else (spread, _GAINS)
    )
    needs, account = [forecast.need(gain) for gain in asked.gains or [scale * each for each in steps]], forecast.account
    facts = {
        "rounds": forecast.rounds,
        "episodes": asked.episodes,
        "candidate_episodes": forecast.tested,
        "pilot_episodes": forecast.pilot,
        "max_gate_episodes": forecast.max_episodes,
        "assumed_mean": forecast.mean,
        "assumed_spread": spread,
        "bar": forecast.bar,
        "failure_return": forecast.failure_return,
        "allowance": account.allowance,
        "bound": forecast.plan.bound.name,
        "guaranteed": forecast.plan.bound.guaranteed,
        "needs": [asdict(need) for need in needs],
    }
    pilot = f"the second is a pilot that gives a candidate {forecast.pilot}, " * (forecast.pilot < forecast.tested)
    premise = (
        f"The budget pays for {forecast.rounds} rounds of {asked.episodes} episodes. The first measures the priors, "
        f"{pilot}and each later one gives a gate up to {forecast.tested}. If the best prior's return is "
        f"{forecast.mean:.4g}, with a standard deviation of {spread:.3g} (--spread), the bar will be about "
        f"{forecast.bar:.4g}. A candidate then has an even chance to pass with:"
    )
    rows = [("Gain over the prior", "Its episodes", "Rounds in all", ""), *(_row(need, forecast) for need in needs)]
    learning = "Learning a candidate that good may take further rounds."
    bound = forecast.plan.bound
    caveat = "" if bound.guaranteed else f"{approximate_caveat(bound.name)} A pass under it is not certified."
    risk = (
        f"A total loss will count as about {forecast.failure_return:.4g}, and candidates may lose about "
        f"{account.allowance:.4g} against the floor, beyond what the rounds earn (gate.allowance)."
    )
    return Message(facts, paragraphs(premise, table(rows), f"{learning} {risk}", caveat))


def _returns(rows: Transitions, discount: float) -> np.ndarray:
    episodes = np.split(rows.rewards, rows.episode_starts()[1:])
    return np.array([rewards @ discount ** np.arange(len(rewards), dtype=np.float64) for rewards in episodes])


def _row(need: Need, forecast: RoundForecast) -> tuple[str, ...]:
    if need.episodes is None:
        return f"{need.gain:.4g}", "too many", "", ""
    remark = f"with gate.max_episodes: {need.episodes}" if need.episodes > forecast.max_episodes else ""
    return f"{need.gain:.4g}", str(need.episodes), str(need.rounds), remark
