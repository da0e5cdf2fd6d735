import shutil

import pytest

from twbr_rllib.nets.kernels import compiled_kernels


@pytest.fixture(params=["compiled", "no compiler"])
def kernels(request, monkeypatch):
    if request.param == "no compiler":
        monkeypatch.setenv("CC", "no-such-compiler")
    elif not shutil.which("cc"):
        pytest.skip("this machine has no C compiler")
    compiled_kernels.cache_clear()
    assert (compiled_kernels() is None) == (request.param == "no compiler")
    yield
    compiled_kernels.cache_clear()
