"""Writes what test_pallas.py needs. JAX has threads, so it stays out of the process of the tests, some of which fork."""

import contextlib
import functools
import io
import pickle
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton as pltriton
from jax.experimental.pallas.ops.gpu import attention, layer_norm, softmax

RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def softmax_of(x):
    return (powers := np.exp(x - x.max(-1, keepdims=True))) / powers.sum(-1, keepdims=True)


def causal_attention():
    q, k, v = (normal(1, 256, 2, 64, dtype=np.float16) for _ in range(3))
    scores = np.einsum("bqhd,bkhd->bhqk", q.astype(float), k.astype(float)) / 8
    expected = np.einsum("bhqk,bkhd->bqhd", softmax_of(np.where(np.tri(256, dtype=bool), scores, -np.inf)), v)
    call = functools.partial(attention.mha, segment_ids=None, sm_scale=1 / 8, causal=True)
    return call, (q, k, v), expected.astype(np.float16), 4e-3  # The weights and the result are rounded to f16.


def normalised():
    x, weight, bias = normal(2, 3, 300), normal(300), normal(300)
    expected = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias
    return layer_norm.layer_norm, (x, weight, bias), expected, 1e-5


def soft_maximum():
    x = normal(5, 300)
    return softmax.softmax, (x,), softmax_of(x), 1e-7


def int4_weights():
    def kernel(a, b, c):
        c[...] = jnp.dot(a[...], b[...].astype(jnp.float16), preferred_element_type=jnp.float32)

    def call(a, b):
        result = jax.ShapeDtypeStruct((64, 64), jnp.float32)
        return pl.pallas_call(kernel, result, compiler_params=pltriton.CompilerParams())(a, b)

    a, b = RNG.integers(-8, 8, (2, 64, 64))
    return call, (a.astype(np.float16), b.astype(jnp.int4)), (a @ b).astype(np.float32), 0


def packed(array):
    if array.dtype != jnp.int4:
        return array
    nibbles = array.astype(np.int8).view(np.uint8) & 15
    return nibbles[..., ::2] | nibbles[..., 1::2] << 4


def launches(op):
    for inner in (inner for region in op.regions for block in region for inner in block):
        if "mhlo.backend_config" in inner.attributes:
            yield inner.attributes["mhlo.backend_config"]
        yield from launches(inner)


def lowered(make):
    call, inputs, expected, error = make()
    plain = pl.pallas_call
    debugged = mock.patch.object(pl, "pallas_call", lambda *args, **keywords: plain(*args, **keywords | {"debug": True}))
    with debugged, contextlib.redirect_stdout(io.StringIO()) as log:
        program = jax.jit(call).trace(*inputs).lower(lowering_platforms=("cuda",)).compiler_ir()
    (config,) = launches(program.operation)
    grid = ",".join(str(config[f"grid_{axis}"].value) for axis in "xyz")
    options = ["--grid", grid, "--num-warps", config["num_warps"].value, "--num-stages", config["num_stages"].value]
    forms = {"bytecode": config["ir"].value_bytes, "log": log.getvalue()}
    return forms, options, [packed(array) for array in inputs], expected, error


if __name__ == "__main__":
    kernels = {make.__name__: lowered(make) for make in (causal_attention, normalised, soft_maximum, int4_weights)}
    pickle.dump(kernels, sys.stdout.buffer)
