"""Estimates a kernel that bench/gpu builds, launched as the GPU's runner launches it."""

import functools
from pathlib import Path
from typing import Any

import jobs
import numpy as np

import dotptx
from kernels import zeros

# An estimate needs only the size of an element.
STAND_INS = {"fp8e4nv": np.uint8, "fp16": np.float16, "bf16": np.float16, "fp32": np.float32, "i32": np.int32}
Launch = tuple[dotptx.Kernel, tuple[int, ...], list[Any]]


@functools.cache
def load(ptx: Path, shared_bytes: int, threads: int, ctas: int) -> dotptx.Kernel:
    return dotptx.load_ptx(ptx, shared_bytes=shared_bytes, num_warps=threads // 32, num_ctas=ctas)


def array_of(tensor: jobs.Tensor) -> Any:
    dtype = STAND_INS[tensor.dtype]
    return np.array(tensor.indices, dtype) if tensor.indices else zeros(*tensor.shape, dtype=dtype)


def launch(entry: jobs.Entry, ptx: Path, problem: jobs.Problem, multiprocessors: int) -> Launch:
    arrays = {name: array_of(tensor) for name, tensor in problem.tensors.items()}
    args = jobs.arguments(entry, problem, arrays, lambda name, box, swizzle: dotptx.TensorMap(arrays[name], box, swizzle))
    kernel = load(ptx, entry["shared_bytes"], entry["threads"], entry["ctas"])
    return kernel, jobs.grid(entry, problem, multiprocessors), [value for _, value in args]
