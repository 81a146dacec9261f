import contextlib
import functools
import importlib.util
import os
from collections.abc import Callable, Iterator

import pytest


def _has_supported_gpu() -> bool:
    supported = {"90", "100", "103"}
    if importlib.util.find_spec("torch"):
        import torch

        return (
            torch.cuda.is_available()
            and "{}{}".format(*torch.cuda.get_device_capability()) in supported
        )
    if importlib.util.find_spec("cupy"):
        import cupy

        return cupy.is_available() and cupy.cuda.Device().compute_capability in supported
    return False


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory: pytest.TempPathFactory) -> None:
    os.environ["RADDLE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request: pytest.FixtureRequest) -> str:
    """Each device of torch in turn, with its generator seeded."""
    pytest.importorskip("torch").manual_seed(0)
    return request.param


@pytest.fixture
def interpreter(monkeypatch: pytest.MonkeyPatch) -> None:
    """Every launch runs in the interpreter, which needs no code built."""
    from raddle import Kernel

    monkeypatch.setattr(Kernel, "__call__", functools.partialmethod(Kernel.__call__, on="interp"))


@pytest.fixture(scope="session")
def determinism() -> Callable[[], contextlib.AbstractContextManager[None]]:
    """Gives a context in which torch's flag for deterministic algorithms is set."""
    torch = pytest.importorskip("torch")

    @contextlib.contextmanager
    def context() -> Iterator[None]:
        torch.use_deterministic_algorithms(True)
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(False)

    return context


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """One process takes all tests on the GPU, since some fill much of its memory."""
    for item in items:
        if item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.xdist_group("gpu"))


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") and not _has_supported_gpu():
        pytest.skip("needs a Hopper or Blackwell GPU")
