import json
import shutil
from pathlib import Path

import pytest

from tests.algorithm.tiny import LEDGE_FILE


@pytest.fixture
def laptop(values, tmp_path, monkeypatch):
    """The working folder of a user whose study.yaml names git-ignored data beside it, and code above it."""
    home = tmp_path / "my laptop"
    (home / "study" / "logs").mkdir(parents=True)
    monkeypatch.chdir(home / "study")
    shutil.copy(values["data"], "logs/calm.parquet")
    shutil.copy(LEDGE_FILE, home)
    Path(".gitignore").write_text("logs/\n")
    Path("study.yaml").write_text(json.dumps(values | {"data": "logs/*.parquet", "code": "../ledge.py"}))
    return home
