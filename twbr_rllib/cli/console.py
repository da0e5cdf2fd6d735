"""What the commands share: progress on standard error, and results on standard output."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else, on standard output.")]


def print_result(result: Mapping[str, Any], text: str, *, as_json: bool) -> None:
    print(json.dumps(_finite(result), default=str) if as_json else text)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yields `show(label, done, total)`, which keeps one bar for each label. A remark in (brackets) may change."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    from twbr_rllib.records.messages import printing_progress, silent

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bars: dict[str, TaskID] = {}
    console = Console(stderr=True)
    print_line = silent if console.is_terminal or console.is_jupyter else printing_progress()
    with Progress(*columns, console=console, redirect_stdout=False, refresh_per_second=2) as progress:

        def show(label: str, done: int, total: int) -> None:
            if (name := label.partition(" (")[0]) not in bars:
                bars[name] = progress.add_task(label)
            progress.update(bars[name], description=label, completed=done, total=total)
            print_line(label, done, total)

        yield show


def telling_once() -> Callable[[Iterable[str]], None]:
    """Gives `tell(notices)`, which prints those that are new."""
    told: set[str] = set()

    def tell(notices: Iterable[str]) -> None:
        for notice in notices:
            if notice not in told:
                told.add(notice)
                print(notice, file=sys.stderr)  # a progress bar replaces this stream, to stay below the text

    return tell
