"""The shape of all that a checkpoint holds, read from today's code."""

import ast
import inspect
from dataclasses import fields, is_dataclass
from enum import Enum

from twbr_rllib.checkpoints.stored import declarations
from twbr_rllib.settings.plugins import import_object


def listing(examples):
    """`examples` maps a name to a run that has learned, and its learner."""
    classes = {
        tag: sorted(declared.attributes) or fields_of(declared) for tag, declared in sorted(declarations().items())
    }
    states = {f"{name} learner": learner.get_state() for name, (_, learner) in examples.items()}
    return classes | {name: sorted(key_paths(state)) for name, state in states.items()}


def fields_of(declared):
    """The attributes that the class really has, or an enumeration's values."""
    kind = import_object(declared.class_name)
    if issubclass(kind, Enum):
        return sorted(member.value for member in kind)
    named = {field.name for field in fields(kind)} if is_dataclass(kind) else set()
    sources = [inspect.getsource(base) for base in kind.__mro__ if base.__module__.startswith("twbr_rllib")]
    return sorted(named.union(*map(assigned_attributes, sources)))


def assigned_attributes(source):
    attributes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute))
    return {node.attr for node in attributes if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"}


def key_paths(state, prefix=""):
    for key, value in state.items():
        is_by_name = key == "priors"  # its keys are the user's
        yield from key_paths(value, f"{prefix}{key}/") if isinstance(value, dict) and not is_by_name else [prefix + key]
