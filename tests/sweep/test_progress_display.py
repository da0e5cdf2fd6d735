import io
from dataclasses import fields
from types import SimpleNamespace

from rich.console import Console

from twbr_rllib.cli.console import progress_bars
from twbr_rllib.records import messages
from twbr_rllib.records.rows import RunIdentity
from twbr_rllib.sweep.progress_display import ProgressDisplay


def test_the_table_shows_each_running_trial_with_the_users_text_as_typed():
    known = {"run_id": "a", "env": "Hopper-v5", "method": "twbr", "variant": "x=[red]", "seed": 2, "budget": 9000}
    console = Console(file=io.StringIO(), width=120)
    display = ProgressDisplay(3, console)
    display.start(RunIdentity(**dict.fromkeys(field.name for field in fields(RunIdentity)) | known))
    latest = {"steps": 1200, "deployed_return": 310.26, "admit_rate": float("nan"), "failures": 4}
    display.update("a", latest | {"notices": ()})
    console.print(display)
    shown = " ".join(console.file.getvalue().split())
    assert "Hopper-v5 twbr x=[red] seed=2" in shown
    assert "1,200/9,000 310.3 - 4" in shown
    assert "1 running, 2 waiting" in shown


def test_where_no_bar_can_be_drawn_long_work_prints_a_line_now_and_then(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(messages, "time", SimpleNamespace(monotonic=lambda: now[0]))
    with progress_bars() as show:
        for now[0] in range(0, 30, 3):
            show("Modelling", 100 * now[0], 3000)
        assert capsys.readouterr().err.splitlines() == ["Modelling: 1,200 of 3,000", "Modelling: 2,400 of 3,000"]
