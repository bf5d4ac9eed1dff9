"""Mamba and lightning attention in vLLM, and flash-linear-attention's layers with their backward passes."""

import torch
import torch.nn.functional as F

from .common import BF16, find, normal, positive, shuffled, starts, workload

LAYERS = "vllm.model_executor.layers"
MAMBA = f"{LAYERS}.mamba.ops"
HEADS, HEAD, GROUPS, STATE, CHUNK = 64, 64, 8, 128, 256
CHANNELS = HEADS * HEAD + 2 * GROUPS * STATE


@workload("vllm-mamba-prefill")
def chunk_scan(length: int = 2048) -> None:
    x, chunks = normal(length, HEADS, HEAD), length // CHUNK
    projections = [normal(length, GROUPS, STATE) for _ in "BC"]
    spans = starts(1, length), starts(chunks, CHUNK), torch.tensor([chunks - 1]).int(), torch.zeros(chunks).int()
    find(f"{MAMBA}.ssd_combined.mamba_chunk_scan_combined_varlen")(
        *(x, normal(length, HEADS), -positive(HEADS), *projections, CHUNK, *spans, torch.empty_like(x)),
        D=positive(HEADS),
        dt_bias=-positive(HEADS),
        dt_softplus=True,
    )


@workload("vllm-mamba-decode")
def state_update(batch: int = 32) -> None:
    x, state = normal(batch, HEADS, HEAD), normal(batch + 1, HEADS, HEAD, STATE)
    decay, per_head = (-positive(HEADS, 1, 1)).expand(-1, HEAD, STATE), positive(HEADS, 1).expand(-1, HEAD)
    projections = [normal(batch, GROUPS, STATE) for _ in "BC"]
    find(f"{MAMBA}.mamba_ssm.selective_state_update")(
        *(state, x, normal(batch, HEADS, 1).expand_as(x), decay, *projections, per_head, per_head),
        dt_softplus=True,
        state_batch_indices=shuffled(batch) + 1,
        out=torch.empty_like(x),
    )


@workload("vllm-mamba-conv")
def convolutions(batch: int = 64, length: int = 1024) -> None:
    filters, states = (normal(CHANNELS, 4), normal(CHANNELS)), normal(batch + 1, 3, CHANNELS).mT
    update, whole = find(f"{MAMBA}.causal_conv1d.causal_conv1d_update"), find(f"{MAMBA}.causal_conv1d.causal_conv1d_fn")
    update(normal(batch, CHANNELS), states, *filters, "silu", shuffled(batch) + 1)
    whole(normal(2 * length, CHANNELS).T, *filters, states, starts(2, length), shuffled(2) + 1, torch.tensor([True, False]))


@workload("vllm-mamba-norm")
def gated_norm() -> None:
    find(f"{MAMBA}.layernorm_gated.rms_norm_gated")(normal(1024, 4096), normal(4096), None, normal(1024, 4096), 1e-5, 512, False)


@workload("vllm-lightning")
def lightning(batch: int = 16) -> None:
    slopes = positive(16, scale=0.1)
    find(f"{LAYERS}.lightning_attn.lightning_attention")(*(normal(1, 16, 1024, 128, dtype=torch.float32) for _ in "qkv"), slopes)
    caches = normal(batch, 16, 128, 128, dtype=torch.float32)
    step = find(f"{LAYERS}.lightning_attn.linear_decode_forward_triton")
    step(*(normal(batch, 16, 1, 128, dtype=torch.float32) for _ in "qkv"), caches, slopes, shuffled(batch))


@workload("fla-gated-delta", "gated_delta_rule.chunk_gated_delta_rule", "gb")
@workload("fla-gla", "gla.chunk_gla", "G")
@workload("fla-kda", "kda.chunk_kda", "Gb", trains=False)
@workload("fla-recurrent", "gated_delta_rule.fused_recurrent_gated_delta_rule", "gb", (32, 4, 16, 128), trains=False)
@workload("fla-attention", "attn.parallel_attn", "")
@workload("fla-attention-256", "attn.parallel_attn", "", (1, 2048, 8, 256))
def linear_attention(entry: str, gates: str, shape: tuple[int, ...] = (1, 2048, 16, 128), trains: bool = True) -> None:
    """Of the gates, `g` decays each head, `G` each key, and `b` is the delta rule's step."""
    extras = {
        "g": ("g", -positive(*shape[:3], scale=0.05)),
        "G": ("g", -positive(*shape, scale=0.05)),
        "b": ("beta", positive(*shape[:3], dtype=BF16, scale=0.8)),
    }
    tensors = [normal(*shape), F.normalize(normal(*shape), dim=-1), normal(*shape)]
    keywords = {name: tensor.requires_grad_(trains) for name, tensor in map(extras.__getitem__, gates)}
    result = find(f"fla.ops.{entry}")(*(tensor.requires_grad_(trains) for tensor in tensors), **keywords)
    if trains:
        (result[0] if isinstance(result, tuple) else result).backward(normal(*shape))
