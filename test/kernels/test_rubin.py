"""What sm_107 adds: K doubled, two formats of scales, and 576 columns of tensor memory. Triton 3.9's PTX runs too."""

import re

import numpy as np
import pytest

import frontend
import harness
from cases import CASES
from cases.matmul import operands, plain_matmul, tiled
from cases.quantised import block_scaled_kernel, elements
from launch import launch, out, typed

TRITON_KNOWS_IT = frontend.RELEASE not in ("3.6", "3.7", "3.8")
FP8_K64, SCALED_FP8_K64, FP4_K128 = 1 << 29, 1 << 31, 1 << 3  # In the instruction descriptor.


def scales(rng, name, shape):
    """Codes, and their values. Those of ue5m3 lie beyond e4m3's range: below for A, and above for B."""
    mantissas = rng.integers(0, 4, shape)
    if name == "ue8m0":
        return typed(125 + mantissas, "u8"), 2.0 ** (mantissas - 2)
    if name in ("ue4m3", "e5m2"):
        return typed(1 + mantissas / 4, "fp8e4nv" if name == "ue4m3" else "fp8e5"), 1 + mantissas / 4
    exponent = {"low": 0, "high": 30}[name]
    return typed(exponent << 3 | 2 * mantissas, "u8"), (bool(exponent) + mantissas / 4) * 2.0 ** (max(exponent, 1) - 15)


