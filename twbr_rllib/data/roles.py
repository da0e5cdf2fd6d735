"""Which of a table's columns are the observations, the actions and the rest."""

import json
import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache

from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import ColumnSettings
from twbr_rllib.settings.plugins import did_you_mean

Roles = dict[str, list[str]]

OBSERVATION_WORDS = ("observations", "observation", "obs", "states", "state")
_EPISODES = ("episode", "episodes", "eps", "ep", "trajectory", "traj", "rollout", "trial", "run")
_SURE_TIMES = ("time", "timestamp", "timestamps", "datetime", "step", "timestep")
_TIMES = (
    *("time", "t", "timestamp", "timestamps", "times", "datetime", "stamp", "ts", "clock", "elapsed", "elapsed time"),
    *("sim time", "log time", "wall time", "unix time", "epoch time", "local time", "header stamp", "zeit"),
)
_TIME_UNITS = ("s", "sec", "secs", "seconds", "ms", "millis", "us", "ns", "min", "minutes", "h", "hours", "utc")
# In order of preference. A column takes the first role that it fits.
SPELLINGS = {
    "next_observations": (
        *(f"next {word}" for word in OBSERVATION_WORDS),
        *(f"{word} next" for word in OBSERVATION_WORDS),
        "new obs",
    ),
    "observations": OBSERVATION_WORDS,
    "actions": ("actions", "action", "acts", "act"),
    "rewards": ("rewards", "reward", "rews", "rew", "next reward"),
    "terminations": (
        *("terminations", "termination", "terminateds", "terminated", "is terminal", "next terminated"),
        *("terminals", "terminal", "dones", "done", "dones float", "next done"),
    ),
    "truncations": (
        *("truncations", "truncation", "truncateds", "truncated", "timeouts", "timeout"),
        *("timed out", "time limit truncated", "next truncated"),
    ),
    "continues": (
        *("masks", "mask", "not dones", "not done", "not terminal", "nonterminals", "nonterminal"),
        *("continues", "continue", "cont", "discounts", "discount"),
    ),
    "episode": tuple(
        f"{word} {ending}" for word in _EPISODES for ending in ("", "id", "ids", "index", "idx", "number", "num", "no")
    ),
    "lengths": (
        *(f"{word} {ending}" for word in (*_EPISODES, "path") for ending in ("lengths", "length", "lens", "len")),
        *("lengths", "episode ends"),
    ),
    "time": (
        *_TIMES,
        *(f"{word} {unit}" for word in _TIMES for unit in _TIME_UNITS),
        *("seconds", "secs", "millis", "utc", "step", "timestep"),
    ),
    "date": ("date", "datum"),
    "counter": ("step", "timestep", "step index", "step id", "episode step", "frame index"),
    "starts": ("episode starts", "episode start", "is first"),
    "ends": ("episode terminals", "is last", "dones", "done", "next done"),
}
_VECTORS = ("next_observations", "observations", "actions")
_UNIT = re.compile(r"\s*[(\[](?!\d+[)\]])([^()\[\]]*)[)\]]\s*$")  # as in `speed (m/s)`, but not `q[0]`
_INDEX = re.compile(r"(unnamed\d+)+|index(level\d+)?|level\d+")  # what pandas calls the row numbers that it saved
_SHOWN_NAMES = 30


def find_roles(names: Sequence[str], given: ColumnSettings) -> Roles:
    """The columns that `given` names, and the others by their usual spellings."""
    ignored = ignored_columns(names, given)
    roles = {
        role: _named(role, [wanted] if isinstance(wanted, str) else wanted, names)
        for role, wanted in given
        if wanted and role != "ignore"
    }
    for role in SPELLINGS:
        # An ignored column still counts among numbered ones, which would otherwise seem to skip a number.
        taken = {name for chosen in roles.values() for name in chosen} | (set() if role in _VECTORS else ignored)
        if role not in roles:
            roles[role] = _spelt(role, [name for name in names if name not in taken])
    roles = {role: kept for role, found in roles.items() if (kept := [name for name in found if name not in ignored])}
    if "observations" in roles and not given.next_observations:
        roles |= _counterparts(roles["observations"], [name for name in names if name not in ignored])
    _require_usable(roles, names)
    return roles


def ignored_columns(names: Sequence[str], given: ColumnSettings) -> set[str]:
    """A file need not have them, since the others of its dataset may."""
    return {found for one in given.ignore or () for found in ([one] if one in names else _like(one, names))}


def guessed_orders(roles: Roles, given: ColumnSettings) -> tuple[str, ...]:
    """Names such as `obs_angle` and `obs_speed` do not say which comes first."""
    unnamed = (role for role in ("observations", "actions") if not getattr(given, role))
    return tuple(role for role in unnamed if not _differ_only_in_number(roles[role]))


def is_spelt_as(role: str, name: str) -> bool:
    return plain(name) in _stems(role) and (role != "time" or _may_be_time(name))


def is_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(plain(name)))


def surely_means_time(name: str) -> bool:
    """`t` or `elapsed` may be something else."""
    return plain(name).startswith(_SURE_TIMES)


def as_typed(role: str, name: str) -> str:
    """The setting, for advice that can be pasted into a shell."""
    text = name if re.fullmatch(r"[^\W\d][\w./ ()-]*", name) else json.dumps(name, ensure_ascii=False)
    return shlex.quote(f"data.columns.{role}={text}")


