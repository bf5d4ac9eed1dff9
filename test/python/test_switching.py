"""What functions and kernels remember when the plug-in's settings change, and the names of errors."""

import pickle
import traceback

import numpy as np
import pytest
import triton
import triton.language as tl

import dotptx


def fill(x, VALUE: tl.constexpr):
    tl.store(x, VALUE)


@pytest.mark.parametrize("is_made_under_the_plug_in", [False, True])
def test_each_setting_has_its_own_caches_and_finds_them_again(emulate, is_made_under_the_plug_in):
    if is_made_under_the_plug_in:
        emulate(75)
    tuned, x = triton.autotune([triton.Config({"VALUE": value}) for value in (1, 2)], [])(triton.jit(fill)), np.zeros(1, np.int32)
    emulate(80)
    first = tuned[(1,)](x)
    emulate(90)
    assert not tuned.cache and tuned[(1,)](x).metadata.dotptx_target == "sm_90a"
    dotptx.triton.disable()
    assert not tuned.cache and not tuned.fn.device_caches and first.module is None
    emulate(80)
    assert tuned.cache and tuned[(1,)](x) is first and first.module is not None


PUBLIC = ["Error", "CompileError", "DoesNotFit", "ToolchainError", "NoDevice", "Fault", "triton.CompilationError",
          "triton.OutOfResources", "triton.PTXASError", "triton.UnsupportedTriton", "triton.FallbackWarning"]  # fmt: skip


@pytest.mark.parametrize("name", PUBLIC)
def test_an_error_goes_by_its_public_name(name):
    kind = getattr(dotptx.triton if "." in name else dotptx, name.rpartition(".")[2])
    assert traceback.format_exception_only(kind("why"))[0].startswith(f"dotptx.{name}: ")
    assert type(pickle.loads(pickle.dumps(kind("why")))) is kind
