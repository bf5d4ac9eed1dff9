"""Rules of the hardware that the PTX manual does not give."""

import re
import subprocess

import pytest

from samples import PTXAS_NEWEST, ROOT

SET_ADDRESS = """.version 9.4
.target {arch}
.address_size 64
.visible .entry k(.param .u64 map, .param .u64 address) {{
  .reg .b64 %r<2>;
  ld.param.u64 %r0, [map];
  ld.param.u64 %r1, [address];
  tensormap.replace.tile.global_address.global.b1024.b64 [%r0], %r1;
  ret;
}}"""


@pytest.mark.parametrize("arch", ["sm_90a", "sm_100a", "sm_103a", "sm_107a", "sm_110a", "sm_120a", "sm_121a"])
def test_a_tensor_map_begins_with_the_address(tmp_path, arch):
    """A store at a ragged edge reads it there."""
    command = [PTXAS_NEWEST, "-arch", arch, "-o", tmp_path / "k.cubin", "-"]
    subprocess.run(command, input=SET_ADDRESS.format(arch=arch), text=True, check=True)
    code = subprocess.check_output([ROOT / ".deps/cuda/disassembler/bin/nvdisasm", "-c", tmp_path / "k.cubin"], text=True)
    opcodes = set(re.findall(r"\*/\s+([A-Z]+)", code))
    assert re.fullmatch(r"STG\.E\.64 desc\[\w+\]\[R\d+\.64\], R\d+ ", "".join(re.findall(r"(STG[^;]*);", code)))
    assert opcodes <= {"LDC", "LDCU", "ULDC", "MOV", "STG", "EXIT", "BRA", "NOP"}, "nothing is done to it on the way"


NARROW_MMA = """.version 8.6
.target sm_100a
.address_size 64
.shared .align 1024 .b8 tile[1024];
.visible .entry k() .reqntid 32 {{
  .reg .b32 %r<3>;
  .reg .b64 %b;
  .reg .pred %first, %adds;
  tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [tile], 32;
  bar.sync 0;
  ld.shared.b32 %r0, [tile];
  mov.b32 %r1, {instruction};
  mov.b64 %b, 0x400000000000;
  mov.pred %adds, 0;
  elect.sync %r2|%first, -1;
  @%first tcgen05.mma.cta_group::1.kind::f16 [%r0], [%r0+16], %b, %r1, %adds;
  ret;
}}"""


@pytest.mark.parametrize(("m", "n", "is_refused"), [(128, 8, True), (128, 16, False), (64, 8, False)])
def test_a_tall_factor_in_tensor_memory_needs_16_columns(shell, m, n, is_refused):
    """Nothing has written the factors, so each of these fails; the question is why."""
    shell.write("k.ptx", NARROW_MMA.format(instruction=1 << 4 | n >> 3 << 17 | m >> 4 << 24))
    assert ("N must be a multiple of 16" in shell.fails("run", "k.ptx", "--grid", 1)) == is_refused
