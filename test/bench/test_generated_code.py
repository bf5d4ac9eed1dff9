"""The benchmark's static goals, beside Triton's code for the same TTIR. Nothing here is timed."""

import pytest

import sass
from measure import measure_dotptx, measure_triton, static_misses
from stored import stored_kernels

OPCODES = {80: "HMMA", 90: "HGMMA", 100: "UTCHMMA", 120: "HMMA"}


@pytest.mark.parametrize("cc", OPCODES)
@pytest.mark.parametrize(
    "name", ["matmul_fp16", "matmul_fp16_big_tile", "matmul_fp16_skinny", "matmul_bf16_nt", "matmul_batched", "attention_causal"]
)
def test_no_worse_than_triton(name, cc, tmp_path):
    (kernel,) = stored_kernels(name)
    ours, theirs = measure_dotptx(kernel, cc, tmp_path), measure_triton(kernel, cc, tmp_path, reuse=True)
    assert ours.mma == ["HMMA" if name.endswith("skinny") else OPCODES[cc]]
    assert ours.loop_mma and theirs.loop_mma
    assert static_misses(ours, theirs) == []


def test_the_main_loop_is_the_innermost_that_multiplies():
    listing = """
    .L_x_0:
        /*0000*/ MOV R0, RZ ;
    .L_x_1:
        /*0010*/ SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R0 ;
        /*0020*/ @!P0 BRA `(.L_x_3) ;
    .L_x_2:
        /*0030*/ HMMA.16816.F32 R4, R8, R12, R4 ;
        /*0040*/ NOP ;
        /*0050*/ @P1 BRA `(.L_x_1) ;
        /*0060*/ HMMA.16816.F32 R4, R8, R12, R4 ;
        /*0070*/ @P2 BRA `(.L_x_0) ;
        /*0080*/ EXIT ;
    .L_x_3:
        /*0090*/ @!P0 BRA `(.L_x_3) ;
        /*00a0*/ BRA `(.L_x_2) ;
    """
    assert [instruction.family for instruction in sass.main_loop(listing)] == ["SYNCS", "BRA", "HMMA", "BRA"]
