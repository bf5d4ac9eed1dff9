"""Wraps a few lines of PTX into a kernel, and runs it through the dotptx command.

A kernel has %t (its thread), %s (dynamic shared memory), one register named after each buffer, and scratch registers
%p, %b, %h, %r and %d of 1, 8, 16, 32 and 64 bits. ptxas must accept every kernel that is expected to run, so that the
emulator is tested on real PTX. With DOTPTX_TEST_DEVICE=gpu, those kernels run on a GPU instead.
"""

import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).parents[2]
PTXAS = ROOT / ".deps/cuda/cuda-12/bin/ptxas"  # The last release that knows Volta.
DEVICE = os.environ.get("DOTPTX_TEST_DEVICE", "emulator")
REGISTERS = {1: "%p", 8: "%b", 16: "%h", 32: "%r", 64: "%d"}
DTYPES = {
    "f64": np.float64, "f32": np.float32, "tf32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e2m1": ml_dtypes.float4_e2m1fn,
    "e2m3": ml_dtypes.float6_e2m3fn, "e3m2": ml_dtypes.float6_e3m2fn, "ue8m0": ml_dtypes.float8_e8m0fnu,
    "ue4m3": ml_dtypes.float8_e4m3fn, "s32": np.int32, "s8": np.int8, "u8": np.uint8, "s4": np.int8, "u4": np.uint8,
}  # fmt: skip


def encode(values, name):
    """The bits of each value, as unsigned integers."""
    typed = np.asarray(values).astype(DTYPES[name])
    return typed.view(f"u{typed.itemsize}")


def decode(bits, name):
    return np.ascontiguousarray(bits).view(DTYPES[name]).astype(np.float64)


def vector(first, count, prefix="%r"):
    return "{" + ", ".join(f"{prefix}{first + i}" for i in range(count)) + "}"


def own_row(buffer, row_bytes):
    return f"mad.wide.u32 %row, %t, {row_bytes}, %{buffer};\n"


def load(buffer, first, count=1, bits=32):
    """Loads registers from the thread's own row of a buffer."""
    lines = (f"ld.global.b{bits} {REGISTERS[bits]}{first + i}, [%row+{i * bits // 8}];\n" for i in range(count))
    return own_row(buffer, count * bits // 8) + "".join(lines)


def store(buffer, first, count=1, bits=32):
    lines = (f"st.global.b{bits} [%row+{i * bits // 8}], {REGISTERS[bits]}{first + i};\n" for i in range(count))
    return own_row(buffer, count * bits // 8) + "".join(lines)


def wait(mbarrier, parity=0):
    return f"{{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [{mbarrier}], {parity}; @!done bra again; }}\n"


SCHEDULES = [(), ("--schedule", "early", "--seed", 1), ("--schedule", "mixed", "--seed", 2)]


def choose(text, sound):
    """«wrong¦right» marks the difference between a faulty kernel and a sound one; «right» alone is a missing part."""
    first, *rest = text.split("«")
    for choice, after in (part.split("»") for part in rest):
        first += ([""] + choice.split("¦"))[-1 if sound else -2] + after
    return first


def check_fault(shell, faulty, sound, expected):
    """The fault is found under every schedule, and goes when the kernel is put right."""
    for flags in SCHEDULES:
        message = faulty.fault(shell, *flags)
        assert any(text in message for text in ([expected] if isinstance(expected, str) else expected)), message
        shell.ok(*sound.command(shell, flags))
    return sound.run(shell)


def assemble(shell, target):
    """Asks ptxas about the last kernel."""
    return subprocess.run([PTXAS, f"-arch={target}", "-O0", "k.ptx"], cwd=shell.folder, capture_output=True, text=True)


class Kernel:
    """Keywords are the buffers; a string is passed as it is, as a tensor map."""

    def __init__(self, body, target="sm_80", threads=32, shared=0, header="", grid=1, directives="", **buffers):
        self.target, self.shared, self.grid, self.buffers = target, shared, grid, buffers
        maps = {name for name, value in buffers.items() if isinstance(value, str)}
        params = (f".param .align 64 .b8 {name}_[128]" if name in maps else f".param .u64 {name}_" for name in buffers)
        loads = (
            f".reg .b64 %{name}; "
            + (f"cvta.param.u64 %{name}, {name}_;" if name in maps else f"ld.param.u64 %{name}, [{name}_];")
            for name in buffers
        )
        self.text = f""".version 8.8
.target {target}
.address_size 64
.extern .shared .align 1024 .b8 smem[];
{header}
.visible .entry kernel({", ".join(params)}) .reqntid {threads} {directives} {{
.reg .pred %p<8>, %first, %first_warp; .reg .b8 %b<8>; .reg .b16 %h<16>; .reg .b32 %r<300>, %t, %s; .reg .b64 %d<64>, %row;
mov.u32 %t, %tid.x; mov.u32 %s, smem; setp.eq.u32 %first, %t, 0; setp.lt.u32 %first_warp, %t, 32;
{" ".join(loads)}
{body}
ret;
}}
"""

    def command(self, shell, flags):
        shell.write("k.ptx", self.text)
        words = []
        for name, value in self.buffers.items():
            words.append(value if isinstance(value, str) else f"{name}.npy")
            if not isinstance(value, str):
                np.save(shell.folder / name, np.ascontiguousarray(value))
        strict = [] if "--waive" in flags or DEVICE != "emulator" else ["--waive", "none"]
        return ["run", "k.ptx", "--grid", self.grid, "--shared-bytes", self.shared, *strict, *flags, "--out", "out", "--", *words]

    def run(self, shell, *flags):
        """Returns the buffers, and what was printed under "stdout"."""
        printed = shell.ok(*self.command(shell, ("--device", DEVICE, *flags)))
        done = assemble(shell, self.target)
        assert done.returncode == 0, done.stderr
        return {path.stem: np.load(path) for path in (shell.folder / "out").glob("*.npy")} | {"stdout": printed}

    def fault(self, shell, *flags):
        return shell.fails(*self.command(shell, flags))

    def line_of(self, text):
        (number,) = (i for i, line in enumerate(self.text.splitlines(), 1) if text in line)
        return number
