"""Finding a bound by its name."""

from twbr_rllib.bounds.bernstein import BERNSTEIN
from twbr_rllib.bounds.betting import BETTING
from twbr_rllib.bounds.bootstrap import BOOTSTRAP
from twbr_rllib.bounds.hoeffding import HOEFFDING
from twbr_rllib.bounds.interval import Bound
from twbr_rllib.bounds.student import STUDENT
from twbr_rllib.errors import InputError
from twbr_rllib.settings.plugins import import_object

BOUNDS = {bound.name: bound for bound in (STUDENT, BOOTSTRAP, HOEFFDING, BERNSTEIN, BETTING)}


def find_bound(name: str) -> Bound:
    """A shipped bound, or the user's own `Bound` named as `module:object`."""
    if name in BOUNDS:
        return BOUNDS[name]
    if ":" not in name:
        raise InputError(f"gate.bound: there is no bound {name!r}. Choose {', '.join(BOUNDS)}, or module:object.")
    bound = import_object(name)
    if not isinstance(bound, Bound):
        raise InputError(f"gate.bound: {name} is not a bound. Make it a twbr_rllib.bounds.interval.Bound.")
    return bound
