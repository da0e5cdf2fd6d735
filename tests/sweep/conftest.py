import json

import pytest

from tests.algorithm.tiny import ledge_values


@pytest.fixture(scope="package")
def values(tmp_path_factory):
    return ledge_values(tmp_path_factory.mktemp("ledge"))


@pytest.fixture
def study(values, tmp_path, monkeypatch):
    """A sweep file in the working folder, whose results go to results/study."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.yaml").write_text(json.dumps(values))
    return "study.yaml"
