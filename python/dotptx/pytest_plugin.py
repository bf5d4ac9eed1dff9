"""`pytest --dotptx-arch 75,90,100` runs each test once for each of those GPUs, on the emulator."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest

import dotptx

_ARCHS = pytest.StashKey["list[dotptx.Target | dotptx.Card]"]()
_FIXTURE = "_dotptx_switch"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dotptx", "running Triton kernels through dotptx")
    group.addoption("--dotptx-arch", metavar="ARCH[,ARCH...]", help="run each test as each of these GPUs, such as 75,90,L4")
    group.addoption(
        "--dotptx-device",
        choices=("emulator", "gpu", "auto"),
        default="emulator",
        help="where kernels run (default: emulator)",
    )
    group.addoption("--dotptx-compiler", choices=("dotptx", "triton"), default="dotptx", help="whose PTX runs (default: dotptx)")
    group.addoption(
        "--dotptx-multiprocessors", type=int, default=0, metavar="N", help="those of the emulated GPU, if not the card's"
    )
    group.addoption("--dotptx-fake-cuda", action="store_true", help='have PyTorch take "cuda" to mean the CPU')
    group.addoption("--dotptx-check-empty", action="store_true", help="fault on reading what torch.empty left unwritten")
    group.addoption("--dotptx-check-slices", action="store_true", help="fault on leaving a slice")


def _keywords(config: pytest.Config) -> dict[str, Any]:
    names = ("device", "compiler", "multiprocessors", "fake_cuda", "check_empty", "check_slices")
    return {name: config.getoption(f"dotptx_{name}") for name in names}


class _EachArch:
    """Registered only with --dotptx-arch, so that other runs are left alone."""

    @pytest.fixture(scope="session", autouse=True, name=_FIXTURE)
    def switch(self, request: pytest.FixtureRequest) -> Iterator[None]:
        """Its scope is the whole run, so that pytest runs all the tests of one GPU before those of the next."""
        with dotptx.triton.enabled(getattr(request, "param", request.config.stash[_ARCHS][0]), **_keywords(request.config)):
            yield

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        metafunc.parametrize(_FIXTURE, metafunc.config.stash[_ARCHS], indirect=True, ids=str, scope="session")


def pytest_configure(config: pytest.Config) -> None:
    if (spellings := config.getoption("dotptx_arch")) is None:
        return
    from ._targets import named_card

    try:
        words = map(str.strip, spellings.split(","))
        archs = config.stash[_ARCHS] = list(dict.fromkeys(named_card(word) or dotptx.target(word) for word in words))
        # Test modules ask about the GPU as they are imported. They see the first.
        dotptx.triton.enable(archs[0], **_keywords(config))
    except (dotptx.Error, ImportError, ValueError) as error:
        raise pytest.UsageError(f"--dotptx-arch: {error}") from None
    config.add_cleanup(dotptx.triton.disable)
    config.pluginmanager.register(_EachArch())


@pytest.fixture
def dotptx_arch() -> dotptx.Target | None:
    """The GPU that the test is running as, or None."""
    settings = dotptx.triton.settings()
    return settings.arch if settings else None
