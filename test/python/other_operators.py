"""PyTorch's OpInfo samples through `torch.compile`, beside eager mode. other_suites.py draws from these and keeps the results.

A case is an operator and a type, with one of its samples drawn by seed. It skips itself if no Triton kernel is launched.
Gradients are compared too, for f32 and f64. PyTorch's table of operators needs the package `expecttest`.
"""

import random

import pytest
import torch
import triton
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

TYPES = (torch.bool, torch.uint8, torch.int32, torch.int64, torch.float16, torch.bfloat16, torch.float32, torch.float64)
SHORT_FLOATS = (torch.float16, torch.bfloat16)
# As in Inductor's own test of these samples, before its exceptions for single operators. Other types get assert_close's.
TOLERANCES = {torch.float32: {"rtol": 1.3e-5, "atol": 1.5e-5}}
CASES = [
    pytest.param(op, dtype, id=f"{op.full_name}-{str(dtype).removeprefix('torch.')}")
    for op in op_db
    for dtype in TYPES
    if op.supports_dtype(dtype, "cpu") and op.supports_dtype(dtype, "cuda") and not op.has_nondeterministic_output
    if "empty" not in op.name
]


def copied(tensor, dtype=None):
    """With the same strides, even if those overlap."""
    if tensor.layout != torch.strided:
        return tensor
    whole = tensor.detach().as_strided([tensor.untyped_storage().nbytes() // tensor.element_size()], [1], 0)
    twin = whole.to(dtype or tensor.dtype, copy=True).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return twin.requires_grad_(tensor.requires_grad)


def widened(tensor):
    return copied(tensor, torch.float32 if tensor.dtype in SHORT_FLOATS else None)


def differentiable_in(tree):
    return [leaf for leaf in tree_leaves(tree) if getattr(leaf, "requires_grad", False)]


def outcome(function, sample, prepare):
    """The results, and then the gradients of a fixed weighted sum of them."""
    args, keywords = tree_map_only(torch.Tensor, prepare, ([sample.input, *sample.args], sample.kwargs))
    torch.manual_seed(0)
    results = tree_leaves(function(*args, **keywords))
    inputs, outputs = differentiable_in((args, keywords)), differentiable_in(results)
    if not inputs or not outputs:
        return results
    weights = [torch.linspace(0.5, 1.5, x.numel()).view(x.shape).to(x.dtype) for x in outputs]
    return [*results, *torch.autograd.grad(outputs, inputs, weights, allow_unused=True)]


def agree(got, wanted):
    for one, other in zip(got, wanted, strict=True):
        if isinstance(other, torch.Tensor):
            other = other.to(one.dtype) if one.dtype in SHORT_FLOATS else other
        torch.testing.assert_close(one, other, equal_nan=True, **TOLERANCES.get(getattr(one, "dtype", None), {}))


@pytest.fixture
def launches():
    seen = []
    triton.knobs.runtime.launch_enter_hook.add(seen.append)
    yield seen
    triton.knobs.runtime.launch_enter_hook.remove(seen.append)


@pytest.mark.parametrize("op, dtype", CASES)
def test_operator(op, dtype, launches, request):
    differentiable = op.supports_autograd and dtype in (torch.float32, torch.float64)
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=differentiable))
    if not samples:
        pytest.skip("it has no samples")
    sample = random.Random(request.node.name).choice(samples)

    def function(*args, **keywords):
        return op.op(*args, **keywords)

    try:
        eager = outcome(function, sample, copied)
    except (RuntimeError, TypeError, AttributeError) as error:  # The last comes of operators that need a CUDA build.
        pytest.skip(f"eager mode refuses it: {error}")
    torch.compiler.reset()
    got = outcome(torch.compile(function, options={"fallback_random": True}), sample, copied)
    if not launches:
        pytest.skip("it does not reach Triton")
    try:
        agree(got, eager)
    except AssertionError:
        if dtype not in SHORT_FLOATS:
            raise
        agree(got, outcome(function, sample, widened))  # Inductor does not round between the steps of an operator.
