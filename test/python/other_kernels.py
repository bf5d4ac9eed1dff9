"""Triton's tutorials and the kernels of three libraries, unchanged, against PyTorch. other_suites.py runs this file.

TRITON_TUTORIALS names the folder of the tutorials, and liger-kernel, fla-core and gemlite must be importable. An autotuner
gets two of its configurations, drawn by seed. If KERNEL_LOG names a file, each kernel that runs adds its name to it.
"""

import ast
import contextlib
import functools
import importlib
import inspect
import os
import random
import re
import sys
import types
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
import torch.nn.functional as F
import triton
from triton.runtime.autotuner import Autotuner

BIG_RUNS = re.compile(
    r"torch\.rand|print\(|\.run\(|perf_report|[cC]ublas|__main__|^test_|^for .*group_size|tri_out|tri_tma_out|extern_libs"
)


@pytest.fixture(autouse=True)
def small_search(monkeypatch, dotptx_arch, request):
    torch.manual_seed(0)
    prune, draw = inspect.unwrap(Autotuner.prune_configs), random.Random(str(dotptx_arch))
    monkeypatch.setattr(
        Autotuner, "prune_configs", lambda self, keywords: draw.sample(c := prune(self, keywords), min(len(c), 2))
    )
    names = set()
    triton.knobs.runtime.launch_enter_hook.add(hook := lambda about: names.add(about.data["name"]))
    yield
    triton.knobs.runtime.launch_enter_hook.remove(hook)
    with open(os.environ.get("KERNEL_LOG", os.devnull), "a") as log:
        log.writelines(f"{request.node.name} {name}\n" for name in names)


def close(got, expected, tolerance=2e-3):
    """Relative to the largest element."""
    torch.testing.assert_close(
        got.float(), expected.float(), rtol=0, atol=tolerance * float(expected.detach().float().abs().max())
    )


def agree(theirs, reference, *inputs, tolerance=2e-3):
    """The results, and the gradients of every input of floats."""
    found = []
    for function in (theirs, reference):
        leaves = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
        results = function(*(x.clone() for x in leaves))
        results = [x for x in (results if isinstance(results, tuple) else [results]) if x is not None]
        kept = [x.detach().clone() for x in results]
        torch.manual_seed(1)
        sum((x.float() * torch.randn(x.shape)).sum() for x in results).backward()
        found.append([*kept, *(x.grad for x in leaves if x.requires_grad)])
    for got, expected in zip(*found, strict=True):
        close(got, expected, tolerance)


def halves(*shape):
    return torch.randn(*shape).half()


# ---- Tutorials


@functools.cache
def tutorial(number):
    """Its definitions, without the large runs and benchmarks between them."""
    [path] = Path(os.environ["TRITON_TUTORIALS"]).glob(f"{number:02}-*.py")
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    for node in ast.parse(path.read_text()).body:
        is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
        if not BIG_RUNS.search(" ".join(map(ast.unparse, node.decorator_list if is_definition else [node]))):
            with contextlib.suppress(NameError, ImportError):  # What depends on a run, or only draws.
                exec(compile(ast.Module([node], []), str(path), "exec"), vars(module))
    return module


def needs(condition):
    if not condition:
        pytest.skip("the tutorial does not do this on this GPU")


@pytest.mark.parametrize("number", [1, 11])
def test_tutorial_add(number):
    needs(number == 1 or tutorial(11).supports_pdl())
    x, y = torch.randn(2, 3000)
    assert torch.equal(tutorial(number).add(x, y), x + y)


def test_tutorial_softmax():
    x = torch.randn(67, 781)
    close(tutorial(2).softmax(x), x.softmax(1), 1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float8_e5m2])
def test_tutorial_matmul(dtype):
    a, b = halves(200, 176).to(dtype), halves(208, 176).to(dtype).T
    close(tutorial(3).matmul(a, b, "leaky_relu"), F.leaky_relu(a.float() @ b.float()))