def listing(names: Sequence[str]) -> str:
    return ", ".join(name[:40] for name in names[:_SHOWN_NAMES]) + (", ..." if len(names) > _SHOWN_NAMES else "")


@cache
def plain(name: str) -> str:
    """Letter case, spaces, punctuation and a unit make no difference to a name."""
    return "".join(words_of(name))


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", _UNIT.sub("", name).casefold())


@cache
def _stems(role: str) -> dict[str, None]:
    return dict.fromkeys(map(plain, SPELLINGS[role]))


def _may_be_time(name: str) -> bool:
    """`T`, `Ts` and `T_min` are temperatures, unless a unit says otherwise."""
    if not re.fullmatch(rf"ts?({'|'.join(_TIME_UNITS)})?", plain(name)):
        return True
    unit = _UNIT.search(name)
    return plain(unit[1]) in _TIME_UNITS if unit else name.lstrip("%_ ").startswith("t")


def _named(role: str, wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    chosen = []
    for one in wanted:
        is_pattern = "*" in one and role in _VECTORS
        found = [name for name in names if name == one] or _like(one, names)
        if is_pattern:
            found = _in_order(_without_other_roles(found))
        elif not found and role in _VECTORS:  # a dict stands for its keys
            found, is_pattern = [name for name in names if name.startswith((f"{one}.", f"{one}/"))], True
        if not found:
            raise InputError(
                f"data.columns.{role} names `{one}`, but there is no such column.{did_you_mean(one, names)} "
                f"The columns are: {listing(names)}."
            )
        chosen += found if is_pattern else _only(found, one, role)
    return chosen


def _without_other_roles(found: list[str]) -> list[str]:
    """`u*` is not meant to take `Unnamed: 0`, `r*` the reward, or `q*` the `q1_next` of its `q1`."""
    following = {f"{plain(name)}next" for name in found}
    roles = SPELLINGS.keys() - {*_VECTORS, "lengths", "continues"}
    found = [name for name in found if not is_index(name) and plain(name) not in following]
    return [name for name in found if not any(is_spelt_as(role, name) for role in roles)] or found


def _only(found: list[str], wanted: str, role: str) -> list[str]:
    if len(found) > 1:
        raise InputError(
            f"`{wanted}` fits several columns: {listing(found)}. Rename one, or give its exact name in "
            f"data.columns.{role}."
        )
    return found


def _like(wanted: str, names: Sequence[str]) -> list[str]:
    if "*" not in wanted:
        return [name for name in names if plain(name) == plain(wanted)]
    pattern = "*".join(map(plain, wanted.split("*")))
    return [name for name in names if plain(name) and fnmatchcase(plain(name), pattern)]


def _in_order(names: list[str]) -> list[str]:
    return sorted(names, key=_number) if _differ_only_in_number(names) else names


def _differ_only_in_number(names: Sequence[str]) -> bool:
    return len({plain(name).rstrip("0123456789") for name in names}) == 1


def _number(name: str) -> int:
    digits = re.search(r"\d+$", plain(name))
    return int(digits[0]) if digits else -1


def _counterparts(observations: Sequence[str], names: Sequence[str]) -> Roles:
    """`next_q1` or `q1_next` for each `q1`, so that both are in one order."""
    by_plain = {plain(name): name for name in names}
    for form in ("next{}", "{}next", "new{}"):
        wanted = [form.format(plain(name)) for name in observations]
        if all(name in by_plain for name in wanted):
            return {"next_observations": [by_plain[name] for name in wanted]}
    return {}


def _spelt(role: str, names: Sequence[str]) -> list[str]:
    """`obs`, or else for a vector `obs_0, obs_1`, or else `obs_angle, obs_speed`."""
    is_vector = role in _VECTORS
    plains = [(name, plain(name)) for name in names if is_vector or is_spelt_as(role, name)]
    for stem in _stems(role):
        if whole := [name for name, key in plains if key == stem]:
            return _only(whole, stem, role)
        if is_vector and (numbered := [name for name, key in plains if re.fullmatch(rf"{stem}\d+", key)]):
            return _in_number_order(numbered, role)
    for words in map(str.split, SPELLINGS[role] if is_vector else ()):
        if prefixed := [name for name in names if words_of(name)[: len(words)] == words]:
            return prefixed
    return []


def _in_number_order(names: list[str], role: str) -> list[str]:
    ordered = sorted(names, key=_number)
    first = min(_number(ordered[0]), 1)
    if list(map(_number, ordered)) != list(range(first, first + len(ordered))):
        raise InputError(
            f"The numbers of {listing(ordered)} skip or repeat. Mend the header, or list the columns that you mean "
            f"in data.columns.{role}."
        )
    return ordered


def _require_usable(roles: Roles, names: Sequence[str]) -> None:
    for role in ("observations", "actions"):
        if role not in roles:
            raise InputError(
                f"No {role} were found among its columns: {listing(names)}. If it is a dataset, name them with "
                f"--{role}, or data.columns.{role}."
            )
    used = [name for role, chosen in roles.items() if role != "time" for name in chosen]  # time may be observed too
    for name in used:
        if used.count(name) > 1 or names.count(name) > 1:
            raise InputError(f"The column `{name}` appears twice. Give each column one name and one role.")
