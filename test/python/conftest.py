import pytest

import dotptx


@pytest.fixture(autouse=True)
def plug_in_off_afterwards():
    yield
    dotptx.triton.disable()


@pytest.fixture
def emulate():
    """Turns the plug-in on, with the emulator even where there is a GPU."""
    return lambda arch=90, **keywords: dotptx.triton.enable(arch, "emulator", **keywords)


@pytest.fixture(params=["early", "late"])
def emulate_each_schedule(request, emulate):
    """The same, with asynchronous work that ends as soon, and then as late, as it can."""

    def start(arch, **keywords):
        from triton.runtime.driver import driver

        emulate(arch, **keywords)
        driver.active._launch_options["schedule"] = request.param

    return start


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    return tmp_path / "triton"
