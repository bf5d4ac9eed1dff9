"""Liger's layers, forwards and backwards."""

from collections.abc import Callable
from typing import Any

import torch

from .common import find, integers, normal, workload

TOKENS, HIDDEN, VOCABULARY = 2048, 4096, 32000


def train(layer: Callable[..., Any], *args: Any) -> None:
    leaves = [arg.requires_grad_() if isinstance(arg, torch.Tensor) and arg.is_floating_point() else arg for arg in args]
    results = layer(*leaves)
    results = [each for each in (results if isinstance(results, tuple) else [results]) if each is not None and each.requires_grad]
    torch.autograd.backward(results, [normal(*each.shape, dtype=each.dtype) for each in results])


def liger(name: str) -> Any:
    return find(f"liger_kernel.transformers.functional.liger_{name}")


@workload("liger-rms-norm", "rms_norm", [(TOKENS, HIDDEN), (HIDDEN,)], 1e-6)
@workload("liger-head-norm", "rms_norm", [(TOKENS * 32, 128), (128,)], 1e-6)
@workload("liger-layer-norm", "layer_norm", [(TOKENS, HIDDEN), (HIDDEN,), (HIDDEN,)], 1e-5)
@workload("liger-group-norm", "group_norm", [(16, 128, 4096), (128,), (128,)], 128, 32, 1e-5)
@workload("liger-swiglu", "swiglu", [(1024, 11008)] * 2)
@workload("liger-geglu", "geglu", [(1024, 11008)] * 2)
@workload("liger-softmax", "softmax", [(TOKENS, HIDDEN)])
@workload("liger-rope", "rope", [(1, 32, TOKENS, 128), (1, 8, TOKENS, 128), (1, TOKENS, 128), (1, TOKENS, 128)])
def layer(name: str, shapes: list[tuple[int, ...]], *numbers: float) -> None:
    train(liger(name), *(normal(*shape) for shape in shapes), *numbers)


@workload("liger-cross-entropy")
def cross_entropy() -> None:
    train(liger("cross_entropy"), normal(512, VOCABULARY), integers(512, high=VOCABULARY, dtype=torch.int64))


@workload("liger-jsd")
def jensen_shannon() -> None:
    train(liger("jsd"), *(normal(256, VOCABULARY, dtype=torch.float32).log_softmax(-1) for _ in range(2)))
