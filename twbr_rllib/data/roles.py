"""Which of a table's columns are the observations, the actions and the rest."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import ColumnSettings
from twbr_rllib.settings.plugins import did_you_mean

Roles = dict[str, list[str]]

_OBSERVATIONS = ("observations", "observation", "obs", "states", "state")
_EPISODES = ("episode", "episodes", "eps", "ep", "trajectory", "traj", "rollout", "trial", "run")
# In order of preference. A column takes the first role that it fits.
SPELLINGS = {
    "next_observations": (
        *(f"next {word}" for word in _OBSERVATIONS),
        *(f"{word} next" for word in _OBSERVATIONS),
        "new obs",
    ),
    "observations": _OBSERVATIONS,
    "actions": ("actions", "action", "acts", "act"),
    "rewards": ("rewards", "reward", "rews", "rew"),
    "terminations": (
        *("terminations", "termination", "terminateds", "terminated", "is terminal"),
        *("terminals", "terminal", "dones", "done"),
    ),
    "truncations": ("truncations", "truncation", "truncateds", "truncated", "timeouts", "timeout"),
    "episode": tuple(
        f"{word} {ending}" for word in _EPISODES for ending in ("", "id", "ids", "index", "idx", "number", "num", "no")
    ),
    "time": ("time", "t", "timestamp", "timestamps", "time s", "step", "timestep"),
    "counter": ("step", "timestep", "step index", "step id", "episode step", "frame index"),
    "starts": ("episode starts", "episode start", "is first"),
    "ends": ("episode terminals", "is last", "dones", "done"),
}
_VECTORS = ("next_observations", "observations", "actions")
_UNIT = re.compile(r"\s*[(\[](?!\d+[)\]])[^()\[\]]*[)\]]\s*$")  # as in `speed (m/s)`, but not `q[0]`
_SHOWN_NAMES = 30


def find_roles(names: Sequence[str], given: ColumnSettings) -> Roles:
    """The columns that `given` names, and the others by their usual spellings."""
    roles = {
        role: _named(role, [wanted] if isinstance(wanted, str) else wanted, names) for role, wanted in given if wanted
    }
    for role in SPELLINGS:
        taken = {name for chosen in roles.values() for name in chosen}
        if role not in roles and (found := _spelt(role, [name for name in names if name not in taken])):
            roles[role] = found
    if "observations" in roles and not given.next_observations:
        roles |= _counterparts(roles["observations"], names)
    _require_usable(roles, names)
    return roles


def guessed_orders(roles: Roles, given: ColumnSettings) -> Iterator[str]:
    """Names such as `obs_angle` and `obs_speed` do not say which comes first."""
    for role in ("observations", "actions"):
        if not getattr(given, role) and len(roles[role]) > 1 and not _differ_only_in_number(roles[role]):
            yield (
                f"The {role} are read in the file's order: {listing(roles[role])}. List them in the environment's "
                f"order, with --{role} or data.columns.{role}."
            )


def listing(names: Sequence[str]) -> str:
    return ", ".join(name[:40] for name in names[:_SHOWN_NAMES]) + (", ..." if len(names) > _SHOWN_NAMES else "")


def plain(name: str) -> str:
    """Letter case, spaces, punctuation and a unit make no difference to a name."""
    return "".join(_words(name))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", _UNIT.sub("", name).casefold())


def _named(role: str, wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    chosen = []
    for one in wanted:
        found = [name for name in names if name == one] or _like(one, names)
        if not found:
            raise InputError(
                f"data.columns.{role} names `{one}`, but there is no such column.{did_you_mean(one, names)} "
                f"The columns are: {listing(names)}."
            )
        chosen += found if "*" in one and role in _VECTORS else _only(found, one, role)
    return chosen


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
    found = [name for name in names if plain(name) and fnmatchcase(plain(name), pattern)]
    return sorted(found, key=_number) if _differ_only_in_number(found) else found


def _differ_only_in_number(names: Sequence[str]) -> bool:
    return len({plain(name).rstrip("0123456789") for name in names}) == 1


def _number(name: str) -> int:
    digits = re.search(r"\d+$", plain(name))
    return int(digits[0]) if digits else -1


def _counterparts(observations: Sequence[str], names: Sequence[str]) -> Roles:
    """`next_q1` or `q1_next` for each `q1`, so that both are in one order."""
    by_plain = {plain(name): name for name in names}
    for form in ("next{}", "{}next"):
        wanted = [form.format(plain(name)) for name in observations]
        if all(name in by_plain for name in wanted):
            return {"next_observations": [by_plain[name] for name in wanted]}
    return {}


def _spelt(role: str, names: Sequence[str]) -> list[str]:
    """`obs`, or else for a vector `obs_0, obs_1`, or else `obs_angle, obs_speed`."""
    plains, is_vector = [(name, plain(name)) for name in names], role in _VECTORS
    for stem in map(plain, SPELLINGS[role]):
        if whole := [name for name, key in plains if key == stem]:
            return _only(whole, stem, role)
        if is_vector and (numbered := [name for name, key in plains if re.fullmatch(rf"{stem}\d+", key)]):
            return _in_number_order(numbered, role)
    for words in map(str.split, SPELLINGS[role] if is_vector else ()):
        if prefixed := [name for name in names if _words(name)[: len(words)] == words]:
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
