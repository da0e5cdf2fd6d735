"""Refusing, before the work starts, an output that could not be written or that would destroy something."""

from collections.abc import Sequence
from os.path import exists  # `Path.exists` raises for a text too long to be a name
from pathlib import Path
from tempfile import TemporaryFile

from twbr_rllib.errors import InputError


def prepare_output(out: Path, inputs: Sequence[Path], *, overwrite: bool) -> None:
    for source in filter(exists, inputs):
        if out.resolve().is_relative_to(source.resolve()) or (out.exists() and out.samefile(source)):
            raise InputError(f"Writing {out} would change the input {source}. Choose another place.")
    if out.is_dir():
        raise InputError(f"{out} is a folder. Choose another name.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another place, or add --overwrite.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=out.parent):
            pass
    except OSError as error:
        raise InputError(f"Cannot write in {out.parent}: {error.strerror}. Choose another place.") from error
