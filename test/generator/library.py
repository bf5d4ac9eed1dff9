"""The few calls of libdotptx that a check needs, through the package's binding but on any build of the library."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_void_p
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dotptx._library import ARG_BUFFER, ARG_INTEGER, Arg, Launch, ModuleOptions, Options, default_path, error_kind, load

PATH = Path(default_path())


class Error(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind, self.message = kind, message


class View(NamedTuple):
    """A pointer to one element of a buffer. A bare array stands for a pointer to its middle."""

    name: str
    array: np.ndarray
    start: int


Argument = View | np.ndarray | int


def to_arg(name: str, value: Argument) -> Arg:
    if isinstance(value, int):
        return Arg(ARG_INTEGER, value)
    name, array, start = value if isinstance(value, View) else View(name, value, value.size // 2)
    return Arg(ARG_BUFFER, data=array.ctypes.data, bytes=array.nbytes, name=name.encode(), offset=start * array.itemsize)


class Library:
    def __init__(self, path: Path = PATH) -> None:
        self.c, self.compiler = load(str(path)), c_void_p()
        self.call("compiler_create_with", None, byref(self.compiler))

    def call(self, name: str, *arguments: object) -> None:
        if error := getattr(self.c, f"dotptx_{name}")(*arguments):
            kind, message = error_kind(self.c.dotptx_error_get_kind(error)), self.c.dotptx_error_message(error)
            self.c.dotptx_error_free(error)
            raise Error(kind.replace("_", " "), message.decode(errors="replace"))

    @contextmanager
    def compiled(self, text: str, target: str, settings: dict[str, str], assembles: bool) -> Iterator[c_void_p]:
        """A module on the emulator. The kernel is assembled last, so that a wrong result is reported first."""
        options = Options(ctypes.sizeof(Options), target.encode(), int(settings["warps"]), int(settings["stages"]), b"generated",
                          no_cache=True, no_line_info=True, num_ctas=int(settings.get("ctas", 1)))  # fmt: skip
        options.enable, options.disable, options.distinct = (
            settings[name].encode() if name in settings else None for name in ("enable", "disable", "distinct")
        )
        kernel, module, binary = c_void_p(), c_void_p(), c_void_p()
        with ExitStack() as cleanup:
            cleanup.callback(self.c.dotptx_kernel_free, kernel)
            cleanup.callback(self.c.dotptx_module_free, module)
            cleanup.callback(self.c.dotptx_binary_free, binary)
            self.call("compile", self.compiler, text.encode(), len(text), byref(options), byref(kernel))
            self.call(
                "module_from_kernel", self.compiler, kernel, byref(ModuleOptions(ctypes.sizeof(ModuleOptions))), byref(module)
            )
            yield module
            if assembles:
                self.call("assemble", self.compiler, kernel, byref(binary))

    def run(
        self, module: c_void_p, settings: dict[str, str], arguments: dict[str, Argument], pointed_at: Sequence[View] = ()
    ) -> None:
        """Changes the arrays among the arguments, and those whose host addresses the kernel finds in memory."""
        args = (Arg * len(arguments))(*(to_arg(*item) for item in arguments.items()))
        extra = (Arg * len(pointed_at))(*(to_arg(view.name, view) for view in pointed_at))
        launch = Launch(ctypes.sizeof(Launch), (int(settings["grid"]), 1, 1), args, len(args), ctypes.sizeof(Arg),
                        schedule=int(settings["schedule"]), seed=int(settings["order"]), threads=1,
                        multiprocessors=int("steal-work" in settings.get("enable", "")),  # So that there is work to steal.
                        host_addresses=bool(pointed_at), extra_buffers=extra, extra_buffer_count=len(extra))  # fmt: skip
        self.call("module_launch", module, byref(launch), None)

    def compile_and_run(self, text: str, target: str, settings: dict[str, str], arguments: dict, assembles: bool) -> None:
        with self.compiled(text, target, settings, assembles) as module:
            self.run(module, settings, arguments)
