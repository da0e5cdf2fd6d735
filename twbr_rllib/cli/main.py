"""The entry point. Each module of this package that defines `command` is a command of that name."""

import importlib
import pkgutil
import re
import sys
import traceback
from typing import Any

import typer
from typer.core import TyperGroup

from twbr_rllib import cli
from twbr_rllib.errors import InputError

_TORCH_OUT_OF_MEMORY = re.compile("can't allocate memory|out of memory")  # on a CPU, it has no class of its own


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """No command calls `sys.exit`. Where the user's code does, its status of 0 would pass for success."""
        try:
            return super().invoke(ctx)
        except SystemExit as stop:
            origin = traceback.extract_tb(stop.__traceback__)[-1]
            raise InputError(
                f"{origin.filename}, line {origin.lineno}, called sys.exit({stop.code!r}) before the command had "
                'finished. Raise an exception there, or keep a script\'s own code under `if __name__ == "__main__"`.'
            ) from stop
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and not _TORCH_OUT_OF_MEMORY.search(str(error)):
                raise
            raise InputError(
                f"Out of memory{f' ({error})' if str(error) else ''}. Give this command more, or use fewer rows of "
                "data, a smaller budget or smaller networks."
            ) from error


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_Commands,
        help="Safe offline-to-online reinforcement learning under dynamics shift.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for found in pkgutil.iter_modules(cli.__path__):
        command = getattr(importlib.import_module(f"{cli.__name__}.{found.name}"), "command", None)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=found.name)
        elif command is not None:
            app.command(found.name)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    try:
        build_app()(arguments, prog_name="twbr")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
