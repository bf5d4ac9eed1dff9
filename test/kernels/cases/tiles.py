"""Tiles that do not fit every card, or that users have reported trouble with. test_choices.py looks closer at these."""

from cases import attention, matmul, quantised
from launch import case


@case(targets=(86, 120))
def tile_tuned_for_hopper(rng):
    """Four stages need 147,456 bytes of shared memory; these cards have 101,376."""
    a, b = matmul.operands(rng, (128, 256, 336), 16)
    return matmul.plain_matmul(a, b, ["fp16"] * 3, (128, 256, 64), warps=8, stages=4)


@case(targets=(75, 90))
def tile_of_32_rows(rng):
    return matmul.plain_matmul(*matmul.operands(rng, (40, 128, 144), 16), ["fp16"] * 3, (32, 128, 64))


@case(targets=(75, 100))
def tile_of_fp4(rng):
    return quantised.block_scaled(rng, ["e2m1"] * 2, 32, (64, 128, 256), (64, 128, 128))


@case(targets=(80, 90), too_large_for=(70, 75, 86, 89, 120, 121))
def tile_of_128_kb(rng):
    return matmul.plain_matmul(*matmul.operands(rng, (128, 128, 528), 16), ["fp16"] * 3, (128, 128, 256), warps=8)


@case(targets=(75, 86, 90))
def tile_with_head_256(rng):
    return attention.causal(rng, 1, 140, 256, "fp16", 128, 64, warps=8, stages=1)
