"""Ctrl-C and the line of progress. The kernels here end only when they are told to, so nothing depends on how fast they run."""

import io
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl

import dotptx
from dotptx import _waiting
from jit_kernels import check_add, python


@triton.jit
def work_until_told(flag, started, finished):
    """The first block need not wait."""
    tl.atomic_add(started, 1)
    turns = 0
    while tl.load(flag, volatile=True) == 0 and tl.program_id(0) > 0:
        turns += 1
    tl.store(finished + tl.program_id(0), turns | 1)


def arrays(blocks):
    return np.zeros(1, np.int32), np.zeros(1, np.int32), np.zeros(blocks, np.int32)


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs with the signal ignored, and Python then leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("blocks", [2, 1000])
@pytest.mark.parametrize("under_jit", [True, False])
def test_ctrl_c_ends_a_launch(emulate, blocks, under_jit):
    emulate(max_steps=1 << 60)
    flag, started, finished = args = arrays(blocks)
    kernel = dotptx.compile(work_until_told.warmup(*args, grid=(1,)).asm["ttir"], 90)

    def interrupt():
        while started[0] < 2:
            threading.Event().wait(0.01)
        signal.raise_signal(signal.SIGINT)

    (interrupter := threading.Thread(target=interrupt, daemon=True)).start()
    with pytest.raises(KeyboardInterrupt):
        if under_jit:
            work_until_told[(blocks,)](*args)
        else:
            dotptx.run(kernel, blocks, *args, device="emulator", max_steps=1 << 60)
    interrupter.join()
    flag.fill(1)  # Any block that was still running would finish now.
    check_add()
    assert not finished[1:].any()


@pytest.mark.parametrize("gpu", [None, 80], ids=["no GPU", "too old a GPU"])
def test_ctrl_c_ends_a_launch_that_auto_sends_to_the_emulator(emulate, gpu):
    emulate()
    script = """
import signal, sys, threading, time, numpy, dotptx
flag, started, finished = args = [numpy.zeros(2, numpy.int32) for _ in range(3)]
def interrupt():
    while started[0] < 2:
        time.sleep(0.01)
    signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt, daemon=True).start()
try:
    dotptx.run(sys.argv[1], 2, *args, arch=90, device="auto", max_steps=1 << 60)
except KeyboardInterrupt:
    print("interrupted")
"""
    mock = {"LD_LIBRARY_PATH": str(Path(__file__).parents[2] / "build/test/mock"), "MOCK_CUDA_CC": str(gpu)}
    ttir = work_until_told.warmup(*arrays(2), grid=(1,)).asm["ttir"]
    done = python("-c", script, ttir, **(mock if gpu else {"CUDA_VISIBLE_DEVICES": ""}))
    assert done.stdout == "interrupted\n", done.stderr


class Terminal(io.StringIO):
    def __init__(self, on_text):
        super().__init__()
        self.on_text = on_text

    def isatty(self):
        return True

    def write(self, text):
        self.on_text(text)
        return super().write(text)


def test_progress_on_a_terminal(emulate, monkeypatch):
    emulate(max_steps=1 << 60, waive="global-races")
    flag, _, finished = args = arrays(3)
    monkeypatch.setattr(_waiting, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal(lambda text: "1 of 3 blocks" in text and flag.fill(1)))
    work_until_told[(3,)](*args)
    assert finished.all()
    assert "\remulating work_until_told: 1 of 3 blocks, " in terminal.getvalue() and terminal.getvalue().endswith("\r\033[K")


def test_no_progress_in_a_file(emulate, monkeypatch, capsys):
    emulate()
    monkeypatch.setattr(_waiting, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(_waiting, "_REFRESH_SECONDS", 0)
    check_add()
    assert capsys.readouterr().err == ""


def test_a_launch_while_python_exits():
    program = "import atexit; from jit_kernels import *; dotptx.triton.enable(90, 'emulator'); check_add(); "
    done = python("-c", program + "atexit.register(lambda: print(is_ours(check_add())))")
    assert (done.stdout, done.stderr) == ("True\n", "")
