import json

import pytest


@pytest.fixture
def study(values, tmp_path, monkeypatch):
    """A sweep file in the working folder, whose results go to results/study."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.yaml").write_text(json.dumps(values))
    return "study.yaml"
