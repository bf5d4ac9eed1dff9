"""The benchmark's smaller parts: how the compiler scales, and the plot."""

from pathlib import Path

from measure import DOTPTX, cost

TILE, POINTERS = "tensor<64x64xf32>", "tensor<64x64x!tt.ptr<f16>>"
HALVES, ROW, COLUMN = "tensor<64x64xf16>", "tensor<64xf32>", "tensor<64x1xf32>"
START = f"""tt.func public @long(%p: !tt.ptr<f16> {{tt.divisibility = 16 : i32}},
%q: !tt.ptr<f16> {{tt.divisibility = 16 : i32}}, %n: i32) {{
%zero = arith.constant 0 : i32
%one = arith.constant 1 : i32
%step = arith.constant dense<4096> : tensor<64x64xi32>
%flat = tt.make_range {{start = 0 : i32, end = 4096 : i32}} : tensor<4096xi32>
%offsets = tt.reshape %flat : tensor<4096xi32> -> tensor<64x64xi32>
%ps = tt.splat %p : !tt.ptr<f16> -> {POINTERS}
%qs = tt.splat %q : !tt.ptr<f16> -> {POINTERS}
%in = tt.addptr %ps, %offsets : {POINTERS}, tensor<64x64xi32>
%out = tt.addptr %qs, %offsets : {POINTERS}, tensor<64x64xi32>
%h = tt.load %in : {POINTERS}
%x0 = arith.extf %h : {HALVES} to {TILE}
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
}


def long_kernel(step: str, count: int) -> str:
    body = "".join(step.replace("%x#", f"%x{i + 1}").replace("@", str(i)) for i in range(count))
    return f"{START}{body}%r = arith.truncf %x{count} : {TILE} to {HALVES}\ntt.store %out, %r : {POINTERS}\ntt.return\n}}\n"


def time_scaling(targets: list[int], repeats: int, folder: Path) -> None:
    print("\nFrom 10 steps to 100, TTIR to PTX takes this many times the CPU time and the memory:")
    for name, step in STEPS.items():
        cells = []
        for cc in targets:
            spent = []
            for count in (10, 100):
                (path := folder / "long.ttir").write_text(long_kernel(step, count))
                spent.append(cost(repeats, DOTPTX, "compile", path, "--arch", cc, "--no-cache", "-o", folder / "long.ptx")[0])
            cells.append(f"sm_{cc} {spent[1]['ms'] / spent[0]['ms']:4.1f} and {spent[1]['mb'] / spent[0]['mb']:.1f}")
        print(f"  {name:14} {'   '.join(cells)}", flush=True)


def plot(ratios: dict[str, list[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    axes = figure.subplots()
    for place, values in enumerate(ratios.values()):
        axes.plot(values, [place] * len(values), "|", markersize=18)
    axes.axvline(1, color="grey")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set(
        xscale="log",
        xlabel="dotptx beside the better Triton; one mark for each kernel and target",
        ylim=(len(ratios) - 0.5, -0.5),
    )
    axes.xaxis.set_major_formatter("{x:g}")
    figure.savefig(path)
