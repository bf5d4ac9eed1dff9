"""Random points in the space of tile shape, warps, stages, types, transposes and alignment. Needs Triton.

A seed decides a point and its target. Every point must be right, or too large for Triton as well.
"""

import random
from pathlib import Path

import numpy as np

import harness
from cases import attention, dots, matmul, persistent, quantised, reductions, shapes
from launch import Launch
from programs import program_point

TARGETS = (70, 75, 80, 89, 90, 100, 120)
SHARED_LIMIT_KB = {70: 96, 75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 103: 227, 107: 227, 110: 227, 120: 99, 121: 99}
TENSOR_MEMORY_COLUMNS = 512
FLOAT8 = ("fp8e4nv", "fp8e5")


def target(seed: int) -> int:
    return TARGETS[seed % len(TARGETS)]


def pick_tile(pick: random.Random, depths: tuple[int, ...]) -> tuple[tuple[int, int, int], dict[str, int]]:
    """A tile, and warps and stages for it. No thread gets more than 256 sums."""
    sides = (8, 16, 32, 64, 64, 128, 128, 256)
    m, n, k = pick.choice(sides), pick.choice(sides), pick.choice(depths)
    warps = max(pick.choice((1, 2, 4, 4, 4, 8, 8, 16)), m * n // (32 * 256))
    return (m, n, k), {"warps": warps, "stages": pick.randint(1, 5)}


def pick_size(pick: random.Random, tile: tuple[int, int, int], unit: int) -> tuple[int, ...]:
    """Up to a tile and a bit in M and N, and a few steps in K, in multiples of `unit`."""
    return tuple(-(-pick.randint(max(side // 2, 2), int(side * most)) // unit) * unit for side, most in zip(tile, (1.2, 1.2, 4)))


def matmul_point(pick: random.Random, rng: np.random.Generator) -> Launch:
    a_type = b_type = pick.choice(("fp16", "fp16", "fp16", "bf16", "fp32", "fp64", "i8", *FLOAT8))
    if a_type in FLOAT8:
        b_type = pick.choice(FLOAT8)
    result = {"i8": "i32", "fp64": "fp64", "fp32": "fp32"}.get(a_type) or pick.choice(("fp32", "fp16", "bf16"))
    tile, fields = pick_tile(pick, (32, 64, 128) if "8" in a_type else (16, 32, 64))
    precision = pick.choice(("tf32", "tf32", "tf32x3", "bf16x3", "ieee")) if a_type == "fp32" else None
    a, b = matmul.operands(rng, pick_size(pick, tile, pick.choice((16, 16, 16, 2, 1))), 4)
    order, shifted = pick.choice(("nn", "nt", "tn", "tt")), pick.choice(("", "", "", "", "a", "b", "c"))
    return matmul.plain_matmul(a, b, [a_type, b_type, result], tile, order, precision, shifted, **fields)


def descriptor_point(pick: random.Random, rng: np.random.Generator) -> Launch:
    tile, fields = pick_tile(pick, (16, 32, 64, 128))
    size = pick_size(pick, tile, 8)
    return matmul.row_major_matmul(matmul.tma_device_kernel, *matmul.operands(rng, size, 4), **matmul.tiled(size, tile), **fields)


def scaled_point(pick: random.Random, rng: np.random.Generator) -> Launch:
    block = pick.choice((32, 32, 32, 16))
    formats = [pick.choice(("e2m1", "e4m3", "e5m2") if block == 32 else ("e2m1",)) for _ in "ab"]
    tile, fields = pick_tile(pick, (64, 128, 256))
    size = (*pick_size(pick, tile, pick.choice((16, 1)))[:2], tile[2] * pick.randint(1, 512 // tile[2]))
    return quantised.block_scaled(rng, formats, block, size, tile, **fields)


def attention_point(pick: random.Random, rng: np.random.Generator) -> Launch:
    bm = pick.choice((16, 32, 64, 128))
    bn, dim = min(pick.choice((16, 32, 64, 128)), bm), pick.choice((16, 32, 64, 128))
    fields = {"warps": max(pick.choice((1, 2, 4, 4, 8)), bm // 32), "stages": pick.randint(1, 4)}
    return attention.causal(rng, 1, pick.randint(bm + 1, 2 * bm), dim, pick.choice(("fp16", "bf16")), bm, bn, **fields)


def chain_point(pick: random.Random, rng: np.random.Generator) -> Launch:
    role, dtype = pick.choice(("a", "a", "b", "at", "both")), pick.choice(("fp16", "bf16", "fp32", "i8", "fp8e4nv"))
    return dots.dot_chain(rng, role, dtype, (pick.choice((32, 64, 128)), pick.choice((32, 64))), pick.choice((2, 4, 8, 16)))


def persistent_point(pick: random.Random, rng: np.random.Generator) -> Launch:
    source, sides = pick.choice(persistent.SOURCES), (pick.choice((32, 64, 128, 128, 256)), pick.choice((16, 32, 64)))
    fields = {"warps": pick.choice((4, 4, 8)), "stages": pick.randint(1, 5)}
    if pick.random() < 0.5:
        return persistent.flattened(rng, source, pick.choice(persistent.TRIPS), pick.choice(persistent.EXTRAS), *sides, **fields)
    ends = [pick.random() < 0.35 for _ in range(pick.randint(0, 9))]
    return persistent.restarting(rng, source, pick.choice(persistent.RESETS), ends, *sides, **fields)


def layout_point(pick: random.Random, rng: np.random.Generator) -> Launch:
    """No dot: a reduction, a scan or a permutation of any shape."""
    rank, warps = pick.randint(1, 3), 2 ** pick.randint(0, 5)
    shape = tuple(2 ** pick.randint(0, 12 // rank) for _ in range(rank))
    dtype, axis = pick.choice(("i8", "i16", "fp32", "fp64")), pick.randrange(rank)
    return pick.choice((
        lambda: reductions.reduction(rng, dtype, shape, axis, warps),
        lambda: reductions.scan_axis(rng, shape, axis, warps, pick.choice(("forward", "reverse"))),
        lambda: shapes.permute(rng, dtype, shape, tuple(pick.sample(range(rank), rank)), warps),
    ))()


def point(seed: int, folder: Path) -> Launch:
    """An odd seed is a random program, and an even one a known kernel with random parameters."""
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    kinds = {matmul_point: 10, descriptor_point: 2, scaled_point: 2, attention_point: 2, chain_point: 1}
    kinds |= {persistent_point: 3, layout_point: 3}
    with np.errstate(all="ignore"):
        return program_point(pick, rng, folder) if seed % 2 else pick.choices(list(kinds), list(kinds.values()))[0](pick, rng)


def is_too_large_for_triton(launch: Launch, cc: int) -> bool:
    """Only Triton's figures show that. If it cannot compile the kernel at all, its error goes to the caller."""
    import frontend

    needs = frontend.peer_kernel(launch, cc).metadata
    return needs.shared > SHARED_LIMIT_KB[cc] * 1024 or (needs.tmem_size or 0) > TENSOR_MEMORY_COLUMNS


def check_point(seed: int, cc: int, folder: Path, assemble: bool = False) -> None:
    import frontend

    launch = point(seed, folder)
    try:
        harness.check(launch, frontend.ttir(launch), cc, folder, assemble=assemble)
    except harness.Failure as failure:
        if not ("exited 1" in str(failure) and "does not fit" in str(failure) and is_too_large_for_triton(launch, cc)):
            facts = [*(kind for kind, _ in launch.signature() if "*" in kind), *map(str, launch.constexprs.values())]
            name = f"{launch.kernel.__name__}({', '.join(facts)})" if launch.constexprs else "random program"
            where = f"{name}, {launch.warps} warps, {launch.stages} stages"
            raise harness.Failure(f"{where}: {failure}") from None
