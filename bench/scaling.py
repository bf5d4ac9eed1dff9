"""How the CPU time and the memory from TTIR to PTX grow with a kernel's length, and with the depth of its loops."""

import argparse
import itertools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from measure import DOTPTX, cost
from stored import TARGETS

LENGTHS, DEPTHS = (10, 100, 1000), (7, 14, 28)
TILE, POINTERS = "tensor<64x64xf32>", "tensor<64x64x!tt.ptr<f16>>"
INDICES = "tensor<64x64xi32>"
HALVES, ROW, COLUMN = "tensor<64x64xf16>", "tensor<64xf32>", "tensor<64x1xf32>"
START = f"""tt.func public @long(%p: !tt.ptr<f16> {{tt.divisibility = 16 : i32}},
%q: !tt.ptr<f16> {{tt.divisibility = 16 : i32}}, %n: i32 {{tt.divisibility = 16 : i32}}) {{
%zero = arith.constant 0 : i32
%one = arith.constant 1 : i32
%step = arith.constant dense<4096> : tensor<64x64xi32>
%flat = tt.make_range {{start = 0 : i32, end = 4096 : i32}} : tensor<4096xi32>
%offsets = tt.reshape %flat : tensor<4096xi32> -> tensor<64x64xi32>
%ns = tt.splat %n : i32 -> {INDICES}
%mask = arith.cmpi slt, %offsets, %ns : {INDICES}
%ps = tt.splat %p : !tt.ptr<f16> -> {POINTERS}
%qs = tt.splat %q : !tt.ptr<f16> -> {POINTERS}
%in = tt.addptr %ps, %offsets : {POINTERS}, tensor<64x64xi32>
%out = tt.addptr %qs, %offsets : {POINTERS}, tensor<64x64xi32>
%h = tt.load %in : {POINTERS}
%x0 = arith.extf %h : {HALVES} to {TILE}
"""
ADDRESS = f"""%c@ = arith.constant dense<@> : {INDICES}
%o@ = arith.muli %c@, %step : {INDICES}
%p@ = tt.addptr %in, %o@ : {POINTERS}, {INDICES}
"""
# Each takes %x@ to %x#, where @ and # stand for the numbers of this step and the next.
STEPS = {
    "arithmetic": f"%a@ = arith.mulf %x@, %x@ : {TILE}\n%b@ = math.exp2 %a@ : {TILE}\n%x# = arith.subf %b@, %x@ : {TILE}\n",
    "reductions": f"""%r@ = "tt.reduce"(%x@) <{{axis = 1 : i32}}> ({{
^bb0(%u@: f32, %v@: f32):
  %w@ = arith.addf %u@, %v@ : f32
  tt.reduce.return %w@ : f32
}}) : ({TILE}) -> {ROW}
%c@ = tt.expand_dims %r@ {{axis = 1 : i32}} : {ROW} -> {COLUMN}
%b@ = tt.broadcast %c@ : {COLUMN} -> {TILE}
%x# = arith.subf %x@, %b@ : {TILE}
""",
    "dots": f"""%t@ = arith.truncf %x@ : {TILE} to {HALVES}
%x# = tt.dot %t@, %h, %x@ : {HALVES} * {HALVES} -> {TILE}
""",
    "loops of dots": f"""%l@:2 = scf.for %i@ = %zero to %n step %one
    iter_args(%s@ = %x@, %at@ = %in) -> ({TILE}, {POINTERS}) : i32 {{
  %y@ = tt.load %at@ : {POINTERS}
  %d@ = tt.dot %y@, %y@, %s@ : {HALVES} * {HALVES} -> {TILE}
  %next@ = tt.addptr %at@, %step : {POINTERS}, tensor<64x64xi32>
  scf.yield %d@, %next@ : {TILE}, {POINTERS}
}}
%x# = math.exp2 %l@#0 : {TILE}
""",
    "loads and dots": f"""{ADDRESS}%y@ = tt.load %p@ : {POINTERS}
%x# = tt.dot %y@, %y@, %x@ : {HALVES} * {HALVES} -> {TILE}
""",
    "loads and stores": f"""{ADDRESS}%y@ = tt.load %p@, %mask : {POINTERS}
%z@ = arith.extf %y@ : {HALVES} to {TILE}
%x# = arith.addf %z@, %x@ : {TILE}
%t@ = arith.truncf %x# : {TILE} to {HALVES}
%q@ = tt.addptr %out, %o@ : {POINTERS}, {INDICES}
tt.store %q@, %t@, %mask : {POINTERS}
""",
    "transposes": f"""%t@ = tt.trans %x@ {{order = array<i32: 1, 0>}} : {TILE} -> {TILE}
%x# = arith.addf %t@, %x@ : {TILE}
""",
    "branches": f"""%c@ = arith.constant @ : i32
%t@ = arith.cmpi slt, %c@, %n : i32
%x# = scf.if %t@ -> {TILE} {{
  %a@ = arith.mulf %x@, %x@ : {TILE}
  scf.yield %a@ : {TILE}
}} else {{
  scf.yield %x@ : {TILE}
}}
""",
}


