import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache_dir(tmp_path_factory):
    """One cache for the whole test run, apart from the user's."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TWBR_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(scope="session")
def public_data():
    """The folder of public datasets and policies that docs/development.md lists."""
    folder = Path(os.environ.get("TWBR_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public test data is absent; set TWBR_TEST_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def values(tmp_path_factory):
    """The settings of a run that takes a fraction of a second."""
    from tests.algorithm.tiny import ledge_values

    return ledge_values(tmp_path_factory.mktemp("ledge"))


@pytest.fixture
def twbr(capsys):
    """Runs a command in this process, and gives its exit status, standard output and standard error."""
    from twbr_rllib.cli.main import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(params=["compiled", "no compiler"])
def kernels(request, monkeypatch):
    """Runs a test on the C kernels, and again on torch's."""
    from twbr_rllib.nets.kernels import compiled_kernels

    if request.param == "no compiler":
        monkeypatch.setenv("CC", "no-such-compiler")
    elif not shutil.which("cc"):
        pytest.skip("this machine has no C compiler")
    compiled_kernels.cache_clear()
    assert (compiled_kernels() is None) == (request.param == "no compiler")
    yield
    compiled_kernels.cache_clear()


@pytest.fixture
def bare_python(tmp_path_factory):
    """Runs Python with numpy, onnxruntime and the standard library, and nothing else to import."""
    packages = tmp_path_factory.mktemp("packages")
    for name in ("numpy", "onnxruntime"):
        (packages / name).symlink_to(Path(find_spec(name).origin).parent)

    def run(*arguments):
        command = [sys.executable, "-S", *arguments]
        return subprocess.run(command, env={"PYTHONPATH": str(packages)}, capture_output=True, text=True, check=False)

    assert "No module named 'twbr_rllib'" in run("-P", "-c", "import numpy, twbr_rllib").stderr
    return run
