"""Expert matmuls, quantised matmuls and their quantisers, in vLLM, SGLang and triton_kernels."""

from typing import Any

import torch
import triton.language as tl

from .common import BF16, FP8, find, integers, normal, positive, workload

LAYERS, INVARIANT = "vllm.model_executor.layers", "vllm.model_executor.determinism.batch_invariant"
MOE, QUANTISED, SGLANG = f"{LAYERS}.fused_moe.fused_moe", f"{LAYERS}.quantization", "sglang.kernels.ops"
EXPERTS, HIDDEN, INNER, TOP = 16, 2048, 1536, 4
GROUP = 128
INT8 = torch.int8


def values(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    return normal(*shape, dtype=dtype) if dtype.is_floating_point else integers(*shape, low=-128, high=128, dtype=dtype)


def routed(tokens: int, rows: int) -> tuple[torch.Tensor, ...]:
    """The weights of the routes; the routes by expert, padded to whole tiles; each tile's expert; and the padded count."""
    choices = torch.rand(tokens, EXPERTS).topk(TOP).indices.flatten()
    groups = [(choices == expert).nonzero().flatten() for expert in range(EXPERTS)]
    padded = [torch.nn.functional.pad(group, (0, -len(group) % rows), value=len(choices)) for group in groups]
    experts = torch.cat([torch.full((len(group) // rows,), expert) for expert, group in enumerate(padded)])
    order = torch.cat(padded).int()
    return positive(tokens, TOP), order, experts.int(), torch.tensor([len(order)], dtype=torch.int32)


@workload("vllm-moe-decode", 16, BF16)
@workload("vllm-moe-prefill", 1024, BF16)
@workload("vllm-moe-fp8", 1024, FP8, least_arch=89)
@workload("vllm-moe-fp8-block", 512, FP8, [GROUP, GROUP], least_arch=89)
@workload("vllm-moe-fp8-block-decode", 16, FP8, [GROUP, GROUP], least_arch=89)
def experts(tokens: int, dtype: torch.dtype, block: list[int] | None = None) -> None:
    is_fp8 = dtype == FP8
    config = find(f"{MOE}.get_default_config")(tokens, EXPERTS, INNER, HIDDEN, TOP, "fp8_w8a8" if is_fp8 else None, block)
    scales: tuple[Any, Any] = (positive(1), positive(EXPERTS)) if is_fp8 else (None, None)
    if block:
        scales = positive(tokens, HIDDEN // GROUP), positive(EXPERTS, INNER // GROUP, HIDDEN // GROUP)
    tensors = normal(tokens, HIDDEN, dtype=dtype), normal(EXPERTS, INNER, HIDDEN, dtype=dtype), normal(tokens, TOP, INNER)
    find(f"{MOE}.invoke_fused_moe_triton_kernel")(
        *(*tensors, *scales, *routed(tokens, config["BLOCK_SIZE_M"]), True, TOP, config, tl.bfloat16),
        *(is_fp8, False, False, False, False, block),
    )


@workload("vllm-moe-int4", 256, 4)
@workload("vllm-moe-int8", 32, 8)
def quantised_experts(tokens: int, bits: int) -> None:
    config = find(f"{MOE}.get_default_config")(tokens, EXPERTS, INNER, HIDDEN, TOP, f"int{bits}_w{bits}a16", [0, GROUP])
    weights = integers(EXPERTS, INNER, HIDDEN * bits // 8, high=256, dtype=torch.uint8)
    scales = positive(EXPERTS, INNER, HIDDEN // GROUP, dtype=BF16, scale=0.01)
    find(f"{MOE}.invoke_fused_moe_wna16_triton_kernel")(
        *(normal(tokens, HIDDEN), weights, normal(tokens, TOP, INNER), scales, None, *routed(tokens, config["BLOCK_SIZE_M"])),
        *(True, TOP, config, tl.bfloat16, bits == 8, bits == 4, [0, GROUP]),
    )


@workload("vllm-awq")
def awq(size: int = 4096) -> None:
    weights, zeros = (integers(rows, size // 8, low=-(2**31), high=2**31) for rows in (size, size // GROUP))
    scales = positive(size // GROUP, size, dtype=torch.float16, scale=0.01)
    find(f"{QUANTISED}.awq_triton.awq_gemm_triton")(normal(32, size, dtype=torch.float16), weights, scales, zeros, 8)
    find(f"{QUANTISED}.awq_triton.awq_dequantize_triton")(weights, scales, zeros)


@workload("vllm-scaled-int8", 1024, INT8)
@workload("vllm-scaled-int8-decode", 32, INT8)
@workload("vllm-scaled-fp8", 1024, FP8, least_arch=89)
def scaled(rows: int, dtype: torch.dtype, size: int = 4096) -> None:
    operands = values(rows, size, dtype=dtype), values(size, size, dtype=dtype).T
    multiply = find(f"{QUANTISED}.compressed_tensors.triton_scaled_mm.triton_scaled_mm")
    multiply(*operands, positive(rows, 1), positive(size, 1), BF16, normal(size))


@workload("vllm-block-fp8", f"{QUANTISED}.utils.fp8_utils.w8a8_triton_block_scaled_mm", FP8, least_arch=89)
@workload("sglang-block-int8", f"{SGLANG}.gemm.int8_kernel.w8a8_block_int8_matmul", INT8)
def block_scaled(entry: str, dtype: torch.dtype, rows: int = 512, size: int = 4096) -> None:
    scales = positive(rows, size // GROUP), positive(size // GROUP, size // GROUP)
    find(entry)(values(rows, size, dtype=dtype), values(size, size, dtype=dtype), *scales, [GROUP, GROUP], BF16)


@workload("vllm-quantise-int8", f"{QUANTISED}.utils.int8_utils.per_token_quant_int8")
@workload("vllm-quantise-silu", f"{QUANTISED}.utils.fp8_utils.silu_mul_per_token_group_quant_fp8_colmajor", least_arch=89)
@workload("vllm-log-softmax", f"{INVARIANT}.log_softmax")
@workload("vllm-mean", f"{INVARIANT}.mean_dim", 1)
def of_rows(entry: str, *args: Any) -> None:
    find(entry)(normal(1024, 4096), *args)


@workload("vllm-rms-norm")
def rms_norm() -> None:
    find(f"{INVARIANT}.rms_norm_batch_invariant")(normal(2048, 4096), normal(4096))


@workload("vllm-persistent")
def persistent() -> None:
    find(f"{INVARIANT}.matmul_persistent")(normal(2048, 2048), normal(4096, 2048).T, normal(4096))


@workload("vllm-bmm")
def batched() -> None:
    find(f"{INVARIANT}.bmm_batch_invariant")(normal(16, 512, 512), normal(16, 512, 512))


@workload("vllm-lora")
def lora(tokens: int = 1024, adapters: int = 4, rank: int = 16, size: int = 4096) -> None:
    chosen = integers(tokens, high=adapters)
    counts = chosen.bincount().int()
    routes = [chosen, chosen.argsort().int(), counts, torch.nn.functional.pad(counts.cumsum(0), (1, 0)).int()]
    routes += [torch.arange(adapters, dtype=torch.int32), torch.tensor([False]), torch.tensor([adapters])]
    low, ops = torch.zeros(1, tokens, rank), "vllm.lora.ops.triton_ops"
    find(f"{ops}.lora_shrink_op._lora_shrink")(normal(tokens, size), [normal(adapters, rank, size)], low, *routes, 0.5)
    low = normal(1, tokens, rank, dtype=torch.float32)
    find(f"{ops}.lora_expand_op._lora_expand")(low, [normal(adapters, size, rank)], normal(tokens, size), *routes, 0, True)


ROUTING = ("_topk*", "_sum_bitmatrix*", "_combined_routing*", "_routing*")


@workload("triton_kernels-experts", 512, runs=ROUTING)
@workload("triton_kernels-mxfp4", 32, in_mxfp4=True, runs=ROUTING)
def gathered_experts(tokens: int, in_mxfp4: bool = False) -> None:
    routes, gather, _ = find("triton_kernels.routing.routing")(normal(tokens, EXPERTS * 2), TOP)
    weights, precision = normal(EXPERTS * 2, 1024, HIDDEN).mT, None
    if in_mxfp4:
        packed = integers(EXPERTS * 2, 1024, HIDDEN // 2, high=256, dtype=torch.uint8).mT
        scales = integers(EXPERTS * 2, 1024, HIDDEN // 32, low=120, high=128, dtype=torch.uint8).mT
        wrap = find("triton_kernels.tensor.wrap_torch_tensor")
        weights = wrap(packed, dtype=find("triton_kernels.tensor.FP4"))
        precision = find("triton_kernels.matmul_ogs.PrecisionConfig")(weight_scale=wrap(scales))
    bias = normal(EXPERTS * 2, 1024, dtype=torch.float32)
    find("triton_kernels.matmul_ogs.matmul_ogs")(normal(tokens, HIDDEN), weights, bias, routes, gather, None, precision)


@workload("triton_kernels-swiglu")
def swiglu() -> None:
    find("triton_kernels.swiglu.swiglu")(normal(2048, 5760), 1.702, find("triton_kernels.swiglu.PrecisionConfig")(limit=7.0))


@workload("triton_kernels-mxfp")
def to_and_from_mxfp4() -> None:
    module = "triton_kernels.numerics_details.mxfp"
    packed, scales = find(f"{module}.downcast_to_mxfp")(normal(2048, 4096), torch.uint8, 1)
    packed, scales = integers(*packed.shape, high=256, dtype=torch.uint8), integers(*scales.shape, high=140, dtype=torch.uint8)
    find(f"{module}.upcast_from_mxfp")(packed, scales, BF16, 1)
