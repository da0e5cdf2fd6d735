"""`twbr batch`: fine-tuning through log files."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars
from twbr_rllib.cli.data_options import files_and_settings
from twbr_rllib.errors import InputError

if TYPE_CHECKING:
    from twbr_rllib.batch.folder import BatchFolder
    from twbr_rllib.records.messages import ShowProgress

MAX_EPISODES = 10_000  # in a round

command = typer.Typer(
    help="Fine-tune through log files, with no simulator.", no_args_is_help=True, rich_markup_mode=None
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `init` wrote.")]


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be a number above 0.")
    return value


@command.command()
def init(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The settings of one run, as in a sweep file.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, which will hold everything.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Changed settings.")] = None,
    episodes: Annotated[int, typer.Option(min=1, max=MAX_EPISODES, help="The episodes of a usual round.")] = 30,
    rounds: Annotated[
        int | None, typer.Option(min=2, max=1000, help="The rounds to plan for. By default, the file's budget, or 10.")
    ] = None,
    gain: Annotated[list[float] | None, typer.Option(help="A gain in return to forecast for. It may repeat.")] = None,
    spread: Annotated[
        float | None,
        typer.Option(callback=_positive, help="The return's standard deviation. By default, the old episodes'."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the data, prepare the priors, and forecast what can be certified."""
    from twbr_rllib.settings.sweep import load_sweep

    sweep = load_sweep(file, overrides or [])

    from twbr_rllib.batch.creation import create
    from twbr_rllib.batch.outlook import Outlook

    with _working() as show:
        message = create(sweep, out.expanduser(), Outlook(episodes, rounds, gain or (), spread), show)
    print_result(*message, as_json=as_json)


@command.command()
def propose(
    folder: Folder,
    episodes: Annotated[
        int | None, typer.Option(min=1, max=MAX_EPISODES, help="This round's episodes. By default, as in `init`.")
    ] = None,
    limit: Annotated[
        float | None,
        typer.Option(
            callback=_positive,
            help="Hold the candidate's actions this close to the prior's, as a share of half the action range. It "
            "lasts until another is given; 2 lifts it.",
        ),
    ] = None,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="Test the candidate without noise, whatever the settings say.")
    ] = False,
    certify: Annotated[
        bool,
        typer.Option(
            "--certify",
            help="Plan only the episodes that the policy that is better so far still needs, past the budget if it is "
            "spent.",
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write the next round's policies, and the plan of its episodes."""
    batch = _open(folder)

    from twbr_rllib.batch import proposal

    with redirect_stdout(sys.stderr):
        message = proposal.propose(batch, proposal.Wishes(episodes, limit, deterministic, certify))
    print_result(*message, as_json=as_json)


@command.command()
def record(
    folder: Folder,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE... [KEY=VALUE]...", help="The logs. KEY=VALUE sets a key under `data` for them."),
    ] = None,
    close: Annotated[bool, typer.Option("--close", help="End the round, even with episodes missing.")] = False,
    system_changed: Annotated[
        bool, typer.Option("--system-changed", help="Void all certificates, end any open round, and measure again.")
    ] = False,
    same_lag: Annotated[
        bool, typer.Option("--same-lag", help="The action lag has not changed, whatever these logs suggest.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check a round's logs against its plan. Once it has them all, give the verdict and learn."""
    from twbr_rllib.batch import recording

    files, settings = files_and_settings(arguments)
    batch, reading = _open(folder), _reading(settings)
    with _working() as show:
        message = recording.record(
            batch, files, reading, show, close=close, system_changed=system_changed, same_lag=same_lag
        )
    print_result(*message, as_json=as_json)


@command.command()
def amend(
    folder: Folder,
    upload: Annotated[int, typer.Argument(metavar="UPLOAD", help="Its number, as `status` lists it.")],
    reason: Annotated[str, typer.Option(help="What was wrong with it. Every later certificate carries this.")],
    as_json: JsonFlag = False,
) -> None:
    """Withdraw a mistaken upload. Certificates that rest on it lapse, and no delta is refunded."""
    batch = _open(folder)

    from twbr_rllib.batch import amendment

    with _working() as show:
        message = amendment.amend(batch, upload, reason, show)
    print_result(*message, as_json=as_json)


@command.command()
def status(folder: Folder, as_json: JsonFlag = False) -> None:
    """List the rounds and the uploads, and say what comes next."""
    from twbr_rllib.batch import status as standing

    print_result(*standing.status(_open(folder)), as_json=as_json)


def _open(path: Path) -> "BatchFolder":
    """Refuses a wrong folder before torch is loaded."""
    from twbr_rllib.batch.folder import BatchFolder

    folder = BatchFolder(path.expanduser())
    folder.ledger()
    return folder


def _reading(settings: list[str]) -> dict:
    from twbr_rllib.settings.keys import merge, nest
    from twbr_rllib.settings.yaml_text import parse_yaml

    pairs = [setting.partition("=") for setting in settings]
    values = merge(*(nest({key.strip(): parse_yaml(text, source=f"`{key}={text}`")}) for key, _, text in pairs))
    if values.keys() - {"data"} or not isinstance(values.get("data", {}), dict):
        raise InputError("`record` takes only keys under `data`, such as data.columns.time=t. `init` fixed the rest.")
    return values.get("data", {})


@contextmanager
def _working() -> Iterator["ShowProgress"]:
    with redirect_stdout(sys.stderr), progress_bars() as show:  # the user's code may print
        yield show