def scaled(encoding, scale, block, tile):
    rng, (m, n, k) = np.random.default_rng(1), (tile[0], tile[1], 2 * tile[2])
    (a, a_values), (b, b_values) = (elements(rng, encoding, (rows, k)) for rows in (m, n))
    names = ("low", "high") if scale == "ue5m3" else (scale, scale)
    (a_scale, a_factors), (b_scale, b_factors) = (scales(rng, name, (rows, k // block)) for name, rows in zip(names, (m, n)))
    product = (a_values * a_factors.repeat(block, -1)) @ (b_values * b_factors.repeat(block, -1)).T
    return launch(
        block_scaled_kernel, a, b, out(product, "fp32"), a_scale, b_scale, m, n, k, a.shape[1], b.shape[1], n, k // block,
        A_FORMAT=encoding, B_FORMAT=encoding, SCALE_BLOCK=block, SCALED=(True, True), **tiled((m, n, k), tile), stages=2,
    )  # fmt: skip


def plain(tile):
    return plain_matmul(*operands(np.random.default_rng(1), (tile[0], tile[1], 256), 8), ["fp8e5", "fp8e4nv", "fp32"], tile)


def ttir_of(encoding, scale, block, tile):
    """Older releases of Triton take a block's size from the scales' type, so the type is changed afterwards."""
    if scale == "ue5m3":
        return frontend.ttir(scaled(encoding, "ue4m3", block, tile)).replace("f8E4M3FN", "i8")
    if (scale, block) == ("ue4m3", 32):
        return frontend.ttir(scaled(encoding, "e5m2", block, tile)).replace("f8E5M2", "f8E4M3FN")
    return frontend.ttir(scaled(encoding, scale, block, tile))


def ptx_of(folder, case):
    return harness.dotptx("compile", folder / "kernel.ttir", *harness.compile_options(case, 107)).stdout


def doubles_k(ptx, bit):
    """Whether its MMAs do, by the constants that reach their instruction descriptors."""
    registers = re.findall(r"tcgen05\.mma\S+\s+\[[^]]+\], [^,]+, [^,]+, (%r\d+)", ptx)
    (answer,) = {bool(int(re.search(rf"mov\.b32\s+{name}, (-?\d+)", ptx)[1]) & bit) for name in registers}
    return answer


SCALED = [
    ("e4m3", "ue8m0", 32, (128, 128, 128), True), ("e5m2", "ue8m0", 32, (256, 32, 64), True),
    ("e2m1", "ue8m0", 32, (256, 128, 256), True), ("e2m1", "ue8m0", 32, (128, 128, 64), False),
    ("e2m1", "ue4m3", 16, (128, 128, 256), True), ("e2m1", "ue4m3", 16, (128, 256, 128), True),
    ("e2m1", "ue4m3", 16, (128, 64, 128), False), ("e2m1", "ue4m3", 16, (256, 128, 128), False),
    ("e2m1", "ue4m3", 32, (128, 128, 128), True), ("e2m1", "ue5m3", 16, (128, 128, 128), True),
    ("e2m1", "ue5m3", 16, (128, 128, 64), False),
]  # fmt: skip


@pytest.mark.parametrize(("encoding", "scale", "block", "tile", "doubled"), SCALED)
def test_scaled(tmp_path, encoding, scale, block, tile, doubled):
    case = scaled(encoding, scale, block, tile)
    harness.check(case, ttir_of(encoding, scale, block, tile), 107, tmp_path, assemble=scale != "ue8m0" and doubled)
    assert doubles_k(ptx_of(tmp_path, case), FP4_K128 if encoding == "e2m1" else SCALED_FP8_K64) == doubled


@pytest.mark.parametrize(("tile", "doubled"), [((128, 128, 128), True), ((64, 128, 128), False), ((128, 128, 32), False)])
def test_fp8(tmp_path, tile, doubled):
    case = plain(tile)
    harness.check(case, frontend.ttir(case), 107, tmp_path)
    assert doubles_k(ptx_of(tmp_path, case), FP8_K64) == doubled


def test_ue5m3_without_its_instruction(tmp_path):
    case = "e2m1", "ue5m3", 16, (32, 32, 64)
    harness.check(scaled(*case), ttir_of(*case), 107, tmp_path)


def test_scales_beside_512_columns_of_sums(tmp_path):
    case = scaled("e2m1", "ue8m0", 32, (256, 256, 128))
    harness.check(case, frontend.ttir(case), 107, tmp_path, assemble=True)
    assert len(re.findall(r"alloc\.exclusive.*, 576;", ptx_of(tmp_path, case))) == 2


@pytest.mark.skipif(not TRITON_KNOWS_IT, reason="needs Triton 3.9: `make test-tritons` runs it")
class TestTritonsPtx:
    @pytest.mark.parametrize("case", [case[:4] for case in SCALED] + [("e2m1", "ue8m0", 32, (256, 256, 128))])
    def test_scaled(self, tmp_path, case):
        harness.check_peer(scaled(*case), 107, tmp_path)

    @pytest.mark.parametrize("tile", [(128, 128, 128), (256, 128, 64)])
    def test_fp8(self, tmp_path, tile):
        harness.check_peer(plain(tile), 107, tmp_path)

    @pytest.mark.parametrize("name", ["matmul_fp16", "attention_causal"])
    def test_others(self, tmp_path, name):
        harness.check_peer(CASES[name].build(), 107, tmp_path)


SPOILED = {
    "reserved": ((128, 128, 128), "sm_107a", "sm_100a"),
    "must both be .exclusive": ((256, 256, 128), "dealloc.exclusive(.*), 576", r"dealloc\1, 512"),
    "columns, not 576": ((256, 256, 128), r"\.exclusive", ""),
    "up to 512, not 576": ((256, 256, 128), "sm_107a", "sm_103a"),
}


@pytest.mark.parametrize("message", SPOILED)
def test_the_emulator_holds_each_chip_to_its_own_rules(tmp_path, message):
    tile, old, new = SPOILED[message]
    case = scaled("e2m1", "ue8m0", 32, tile)
    (tmp_path / "kernel.ttir").write_text(frontend.ttir(case))
    (path := tmp_path / "kernel.ptx").write_text(re.sub(old, new, ptx_of(tmp_path, case)))
    case.fault = message
    harness.execute(case, [path, "--shared-bytes", 227 * 1024], harness.write_arguments(case, tmp_path), tmp_path)
