"""Triton's language, and helpers for kernels. Without Triton a kernel is only text, which stored TTIR allows."""

from __future__ import annotations

from types import SimpleNamespace

try:
    import triton.language as tl
    from triton import jit
    from triton.language.extra import libdevice
except ImportError:
    tl = libdevice = None

    def jit(function=None, **_):
        return SimpleNamespace(fn=function) if function else jit


__all__ = ["jit", "libdevice", "tl"]


@jit
def offsets2(M: tl.constexpr, N: tl.constexpr):
    """The offsets of a dense row-major tile."""
    return tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]


@jit
def offsets3(L: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    return tl.arange(0, L)[:, None, None] * (M * N) + offsets2(M, N)[None, :, :]


@jit
def store_dense(ptr, x):
    """Writes a scalar, or a tile of up to three dimensions, in row-major order."""
    if len(x.shape) == 0:
        tl.store(ptr, x)
    elif len(x.shape) == 1:
        tl.store(ptr + tl.arange(0, x.shape[0]), x)
    elif len(x.shape) == 2:
        tl.store(ptr + offsets2(x.shape[0], x.shape[1]), x)
    else:
        tl.store(ptr + offsets3(x.shape[0], x.shape[1], x.shape[2]), x)


@jit
def load_dense(ptr, SHAPE: tl.constexpr):
    if len(SHAPE) == 1:
        offsets = tl.arange(0, SHAPE[0])
    elif len(SHAPE) == 2:
        offsets = offsets2(SHAPE[0], SHAPE[1])
    else:
        offsets = offsets3(SHAPE[0], SHAPE[1], SHAPE[2])
    return tl.load(ptr + offsets)


@jit
def store_rows(ptr, rows):
    """Writes a tuple of results of one shape, one after the other."""
    for i in tl.static_range(len(rows)):
        store_dense(ptr + i * rows[i].numel, rows[i])


@jit
def load_tile(ptr, rows, cols, n_rows, n_cols, stride):
    """Reads a tile of a row-major matrix, with zeros beyond its edges."""
    inside = (rows[:, None] < n_rows) & (cols[None, :] < n_cols)
    return tl.load(ptr + rows[:, None] * stride + cols[None, :], mask=inside, other=0.0)


@jit
def store_tile(ptr, rows, cols, n_rows, n_cols, stride, tile):
    """Writes a tile of a row-major matrix, converting to the matrix's element type."""
    inside = (rows[:, None] < n_rows) & (cols[None, :] < n_cols)
    tl.store(ptr + rows[:, None] * stride + cols[None, :], tile.to(ptr.dtype.element_ty), inside)
