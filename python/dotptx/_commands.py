"""Where the library and the two commands are, and the scripts that start the commands."""

import os
import signal
import sys


def installation() -> str:
    """The folder with lib/ and bin/: the package's own in a wheel, and build/ in a checkout."""
    package = os.path.dirname(os.path.abspath(__file__))
    build = os.path.join(os.path.dirname(os.path.dirname(package)), "build")
    return package if os.path.isdir(os.path.join(package, "lib")) else build


def _become(name: str) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would inherit that.
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(installation(), "bin", name), [name, *sys.argv[1:]])


def dotptx() -> None:
    _become("dotptx")


def dotptx_opt() -> None:
    _become("dotptx-opt")