def test_tutorial_dropout():
    x, keep = torch.randn(3000), torch.randint(0, 2, (3000,), dtype=torch.int32)
    assert torch.equal(tutorial(4).dropout(x, keep, 0.5), 2 * x * keep)
    first, again, other = (tutorial(4).seeded_dropout(x, 0.5, seed) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(first, 2 * x * (first != 0)) and 1350 < first.count_nonzero() < 1650


def test_tutorial_layer_norm():
    tutorial(5).test_layer_norm(75, 1000, torch.float16)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("specialised", [False, True])
@pytest.mark.parametrize("head", [64, 128])
@pytest.mark.parametrize("mode, provider", [("bwd", "triton-fp16"), ("fwd", "triton-fp8")])
def test_tutorial_attention(causal, specialised, head, mode, provider):
    needs(not specialised or tutorial(6).is_blackwell())
    tutorial(6).test_op(1, 2, 256, head, causal, specialised, mode, provider)


def test_tutorial_libdevice():
    x, y = torch.rand(3000), torch.empty(3000)
    library = Path(triton.__file__).parent / "backends/nvidia/lib/libdevice.10.bc"
    tutorial(7).asin_kernel[(3,)](x, y, 3000, BLOCK_SIZE=1024, extern_libs={"libdevice": str(library)})
    close(y, x.asin(), 1e-6)


@pytest.mark.parametrize("tma", [False, True])
def test_tutorial_grouped_matmul(tma):
    needs(not tma or tutorial(8).supports_tma())
    a, b = [halves(256, 128), halves(128, 256)], [halves(128, 256), halves(256, 256)]
    found = tutorial(8).group_gemm_tma_fn(a, [x.T.contiguous() for x in b]) if tma else tutorial(8).group_gemm_fn(a, b)
    for got, x, y in zip(found, a, b, strict=True):
        close(got, x.float() @ y.float())


@pytest.mark.parametrize("name", ["matmul", "matmul_persistent"])
def test_tutorial_persistent(name):
    a, b = halves(500, 192), halves(400, 192)
    close(getattr(tutorial(9), name)(a, b.T), a.float() @ b.float().T)


@pytest.mark.parametrize("specialised", [False, True])
@pytest.mark.parametrize("name", ["matmul_tma", "matmul_tma_persistent", "matmul_descriptor_persistent"])
def test_tutorial_persistent_descriptors(name, specialised):
    needs(tutorial(9).supports_tma())
    a, b = halves(500, 192), halves(400, 192)
    close(getattr(tutorial(9), name)(a, b, specialised), a.float() @ b.float().T)


@pytest.mark.parametrize("kind", ["mxfp4", "nvfp4", "mxfp8", "mixed"])
def test_tutorial_block_scaled(kind):
    """The tutorial itself stops unless the GPU is a B200. Its kernel runs on all."""
    tutorial(10).validate_block_scaled(256, 256, 512, kind)


# ---- Liger-Kernel


def rms(x, w):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * w


def rotate(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def sparsemax(x):
    ordered = x.sort(-1, descending=True).values
    bounds = (ordered.cumsum(-1) - 1) / torch.arange(1, x.shape[-1] + 1)
    return (x - bounds.max(-1, keepdim=True).values).relu()


def jensen_shannon(p, q):
    mean = ((p.exp() + q.exp()) / 2).log()
    return sum(F.kl_div(mean, x, reduction="batchmean", log_target=True) for x in (p, q)) / 2


def liger_cases(L):
    x, y, w, b = *torch.randn(2, 12, 200), *torch.randn(2, 200)
    labels, logs, others = torch.randint(0, 200, (12,)), x.log_softmax(-1), y.log_softmax(-1)
    angles = torch.randn(1, 9, 16).repeat(1, 1, 2)
    cos, sin = angles.cos(), angles.sin()
    return {
        "rms_norm": (lambda x, w: L.liger_rms_norm(x, w, 1e-6), rms, x, w),
        "add_rms_norm": (
            lambda x, r, w: L.liger_fused_add_rms_norm(x, r, w, 1e-6),
            lambda x, r, w: (rms(x + r, w), x + r),
            x,
            y,
            w,
        ),
        "layer_norm": (lambda x, w, b: L.liger_layer_norm(x, w, b, 1e-5), lambda x, w, b: F.layer_norm(x, (200,), w, b), x, w, b),
        "group_norm": (
            lambda x, w, b: L.liger_group_norm(x, w, b, 6, 3, 1e-5),
            lambda x, w, b: F.group_norm(x, 3, w, b),
            *(x.view(2, 6, 200), w[:6], b[:6]),
        ),
        "swiglu": (L.liger_swiglu, lambda a, b: F.silu(a) * b, x, y),
        "geglu": (L.liger_geglu, lambda a, b: F.gelu(a, approximate="tanh") * b, x, y),
        "relu_squared": (L.liger_relu_squared, lambda x: x.relu().square(), x),
        "dyt": (L.liger_dyt, lambda x, a, w, b: (a * x).tanh() * w + b, x, torch.tensor([0.5]), w, b),
        "softmax": (L.liger_softmax, lambda x: x.softmax(-1), x),
        "sparsemax": (L.liger_sparsemax, sparsemax, x),
        "cross_entropy": (L.liger_cross_entropy, F.cross_entropy, x, labels),
        "kl_div": (
            lambda p: L.liger_kl_div(p, others.exp(), reduction="batchmean"),
            lambda p: F.kl_div(p, others.exp(), reduction="batchmean"),
            logs,
        ),
        "jsd": (lambda p: L.liger_jsd(p, others), lambda p: jensen_shannon(p, others), logs),
        "tvd": (lambda p: L.liger_tvd(p, others.exp()), lambda p: (p - others.exp()).abs().mean() / 2, logs.exp()),
        "rope": (
            lambda q, k: L.liger_rope(q, k, cos, sin),
            lambda q, k: (rotate(q, cos, sin), rotate(k, cos, sin)),
            *(torch.randn(2, heads, 9, 32) for heads in (4, 2)),
        ),
    }


@pytest.mark.parametrize("name", liger_cases(Mock()))
def test_liger(name):
    agree(*liger_cases(importlib.import_module("liger_kernel.transformers.functional"))[name])


# ---- flash-linear-attention


def recurrence(q, k, v, decay=None, beta=None):
    """Linear attention a step at a time. `decay` is a logarithm for each head or key, and `beta` makes it the delta rule."""
    q, k, v = q.float() * q.shape[-1] ** -0.5, k.float(), v.float()
    state, outputs = torch.zeros(*k.shape[::2], k.shape[-1], v.shape[-1]), []
    for t in range(q.shape[1]):
        if decay is not None:
            state = state * decay[:, t].float().exp().reshape(*state.shape[:2], -1, 1)
        value = v[:, t] if beta is None else beta[:, t, :, None] * (v[:, t] - (k[:, t, :, :, None] * state).sum(-2))
        state = state + k[:, t, :, :, None] * value[:, :, None]
        outputs.append((q[:, t, :, :, None] * state).sum(-2))
    return torch.stack(outputs, 1)


def causal_attention(q, k, v):
    return F.scaled_dot_product_attention(*(x.float().transpose(1, 2) for x in (q, k, v)), is_causal=True).transpose(1, 2)


FLA = {
    "simple_gla.chunk_simple_gla": ("g", recurrence),
    "simple_gla.fused_recurrent_simple_gla": ("g", recurrence),
    "gla.chunk_gla": ("G", recurrence),
    "delta_rule.chunk_delta_rule": ("b", lambda q, k, v, beta: recurrence(q, k, v, None, beta)),
    "delta_rule.fused_recurrent_delta_rule": ("b", lambda q, k, v, beta: recurrence(q, k, v, None, beta)),
    "gated_delta_rule.chunk_gated_delta_rule": ("gb", recurrence),
    "kda.chunk_kda": ("Gb", recurrence),
    "attn.parallel_attn": ("", causal_attention),
}


@pytest.mark.parametrize("name", FLA)
def test_fla(name):
    folder, _, function = name.partition(".")
    theirs = getattr(importlib.import_module(f"fla.ops.{folder}"), function)
    shape = (1, 100, 2, 64)
    q, k, v = halves(*shape), F.normalize(torch.randn(shape), dim=-1).half(), halves(*shape)
    gates = {
        "g": F.logsigmoid(torch.randn(shape[:3]) + 2),
        "G": F.logsigmoid(torch.randn(shape) + 2),
        "b": torch.rand(shape[:3]).half(),
    }
    letters, reference = FLA[name]
    agree(theirs, reference, q, k, v, *map(gates.get, letters), tolerance=1e-2)


# ---- GemLite


@pytest.mark.parametrize("bits", [2, 4])
@pytest.mark.parametrize(
    "kind, rows", [("GEMM", 100), ("GEMM_SPLITK", 20), ("GEMV", 1), ("GEMV_SPLITK", 1), ("GEMV_REVSPLITK", 1)]
)
def test_gemlite(kind, rows, bits):
    gemlite = importlib.import_module("gemlite")
    outputs, inputs, group = 256, 512, 64
    weights = torch.randint(0, 1 << bits, (outputs * inputs // group, group), dtype=torch.uint8)
    scales, zeros = (torch.rand(len(weights), 1) / 16).half(), torch.full((len(weights), 1), 1 << bits - 1).half()
    layer = gemlite.GemLiteLinear(bits, group, inputs, outputs, input_dtype=gemlite.DType.FP16, output_dtype=gemlite.DType.FP16)
    layer.pack(weights, scales, zeros, None)
    x, dense = halves(rows, inputs), ((weights.float() - zeros) * scales).view(outputs, inputs)
    close(layer.forward_manual(x, matmul_type=kind), x.float() @ dense.T, 1e-2)
