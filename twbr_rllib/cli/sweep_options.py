"""The arguments that `sweep`, `run` and `demo` share."""

from pathlib import Path
from typing import Annotated

import typer

SweepFile = Annotated[str, typer.Argument(metavar="FILE_OR_NAME", help="A sweep file, or the name of a shipped one.")]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings that go over the file's. `twbr settings` lists the keys."),
]
OutFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="The results folder.  [default: results/<name>]")]