def numbered(step: str, number: int) -> str:
    return step.replace("%x#", f"%x{number + 1}").replace("@", str(number))


def kernel_around(body: str, result: str) -> str:
    return f"{START}{body}%r = arith.truncf {result} : {TILE} to {HALVES}\ntt.store %out, %r : {POINTERS}\ntt.return\n}}\n"


def long_kernel(step: str, length: int) -> str:
    return kernel_around("".join(numbered(step, i) for i in range(length)), f"%x{length}")


def deep_kernel(step: str, depth: int) -> str:
    """Each loop holds one step, and then the next loop."""
    body, result = "", f"%x{2 * depth}"
    for level in reversed(range(depth)):
        carried = f"iter_args(%x{2 * level + 1} = %x{2 * level}) -> {TILE}"
        inside = f"{numbered(step, 2 * level + 1)}{body}scf.yield {result} : {TILE}\n"
        result = f"%nest{level}"
        body = f"{result} = scf.for %trip{level} = %zero to %n step %one {carried} : i32 {{\n{inside}}}\n"
    return kernel_around(body, result)


def print_growth(make: Callable[[str, int], str], sizes: Sequence[int], targets: list[int], repeats: int, folder: Path) -> None:
    print(f"{'':26}" + "".join(f"{f'{a} to {b}':>16}" for a, b in itertools.pairwise(sizes)))
    for (name, step), cc in itertools.product(STEPS.items(), targets):
        spent = []
        for size in sizes:
            (path := folder / "grown.ttir").write_text(make(step, size))
            spent.append(cost(repeats, DOTPTX, "compile", path, "--arch", cc, "--no-cache", "-o", folder / "grown.ptx")[0])
        cells = (f"{b['ms'] / a['ms']:.1f} and {b['mb'] / a['mb']:.1f}".rjust(16) for a, b in itertools.pairwise(spent))
        print(f"  {name:17} {f'sm_{cc}':6}{''.join(cells)}", flush=True)


def time_scaling(
    targets: list[int], repeats: int, folder: Path, lengths: Sequence[int] = LENGTHS, depths: Sequence[int] = DEPTHS
) -> None:
    for what, make, sizes in (("more steps", long_kernel, lengths), ("deeper loops", deep_kernel, depths)):
        if sizes:
            print(f"\nWith {what}, TTIR to PTX takes this many times the CPU time and the memory (goal: at most 12):")
            print_growth(make, sizes, targets, repeats, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", type=int, nargs="+", default=TARGETS)
    parser.add_argument("--repeats", type=int, default=3, help="a time is the least of this many")
    parser.add_argument("--lengths", type=int, nargs="*", default=LENGTHS, help="numbers of steps")
    parser.add_argument("--depths", type=int, nargs="*", default=DEPTHS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        time_scaling(options.arch, options.repeats, Path(scratch), options.lengths, options.depths)


if __name__ == "__main__":
    main()
