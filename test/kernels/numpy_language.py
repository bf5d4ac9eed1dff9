"""As much of triton.language as programs.py writes, in NumPy."""

import builtins
from dataclasses import dataclass

import numpy as np

int8, int16, int32, int64 = np.int8, np.int16, np.int32, np.int64
float16 = bfloat16 = float32 = np.float64  # They hold only numbers that are exact in each.
maximum, minimum, reshape, trans, permute = np.maximum, np.minimum, np.reshape, np.transpose, np.transpose


class Tile(np.ndarray):
    def to(self, dtype):
        return self.astype(dtype)


def tile(values, dtype=None):
    return np.asarray(values, dtype).view(Tile)


@dataclass
class Pointer:
    memory: np.ndarray
    offsets: int | np.ndarray = 0

    def __add__(self, offsets):
        return Pointer(self.memory, self.offsets + offsets)


def load(pointer, mask=True, other=0):
    values = pointer.memory[pointer.offsets]
    return where(mask, values if values.dtype.kind == "i" else values.astype(np.float64), other)


def store(pointer, values, mask=True):
    pointer.memory[pointer.offsets] = np.where(mask, values, pointer.memory[pointer.offsets])


@dataclass
class make_tensor_descriptor:
    base: Pointer
    shape: list[int]
    strides: list[int]
    block: list[int]

    def load(self, corner):
        rows, cols = np.indices(self.block) + np.reshape(corner, (2, 1, 1))
        return load(self.base + rows * self.strides[0] + cols, (rows < self.shape[0]) & (cols < self.shape[1]))


def range(end, num_stages=None):
    return builtins.range(end)


def arange(start, end):
    return tile(np.arange(start, end), int32)


def zeros(shape, dtype):
    return tile(np.zeros(shape, dtype))


def where(condition, x, y):
    return tile(np.where(condition, x, y))


def dot(a, b, acc=0):
    return a @ b + acc


def sum(x, axis=None, keep_dims=False):
    return x.sum(axis, x.dtype, keepdims=keep_dims)


def max(x, axis, keep_dims):
    return x.max(axis, keepdims=keep_dims)


def argmax(x, axis, keep_dims):
    return tile(np.asarray(x).argmax(axis, keepdims=keep_dims), int32)


def cumsum(x, axis, reverse):
    return np.flip(cumsum(np.flip(x, axis), axis, False), axis) if reverse else x.cumsum(axis, x.dtype)


def join(x, y):
    return tile(np.stack([x, y], -1))


def split(x):
    return x[..., 0], x[..., 1]


def gather(x, picks, axis):
    return np.take_along_axis(x, picks, axis)
