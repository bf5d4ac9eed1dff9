"""The pointwise, reduction, scan and template kernels that `torch.compile` writes."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from .common import BF16, integers, normal, workload

ROWS = (2048, 4096)
UNTUNED = {"triton.autotune_pointwise": False, "fx_graph_cache": False}
TEMPLATES = UNTUNED | {
    "max_autotune_gemm": True,
    "max_autotune_gemm_backends": "TRITON",
    # One tile, since to choose by either compiler's estimates would favour that one.
    "test_configs.autotune_choice_desc_regex": "BLOCK_K=64, BLOCK_M=64, BLOCK_N=128,.*num_stages=3, num_warps=4",
}


def compiled(function: Callable[..., Any], options: dict[str, Any] = UNTUNED) -> Any:
    torch.compiler.reset()
    return torch.compile(function, options=options, dynamic=False)


def adam(weight: Any, gradient: Any, mean: Any, variance: Any) -> Any:
    mean, variance = 0.9 * mean + 0.1 * gradient, 0.99 * variance.abs() + 0.01 * gradient * gradient
    return weight - 1e-3 * mean / (variance.sqrt() + 1e-8), mean, variance


@workload("inductor-gelu", lambda x, bias: F.gelu(x + bias), [ROWS, ROWS[1:]])
@workload("inductor-dropout", lambda x, y: F.dropout(x, 0.1) + y, [ROWS, ROWS])
@workload("inductor-adam", adam, [(2048, 2048)] * 4, torch.float32)
@workload("inductor-transpose", lambda x, y: x + y.T, [ROWS, ROWS[::-1]])
@workload("inductor-concatenate", lambda x, y: torch.cat([x.relu(), y * 2], 1), [(4096, 1000), (4096, 520)])
@workload("inductor-pool", lambda x: F.max_pool2d(x.relu(), 3, 2, 1), [(16, 64, 112, 112)])
@workload("inductor-upsample", lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), [(8, 64, 64, 64)])
@workload("inductor-layer-norm", lambda x, w, b: F.layer_norm(x, w.shape, w, b), [(8192, 768), (768,), (768,)])
@workload("inductor-welford", lambda x: torch.var_mean(x.float(), 1), [(1024, 16384)])
@workload("inductor-softmax", lambda x: x.softmax(-1), [(256, 50257)])
@workload("inductor-column-sum", lambda x: x.sum(0), [(8192, 1024)])
@workload("inductor-argmax", lambda x: x.argmax(-1), [(512, 32000)])
@workload("inductor-cumsum", lambda x: x.cumsum(-1), [ROWS], torch.float32)
@workload("inductor-sort", lambda x: x.sort(-1), [(4096, 128)], torch.float32)
def fused(function: Callable[..., Any], shapes: list[tuple[int, ...]], dtype: torch.dtype = BF16) -> None:
    compiled(function)(*(normal(*shape, dtype=dtype) for shape in shapes))


@workload("inductor-column-scan")
def column_scan() -> None:
    """Its blocks pass sums to each other as raw bytes, which are the same in any order only for whole numbers."""
    compiled(lambda x: x.cumsum(0))(integers(512, 8192, high=9, dtype=torch.float32))


@workload("inductor-embedding")
def embedding() -> None:
    table = normal(32000, 1024, dtype=torch.float32).requires_grad_()
    result = compiled(lambda table, tokens: F.rms_norm(F.embedding(tokens, table), (1024,)))
    result(table, integers(4096, high=32000, dtype=torch.int64)).backward(normal(4096, 1024, dtype=torch.float32))


@workload("inductor-mm", lambda x, w, b: F.linear(x, w, b).relu(), [(2048, 1024), (4096, 1024), (4096,)])
@workload("inductor-bmm", torch.bmm, [(64, 512, 64), (64, 64, 512)])
def template(function: Callable[..., Any], shapes: list[tuple[int, ...]]) -> None:
    compiled(function, TEMPLATES)(*(normal(*shape) for shape in shapes))


@workload("inductor-flex", 2048)
@workload("inductor-flex-decode", 1)
def flex(queries: int, keys: int = 2048) -> None:
    trains, batch = queries > 1, 1 if queries > 1 else 8
    mask = create_block_mask(lambda b, h, q, k: q + keys - queries >= k, None, None, queries, keys)
    tensors = [normal(batch, 16, length, 128).requires_grad_(trains) for length in (queries, keys, keys)]
    result = compiled(flex_attention)(*tensors, block_mask=mask)
    if trains:
        result.backward(normal(*result.shape))
