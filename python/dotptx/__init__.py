"""dotptx compiles Triton IR for NVIDIA GPUs, and runs it on one or on an emulator.

`dotptx.triton.enable()` puts it under `@triton.jit`. Importing this package loads nothing else until it is used.
PYTEST_DONT_REWRITE: it may be imported before pytest starts.
"""

import importlib

TYPE_CHECKING = False  # Importing typing would take longer than all the rest.
if TYPE_CHECKING:
    from . import triton as triton
    from ._api import *  # noqa: F403

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "triton":
            return importlib.import_module(".triton", __name__)
        if name == "__version__":
            return importlib.import_module("._library", __name__).version()
        if name == "__all__" or not name.startswith("_") and name in __getattr__("__all__"):
            return getattr(importlib.import_module("._api", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "triton", "__version__"]
