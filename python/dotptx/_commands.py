"""The two commands, which a wheel keeps beside its library."""

import os
import signal
import sys
from typing import NoReturn

from ._library import installation


def _become(name: str) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would inherit that.
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(installation(), "bin", name), [name, *sys.argv[1:]])


def dotptx() -> NoReturn:
    _become("dotptx")


def dotptx_opt() -> NoReturn:
    _become("dotptx-opt")
