"""Paged, prefix and MLA attention, and what feeds their caches, in vLLM and SGLang."""

import torch

from .common import BF16, FP8, find, lengths, normal, shuffled, starts, workload

VLLM, SGLANG = "vllm.v1.attention.ops", "sglang.kernels.ops.attention"
PAGE, SPLITS = 16, 8
LATENT, ROTARY = 512, 64  # DeepSeek's MLA.
ONE = torch.ones(())


@workload("vllm-unified-decode", 32, 1, 1024)
@workload("vllm-unified-decode-fp8", 32, 1, 1024, cache=FP8, least_arch=89)
@workload("vllm-unified-decode-split", 4, 1, 4096, segments=16)
@workload("vllm-unified-prefill", 2, 1024, 2048)
@workload("vllm-unified-gemma", 2, 512, 2048, heads=(16, 8), head=256, window=1024, softcap=50.0)
def unified(
    batch: int,
    queries: int,
    keys: int,
    heads: tuple[int, int] = (32, 8),
    head: int = 128,
    cache: torch.dtype = BF16,
    segments: int = 0,
    window: int = 0,
    softcap: float = 0,
) -> None:
    q, table = normal(batch * queries, heads[0], head), shuffled(batch, keys // PAGE)
    k, v = (normal(table.numel(), PAGE, heads[1], head, dtype=cache) for _ in "kv")
    parts = [torch.empty(batch, heads[0], segments, *rest) for rest in ([head], [], [])]
    find(f"{VLLM}.triton_unified_attention.unified_attention")(
        *(q, k, v, torch.empty_like(q), starts(batch, queries), queries, lengths(batch, keys), keys, head**-0.5, True),
        *((window - 1, 0) if window else (-1, -1), table, softcap, None, ONE, ONE),
        *([16, segments, *parts] if segments else []),
        kv_quant_mode=int(cache == FP8),
    )


@workload("vllm-decode-mha", 8, (32, 32), 128, 128)
@workload("vllm-decode-gqa", 32, (32, 8), 128, 128)
@workload("vllm-decode-mla", 32, (16, 1), LATENT + ROTARY, LATENT)
def vllm_decode(batch: int, heads: tuple[int, int], head: int, value_head: int, keys: int = 1024) -> None:
    table, is_mla = shuffled(batch, keys // PAGE), head != value_head
    k = normal(table.numel(), PAGE, heads[1], head)
    v = k[..., :value_head] if is_mla else normal(*k.shape)
    out, lse = torch.empty(batch, heads[0], value_head, dtype=BF16), torch.empty(batch, heads[0], dtype=BF16)
    parts = torch.empty(batch, heads[0], SPLITS, value_head + 1)
    find(f"{VLLM}.triton_decode_attention.decode_attention_fwd")(
        *(normal(batch, heads[0], head), k, v, out, lse, table, lengths(batch, keys), parts, SPLITS, head**-0.5, PAGE),
        is_mla=is_mla,
    )


@workload("vllm-prefix-prefill", "prefix_prefill.context_attention_fwd", 2, 512)
@workload("vllm-paged-decode", "chunked_prefill_paged_decode.chunked_prefill_paged_decode", 32, 1)
def split_cache(entry: str, batch: int, queries: int, keys: int = 1024) -> None:
    table, q = shuffled(batch, keys // PAGE), normal(batch * queries, 32, 128)
    new = [normal(batch * queries, 8, 128) for _ in "kv"]
    caches = normal(table.numel(), 8, 16, PAGE, 8), normal(table.numel(), 8, 128, PAGE)
    spans = starts(batch, queries), lengths(batch, keys)
    find(f"{VLLM}.{entry}")(q, *new, torch.empty_like(q), "auto", *caches, table, *spans, keys, queries, ONE, ONE)


@workload("vllm-encoder", f"{VLLM}.triton_prefill_attention", 16, 80, is_causal=False)
@workload("sglang-prefill", f"{SGLANG}.prefill_attention", 32, 128, is_causal=True)
def prefill(module: str, heads: int, head: int, is_causal: bool, batch: int = 2, length: int = 1024) -> None:
    q, k, v = (normal(batch * length, heads, head) for _ in "qkv")
    spans = starts(batch, length)[:-1], lengths(batch, length)
    find(f"{module}.context_attention_fwd")(q, k, v, torch.empty_like(q), *spans, length, is_causal)


@workload("vllm-merge")
def vllm_merge(tokens: int = 1024) -> None:
    parts = [tensor for _ in range(2) for tensor in (normal(tokens, 32, 128), normal(32, tokens, dtype=torch.float32))]
    find(f"{VLLM}.triton_merge_attn_states.merge_attn_states")(torch.empty_like(parts[0]), *parts)


@workload("vllm-cache", BF16, "auto")
@workload("vllm-cache-fp8", FP8, "fp8", least_arch=89)
def write_cache(dtype: torch.dtype, kind: str, tokens: int = 2048) -> None:
    new, caches = [normal(tokens, 8, 128) for _ in "kv"], [normal(tokens // PAGE, PAGE, 8, 128, dtype=dtype) for _ in "kv"]
    write = find(f"{VLLM}.triton_reshape_and_cache_flash.triton_reshape_and_cache_flash")
    write(*new, *caches, shuffled(tokens, dtype=torch.int64), kind, ONE, ONE)


@workload("vllm-mrope")
def mrope(tokens: int = 2048) -> None:
    tensors = normal(tokens, 28 * 128), normal(tokens, 4 * 128), normal(3, tokens, 64), normal(3, tokens, 64)
    find("vllm.model_executor.layers.rotary_embedding.mrope.triton_mrope")(*tensors, [16, 24, 24], 128, 128, False, True)


@workload("sglang-decode-mha", 8, (32, 32), 128, 128)
@workload("sglang-decode-gqa", 32, (32, 8), 128, 128)
@workload("sglang-decode-mla", 32, (16, 1), LATENT + ROTARY, LATENT)
def sglang_decode(batch: int, heads: tuple[int, int], head: int, value_head: int, keys: int = 1024) -> None:
    k, is_mla = normal(batch * keys, heads[1], head), head != value_head
    v = k[..., :value_head] if is_mla else normal(*k.shape)
    out = torch.empty(batch, heads[0], value_head, dtype=BF16)
    parts = torch.empty(batch, heads[0], SPLITS, value_head), torch.empty(batch, heads[0], SPLITS)
    find(f"{SGLANG}.decode_attention.decode_attention_fwd")(
        *(normal(batch, heads[0], head), k, v, out, starts(batch, keys), shuffled(batch * keys, dtype=torch.int64), *parts),
        *(lengths(batch, SPLITS), SPLITS, head**-0.5, 1.0, 1.0),
        has_mla=is_mla,
    )


@workload("sglang-extend", (32, 8), 128, 128)
@workload("sglang-extend-64", (32, 4), 64, 64)
@workload("sglang-extend-mla", (16, 1), LATENT + ROTARY, LATENT)
def extend(heads: tuple[int, int], head: int, value_head: int, batch: int = 2, queries: int = 512, prefix: int = 1024) -> None:
    q, out = normal(batch * queries, heads[0], head), torch.empty(batch * queries, heads[0], value_head, dtype=BF16)
    new, cached = ([normal(batch * count, heads[1], size) for size in (head, value_head)] for count in (queries, prefix))
    indices = starts(batch, queries), starts(batch, prefix), shuffled(batch * prefix, dtype=torch.int64)
    find(f"{SGLANG}.extend_attention.extend_attention_fwd")(q, *new, out, *cached, *indices, None, True, None, queries, 1.0, 1.0)


@workload("sglang-merge")
def sglang_merge(tokens: int = 1024) -> None:
    parts = [tensor for _ in range(2) for tensor in (normal(tokens, 32, 128), normal(tokens, 32, dtype=torch.float32))]
    find(f"{SGLANG}.merge_state.merge_state_triton")(*parts)
