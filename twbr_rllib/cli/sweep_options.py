"""The arguments that the commands on sweeps and their results share."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import typer

from twbr_rllib.sweep.environment import environment

SweepFile = Annotated[str, typer.Argument(metavar="FILE_OR_NAME", help="A sweep file, or the name of a shipped one.")]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings that go over the file's. `twbr settings` lists the keys."),
]
Selectors = Annotated[
    list[str] | None,
    typer.Argument(metavar="[ID | KEY=VALUE]...", help="Which run, if the folder has several, such as seed=0."),
]
OutFolder = Annotated[
    str | None, typer.Option(metavar="DIR", help="The results folder: a path, or an S3 URI.  [default: results/<name>]")
]
CacheFolder = Annotated[
    Path | None,
    typer.Option(metavar="DIR", file_okay=False, help="Where data and priors are cached.  [default: TWBR_CACHE_DIR]"),
]


def using_cache(folder: Path | None) -> AbstractContextManager[None]:
    """Through the environment, which the processes that we start inherit."""
    return environment({"TWBR_CACHE_DIR": str(folder.expanduser().absolute())} if folder else {})
