"""The user's own code: files listed under `code`, and objects named as `module:object`."""

import difflib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from operator import attrgetter
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.settings.paths import file_hash


class _SourceLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Skips cached bytecode, which misses an edit that keeps the file's size within the same second."""
        return self.source_to_code(self.get_data(self.path), self.path)


class _CodeFiles:
    """An import finder for the listed files alone: their neighbours are neither hashed nor shipped to workers."""

    def __init__(self) -> None:
        self.paths: dict[str, Path] = {}
        self.hashes: dict[str, str] = {}

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.paths:
            return None
        return importlib.util.spec_from_loader(name, _SourceLoader(name, str(self.paths[name])))

    def add(self, path: Path) -> None:
        name, content = path.stem, file_hash(path)
        if name not in self.paths:
            _require_free_name(path)
        elif self.hashes[name] != content:
            for loaded in self.paths:  # the others may hold objects of the old version
                sys.modules.pop(loaded, None)
        self.paths[name], self.hashes[name] = path, content


_code_files = _CodeFiles()
_given: dict[str, Any] = {}  # objects that no import would find, by name
_LENT = "python-"  # no module's name starts so


def load_code(files: Iterable[str | Path]) -> None:
    """Imports each file as the module of its name: `ours.py` as `ours`. An unchanged file runs once in a process."""
    paths = [Path(file).absolute() for file in files]
    if paths and _code_files not in sys.meta_path:
        sys.meta_path.insert(0, _code_files)
    for path in paths:
        if path.suffix != ".py" or not path.stem.isidentifier():
            raise InputError(f"Python cannot import {path}. Give it a name such as my_task.py.")
        if any(other.stem == path.stem and other != path for other in paths):
            raise InputError(f"Two code files are called {path.name}. Rename one.")
        _code_files.add(path)
    for path in paths:
        import_module(path.stem)


def _require_free_name(path: Path) -> None:
    """The same source found elsewhere is no clash: a worker may already have a copy on its path."""
    found = importlib.util.find_spec(path.stem)
    source = found.origin if found and found.has_location else None
    if path.stem in sys.stdlib_module_names or (source and file_hash(Path(source)) != file_hash(path)):
        raise InputError(f"{path} has the name of another module, `{path.stem}`. Rename the file.")


def import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"Cannot import `{name}`: there is no module `{error.name}`. Install it, or list its file under `code` "
            "(--code on the command line)."
        ) from error
    except SyntaxError as error:
        raise InputError(f"Cannot import `{name}`: {error.msg} in {error.filename}, line {error.lineno}.") from error


def name_class(given: type) -> str:
    """Its `module:object`. In this process the name leads back to the class, even to one that no import would find."""
    name = f"{given.__module__}:{given.__qualname__}"
    _given[name] = given
    return name


def lent_name(role: str, given: Any) -> str:
    """For an object that the Python functions were given."""
    return f"{_LENT}{role}:{getattr(given, '__name__', type(given).__name__)}"


@contextmanager
def lending(objects: Mapping[str, Any]) -> Iterator[None]:
    """In this block, each `lent_name` leads to its object."""
    _given.update(objects)
    try:
        yield
    finally:
        for name in objects:
            _given.pop(name, None)


def source_hash(name: str) -> str | None:
    """Changes when the object's module is edited."""
    import_object(name)
    source = None if name.startswith(_LENT) else getattr(import_module(name.partition(":")[0]), "__file__", None)
    return source and file_hash(Path(source))


def import_object(name: str) -> Any:
    """The object that `module:object` names. Both parts may have dots."""
    if name in _given:
        return _given[name]
    if name.startswith(_LENT):
        raise InputError(
            f"{name} was a Python object, which no command can make again. Go on from Python, by calling `fine_tune` "
            "with the same arguments, that folder as `out`, and resume=True."
        )
    module_name, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), *attribute.split("."))):
        raise InputError(f"`{name}` is not of the form module:object. For `make` in ours.py, write ours:make.")
    module = import_module(module_name)
    try:
        return attrgetter(attribute)(module)
    except AttributeError as error:
        public = [found for found in vars(module) if not found.startswith("_")]
        raise InputError(f"`{module_name}` has no `{attribute}`.{did_you_mean(attribute, public)}") from error


def build_plugin(name: str, options: Mapping[str, Any]) -> Any:
    """An instance of the class that `module:object` names."""
    factory = import_object(name)
    try:
        inspect.signature(factory).bind(**options)
    except TypeError as error:
        raise InputError(
            f"Cannot build {name} with the keyword arguments {options}: {error}. Name a class, and give its arguments "
            "beside `type`."
        ) from error
    return factory(**options)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a refusal, or nothing where no known name is near."""
    spellings = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), spellings, n=1)
    return f" Did you mean `{spellings[nearest[0]]}`?" if nearest else ""
