"""Settings of the gate, and of the checks around it."""

import math
import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    ValidationInfo,
    field_validator,
)

from twbr_rllib.settings.limits import (
    MAX_CUTOFF,
    MAX_EPISODES,
    MAX_STEPS,
)
from twbr_rllib.settings.schema import Section


def _check_slack(value: Any) -> float | str:
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d{1,2}(\.\d+)?)\s*%\s*", value)):
        return f"{float(match[1]):g}%"
    if type(value) is not bool and isinstance(value, int | float) and 0 <= value < math.inf:
        return float(value)
    raise ValueError(f"give a return of 0 or more, such as 50, or a percentage below 100, such as 10%, not {value!r}")


def _check_range(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError(f"give [lowest, highest], with the lowest below the highest, not {list(ends)}")
    if ends[1] - ends[0] == math.inf:
        raise ValueError("it is too wide to compute with. Give the narrowest range that holds every episode")
    return ends


Slack = Annotated[float | str, BeforeValidator(_check_slack)]
Range = Annotated[tuple[float, float], AfterValidator(_check_range)]


def lowered(value: float, slack: float | str) -> float:
    """`value` less the slack. It rises with `value`, so an upper bound on a return gives one on its floor."""
    if isinstance(slack, str):
        return value * (1 - math.copysign(float(slack.removesuffix("%")) / 100, value))
    return value - slack


class GateSettings(Section):
    enabled: bool = True
    """Deploy only candidates that pass. Otherwise the candidate is deployed after every iteration."""
    epsilon: Slack = "10%"
    """How much worse than your best prior (starting policy) a deployed policy may be, in mean return: an amount such
    as 50, or a percentage of that prior's absolute return. The prior's return less this is called the floor."""
    delta: float = Field(0.05, gt=0, le=0.5)
    """The risk that you accept: the largest chance that a run ever certifies a policy whose mean return is in fact
    below the floor."""
    bound: str | None = None
    """`betting` (unset), `hoeffding`, `bernstein` or `module:object`. `student` and `bootstrap` certify nothing."""
    failure_return: float | None = None
    """The return of an episode that is a total loss. An episode with a lower return counts as a failure. Unset: a
    return of 0 (twice the prior's, if that is negative), or less if the priors' own episodes come near that."""
    return_range: Range | None = None
    """The lowest and highest return of any episode, if they are known. `hoeffding` and `bernstein` need them."""
    trials: bool = True
    """The newest candidate gathers the data while the account allows. Otherwise only the deployed policy does."""
    allowance: NonNegativeFloat | None = None
    """How much return untested policies may lose in all while they are tried, measured against the floor, on top of
    what the run has already earned above it. Unset: 3 × (floor - `gate.failure_return`)."""
    max_failures: int | None = Field(None, gt=0, le=MAX_CUTOFF)
    """After this many failed episodes of untested policies, such as falls, no untested policy runs again. Unset: 3,
    unless the prior often fails too."""
    discount: float = Field(1.0, gt=0, le=1)
    """The discount of every return that is certified, audited or recorded."""
    baseline: float | None = None
    """The best prior's return on the target, if it is known exactly. All of delta then goes to the gates."""
    episodes: int = Field(3, ge=2, le=MAX_EPISODES)
    """Episodes before a gate's first look. A candidate whose mean is below the bar gets no more."""
    max_episodes: int | None = Field(None, gt=0, le=MAX_STEPS)
    """The most episodes of one gate. Unset: derived from the budget and the bound."""
    wave: int = Field(1, gt=0, le=MAX_EPISODES)
    """Gate episodes played side by side. Failures and harm are checked after each wave."""
    count: int | None = Field(None, gt=0, le=MAX_CUTOFF)
    """The most gates in a run. Unset: 4, or 20 without trials. There are fewer if the share cannot pay for them."""
    share: float = Field(0.65, gt=0, le=1)
    """The largest share of the budget that gates may play."""
    spending: Literal["even", "harmonic"] = "even"
    """How the gates divide their delta: `even`ly over those still to come, or 1/(k(k+1)) of it for gate k."""
    ratchet: bool = False
    """Raise the bar to the lower bound, less epsilon, of each policy that passes."""
    deterministic: bool = True
    """Trained priors and gated candidates play without noise, so that the exported policy needs none."""
    rollback: Literal["passed", "prior"] = "passed"
    """Where a harmful candidate restarts: at the last policy that `passed` (with a moving `kl.anchor`, that played
    well), or at the `prior`, which is deployed again."""
    max_cost: float | None = None
    """A candidate passes only if its mean episode cost, from `info["cost"]`, is certified to be at most this."""
    cost_range: Range | None = None
    """The lowest and highest cost that any episode can have. Without it, a cost above twice `max_cost` is a failure."""
    max_failure_rate: float | None = Field(None, ge=1e-9, lt=1)
    """A candidate passes only if its chance of failing an episode is certified to be at most this."""

    @property
    def most_gates(self) -> int:
        """With trials, learning needs no gate, so those before the last only provide a fallback."""
        return self.count or (4 if self.trials else 20)

    @field_validator("max_episodes")
    @classmethod
    def _reaches_the_first_look(cls, most: int | None, info: ValidationInfo) -> int | None:
        if most is not None and most < info.data.get("episodes", 0):
            raise ValueError(f"it is below gate.episodes, {info.data['episodes']}. Raise it, or lower that")
        return most


class ScreenSettings(Section):
    kind: Literal["none", "critics", "rollouts"] = "none"
    """A cheap check that may skip a gate and never passes one: the `critics`' opinion, or truncated `rollouts`."""
    quantile: float = Field(0.25, ge=0, le=1)
    """`critics` skips a gate when this quantile of their predicted gain over the deployed policy is negative."""
    episodes: int = Field(2, gt=0, le=MAX_EPISODES)
    """The number of truncated rollouts."""
    length: float = Field(0.2, gt=0, lt=1)
    """Their length, as a share of the longest episode."""


class WatchSettings(Section):
    enabled: bool = True
    """Test the deployed policy's own returns for a change in the target, and certify again after one."""
    false_alarm_rate: float = Field(0.05, gt=0, le=0.5)
    """The chance that a run on an unchanging target ever raises an alarm."""
