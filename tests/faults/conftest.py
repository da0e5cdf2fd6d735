import pytest

from tests.faults.study import Study


@pytest.fixture(scope="package")
def _study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("faults"))


@pytest.fixture
def study(_study, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_MODEL_CATALOG_URI", "")
    _study.clear_orders()
    return _study


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
