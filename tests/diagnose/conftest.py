import json

import pytest

from tests.diagnose.cart import COLUMNS, SMALL_MODEL


@pytest.fixture
def attempt(twbr, tmp_path):
    """Saves two logs as CSV, and runs the command on them."""

    def run(offline, online, *arguments, columns=COLUMNS):
        offline.to_csv(tmp_path / "old.csv", index=False)
        online.to_csv(tmp_path / "new.csv", index=False)
        files = (tmp_path / "old.csv", tmp_path / "new.csv")
        return twbr("diagnose", *files, *SMALL_MODEL, *columns, "--out", tmp_path / "out", *arguments)

    return run


@pytest.fixture
def diagnose(attempt, monkeypatch):
    """Gives the JSON result. It draws no figures, which take longer than all the rest."""
    monkeypatch.setattr("twbr_rllib.diagnose.folder.draw", lambda found: [])

    def run(*arguments, **keywords):
        status, out, err = attempt(*arguments, "--json", **keywords)
        assert status == 0, err
        return json.loads(out)

    return run
