"""Python objects as a JSON tree and a list of arrays, and back. All but JSON's own scalars become [kind, content]."""

import math
from collections import Counter, OrderedDict
from collections.abc import Mapping
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from twbr_rllib.checkpoints import version1
from twbr_rllib.checkpoints.stored import declarations, name_of
from twbr_rllib.errors import InputError
from twbr_rllib.settings.plugins import import_object

_MAPPINGS: dict[type, str] = {dict: "dict", OrderedDict: "dict", Counter: "counter"}


class Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._tags = {declared.class_name: tag for tag, declared in declarations().items()}
        self._numbers: dict[int, tuple[int, Any]] = {}  # by id, with the object, so that no other can take that id
        self._unfinished: set[int] = set()

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is float:
            return ["float", repr(value)]
        if kind is tuple:
            return ["tuple", [self.encode(item) for item in value]]
        if isinstance(value, Enum):
            return [self._tag(kind), value.value]
        if isinstance(value, np.generic):
            return ["scalar", [value.dtype.name, self.encode(value.item())]]
        if id(value) in self._unfinished:
            raise TypeError(f"A checkpoint cannot hold a {kind.__name__} that contains itself.")
        if id(value) in self._numbers:
            return ["same", self._numbers[id(value)][0]]
        self._numbers[id(value)] = len(self._numbers), value
        self._unfinished.add(id(value))
        node = self._numbered(value)
        self._unfinished.remove(id(value))
        return node

    def _numbered(self, value: Any) -> list[Any]:
        """What two owners may share. It is written once, and they share it again after loading."""
        kind = type(value)
        if kind is list:
            return ["list", [self.encode(item) for item in value]]
        if kind is set:
            return ["set", [self.encode(item) for item in sorted(value)]]
        if kind in _MAPPINGS:
            return [_MAPPINGS[kind], [[self.encode(key), self.encode(item)] for key, item in value.items()]]
        if isinstance(value, np.ndarray):
            # The layout is kept, since it decides the order of a product's sums.
            return ["transposed", self._array(value.T)] if np.isfortran(value) else ["array", self._array(value)]
        if isinstance(value, torch.Tensor):
            return ["tensor", self._array(value.numpy(force=True))]
        if kind is bytes:
            return ["bytes", self._array(np.frombuffer(value, np.uint8))]
        if kind is np.random.Generator:
            return ["pcg64", value.bit_generator.state]
        if name := name_of(value):
            return ["known", name]
        attributes = declarations()[tag := self._tag(kind)].attributes
        return [tag, {name: self.encode(getattr(value, attribute)) for name, attribute in attributes.items()}]

    def _array(self, array: np.ndarray) -> str:
        name = str(len(self.arrays))
        self.arrays[name] = np.asarray(array, order="C")
        return name

    def _tag(self, kind: type) -> str:
        if (name := f"{kind.__module__}:{kind.__qualname__}") not in self._tags:
            raise TypeError(f"A checkpoint cannot hold a {name}. Declare it in twbr_rllib/checkpoints/state.yaml.")
        return self._tags[name]


class Decoder:
    """It calls no constructor, and imports only the classes that have a tag."""

    def __init__(self, arrays: Mapping[str, np.ndarray], known: Mapping[str, Any], version: int) -> None:
        self._arrays, self._known, self._version = arrays, known, version
        self._numbered: list[Any] = []
        self._classes: dict[str, Any] = {}

    def decode(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case ["float", text]:
                return float(text)
            case ["tuple", items]:
                return tuple(map(self.decode, items))
            case ["scalar", [dtype, number]]:
                return np.dtype(dtype).type(self.decode(number))
            case ["same", number]:
                return self._numbered[number]
            case [tag, value] if tag in declarations() and not isinstance(value, dict):
                return self._member(tag, value)
        number = len(self._numbered)
        self._numbered.append(None)
        self._numbered[number] = self._build(*node)
        return self._numbered[number]

    def _build(self, kind: str, content: Any) -> Any:
        match kind:
            case "list":
                return list(map(self.decode, content))
            case "set":
                return set(map(self.decode, content))
            case "dict" | "counter":
                items = {self.decode(key): self.decode(item) for key, item in content}
                return items if kind == "dict" else Counter(items)
            case "array":
                return self._arrays[content].copy()
            case "transposed":
                return self._arrays[content].copy().T
            case "tensor":
                return torch.tensor(self._arrays[content])
            case "bytes":
                return self._arrays[content].tobytes()
            case "pcg64":
                generator = np.random.Generator(np.random.PCG64(0))
                generator.bit_generator.state = content
                return generator
            case "known":
                return self._find(content)
        return self._instance(kind, content)

    def _find(self, name: str) -> Any:
        if name not in self._known:
            raise InputError(
                f"The checkpoint was written with other settings: it needs {name}, which this run lacks. Resume it "
                "with the settings, priors and code that wrote it, unedited."
            )
        return self._known[name]

    def _member(self, tag: str, value: Any) -> Enum:
        return {member.value: member for member in self._class(tag)}[value]

    def _instance(self, tag: str, content: dict[str, Any]) -> Any:
        stored = {name: self.decode(field) for name, field in content.items()}
        if self._version == 1:
            if tag in version1.RECORDS:
                return SimpleNamespace(**stored)
            tag, stored = version1.upgraded(tag, stored)
        instance = object.__new__(self._class(tag))
        for name, attribute in declarations()[tag].attributes.items():
            object.__setattr__(instance, attribute, stored[name])
        return instance

    def _class(self, tag: str) -> Any:
        if tag not in self._classes:
            self._classes[tag] = import_object(declarations()[tag].class_name)
        return self._classes[tag]
