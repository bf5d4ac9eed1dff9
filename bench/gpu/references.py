"""Inputs for each problem, the right results in float32 by plain PyTorch, and the libraries that do the same job."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from jobs import Problem, Tensor, kind_of
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPES = {
    "fp8e4nv": torch.float8_e4m3fn, "fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32, "i32": torch.int32,
}  # fmt: skip
# Of the error's norm over the result's, by the inputs' type. Rounding a 16-bit result alone gives a third of it. Hopper adds
# products of fp8 with fewer bits than float32 has.
TOLERANCE = {"fp8e4nv": 2**-6, "fp16": 2**-10, "bf16": 2**-7, "fp32": 2**-16}
Tensors = dict[str, torch.Tensor]


@dataclass
class Reference:
    expected: Tensors
    added_to: tuple[str, ...] = ()  # Results that must start as zeros.
    libraries: dict[str, Callable[[], object]] = field(default_factory=dict)


def draw(tensor: Tensor) -> torch.Tensor:
    values = torch.tensor(tensor.indices, device=DEVICE) if tensor.indices else torch.randn(tensor.shape, device=DEVICE)
    return values.to(DTYPES[tensor.dtype])


def matmul(_: Problem, tensors: Tensors) -> Reference:
    a, b, c = (tensors[name] for name in "abc")
    reference = Reference({"c": a.float() @ b.float().T})
    if a.dtype == c.dtype:
        reference.libraries["cuBLAS"] = lambda: torch.matmul(a, b.T, out=c)
    return reference


def heads(problem: Problem, tensors: Tensors, *names: str) -> Iterator[tuple[torch.Tensor, ...]]:
    """One at a time, since the scores of all would not fit."""
    return zip(*(tensors[name].float().split(problem.scalars["length"]) for name in names))


def causal_scores(problem: Problem, q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
    places = torch.arange(len(q), device=DEVICE)
    return (q @ k.T).mul_(problem.scalars["scale"]).masked_fill_(places > places[:, None], float("-inf"))


def attention(problem: Problem, tensors: Tensors) -> Reference:
    def attend(backend: SDPBackend) -> torch.Tensor:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(*inputs, is_causal=True)

    inputs = [tensors[name].view(1, -1, problem.scalars["length"], problem.scalars["head"]) for name in "qkv"]
    out = torch.cat([causal_scores(problem, q, k).softmax(1) @ v for q, k, v in heads(problem, tensors, *"qkv")])
    reference = Reference({"out": out})
    reference.libraries["cuDNN"] = lambda: attend(SDPBackend.CUDNN_ATTENTION)
    reference.libraries["FlashAttention-2"] = lambda: attend(SDPBackend.FLASH_ATTENTION)
    return reference


def backward(problem: Problem, tensors: Tensors) -> Reference:
    """Also sets the two inputs that the forward pass would have left."""
    results = []
    for q, k, v, d_out in heads(problem, tensors, "q", "k", "v", "do"):
        scores = causal_scores(problem, q, k)
        weights = scores.softmax(1)
        delta = (weights @ v * d_out).sum(1)
        d_scores = weights * (d_out @ v.T - delta[:, None]) * problem.scalars["scale"]
        results.append((scores.logsumexp(1), delta, d_scores @ k, d_scores.T @ q, weights.T @ d_out))
    tensors["lse"], tensors["delta"], dq, dk, dv = map(torch.cat, zip(*results))
    return Reference({"dq": dq, "dk": dk, "dv": dv}, added_to=("dq",))


def paged(problem: Problem, tensors: Tensors) -> Reference:
    q = tensors["q"].float()
    k, v = (tensors[name][tensors["pages"].long()].float().view(len(q), -1, q.shape[-1]) for name in "kv")
    return Reference({"out": (q @ k.mT * problem.scalars["scale"]).softmax(-1) @ v})


def softmax(_: Problem, tensors: Tensors) -> Reference:
    return Reference({"y": tensors["x"].float().softmax(1)})


def layer_norm(problem: Problem, tensors: Tensors) -> Reference:
    x, gain, bias = (tensors[name].float() for name in ("x", "gain", "bias"))
    return Reference({"y": functional.layer_norm(x, gain.shape, gain, bias, problem.scalars["eps"])})


def rms_norm(problem: Problem, tensors: Tensors) -> Reference:
    x = tensors["x"].float()
    return Reference({"y": x * (x.square().mean(1, keepdim=True) + problem.scalars["eps"]).rsqrt() * tensors["gain"].float()})


REFERENCES = {
    "matmul": matmul, "decode": matmul, "attention": attention, "backward": backward, "paged": paged,
    "softmax": softmax, "layernorm": layer_norm, "rmsnorm": rms_norm,
}  # fmt: skip


def prepare(job: str, problem: Problem) -> tuple[Tensors, Reference]:
    tensors = {name: draw(tensor) for name, tensor in problem.tensors.items()}
    return tensors, REFERENCES[kind_of(job)](problem, tensors)
