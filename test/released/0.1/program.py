"""A user's program, as the manual of this release has it."""

import numpy as np
import triton
import triton.language as tl

import dotptx
import dotptx.triton

kernel = dotptx.compile("matmul.ttir", arch=90, num_warps=8, keep_ir=True, assembler=dotptx.Assembler(fail_on_spill=True))
assert kernel.shared_bytes and kernel.usage.registers and kernel.cubin and "wgmma" in kernel.ptx and kernel.ir("tile")
assert [param.name for param in kernel.params][-3:] == ["M", "N", "K"] and kernel.metadata["format_version"] == 1

a, b, c = np.ones((200, 208), np.float16), np.ones((208, 176), np.float16), np.zeros((200, 176), np.float16)
result = dotptx.run(kernel, (2, 2), a, b, c, 200, 176, 208, device="emulator", profile=True, schedule="mixed", seed=1, threads=1)
assert (c == 208).all() and result.device == "emulator" and result.profile["version"] == 1

explanation = dotptx.explain("matmul.ttir", arch="75,100")
assert [explanation[arch].dots[0].version for arch in (75, 100)] == [2, 5] and "tcgen05" in explanation.table()
assert dotptx.target((12, 0)).name == "sm_120a" and dotptx.target("sm_90a") in dotptx.targets()
assert dotptx.compile_fatbin("scale.ttir", arch=[80, 90])
assert dotptx.load_ptx("stored/scale.ptx").block == (128, 1, 1)


@triton.jit
def double(x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, 2 * tl.load(x + at, at < n), at < n)


with dotptx.triton.enabled(arch="12.0", device="emulator", strict=True, checks=True):
    compiled = double[(2,)](x := np.ones(100, np.float32), 100, 64)
    assert (x == 2).all() and compiled.metadata.dotptx_target == "sm_120a" and compiled.asm["ptx"]
    try:
        double[(2,)](x, 128, 64)
    except dotptx.Fault as fault:
        assert fault.filename.endswith("program.py") and fault.lineno
        print("right")
