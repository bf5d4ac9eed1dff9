"""Fills what `torch.empty` and its kin return with a word that the emulator refuses to read.

The mark lies in the memory itself, so whatever writes there takes it away: a kernel, PyTorch or NumPy.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ._patching import Change, each_replaced, standing_in

# A quiet NaN as f32 and as two f16 or bf16, and so is a pair of them as f64. No arithmetic on numbers makes it.
UNWRITTEN_WORD = 0x7FFA7FDB


def _mark(tensor: Any) -> None:
    with contextlib.suppress(RuntimeError):  # Sparse and batched tensors have no storage.
        storage = tensor.untyped_storage()
        if words := storage.nbytes() // 4:
            np.ctypeslib.as_array((ctypes.c_uint32 * words).from_address(storage.data_ptr())).fill(UNWRITTEN_WORD)


def marking_empty_tensors() -> Iterator[Change]:
    import torch

    def marking(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def marked(*args: Any, **keywords: Any) -> Any:
            tensor = function(*args, **keywords)
            if type(tensor) is torch.Tensor and tensor.is_cpu and keywords.get("out") is None:  # Not one that is being traced.
                _mark(tensor)
            return tensor

        return marked

    functions, methods = ("empty", "empty_like", "empty_strided", "empty_permuted"), ("new_empty", "new_empty_strided")
    yield from standing_in(torch, {name: marking(getattr(torch, name)) for name in functions})
    yield from each_replaced(torch.Tensor, {name: marking(getattr(torch.Tensor, name)) for name in methods})
