from pathlib import Path

ROOT = Path(__file__).parents[2]
MATMUL = ROOT / "examples/matmul.ttir"
SCALE = ROOT / "test/cli/scale.ttir"
RECUR = ROOT / "test/api/recur.ttir"
STORE = ROOT / "test/cli/store.ptx"
CUDA_12, CUDA_13, LIBRARIES = (ROOT / ".deps/cuda" / name for name in ("cuda-12", "cuda-13", "libraries"))
PTXAS_12, PTXAS_13 = CUDA_12 / "bin/ptxas", CUDA_13 / "bin/ptxas"
PTXAS_NEWEST = ROOT / ".deps/cuda/cuda-newest/bin/ptxas"


def dot_kernel(m, n, k, element="f16"):
    """The TTIR of one dot on dense tiles, which stands at dot.py:5:10."""
    lines = []
    for name, rows, columns, kind in (("a", m, k, element), ("b", k, n, element), ("c", m, n, "f32")):
        size, shape = rows * columns, f"{rows}x{columns}"
        lines += [
            f"%{name}0 = tt.make_range {{start = 0 : i32, end = {size} : i32}} : tensor<{size}xi32>",
            f"%{name}1 = tt.reshape %{name}0 : tensor<{size}xi32> -> tensor<{shape}xi32>",
            f"%{name}2 = tt.splat %{name} : !tt.ptr<{kind}> -> tensor<{shape}x!tt.ptr<{kind}>>",
            f"%{name}3 = tt.addptr %{name}2, %{name}1 : tensor<{shape}x!tt.ptr<{kind}>>, tensor<{shape}xi32>",
            f"%{name}4 = tt.load %{name}3 : tensor<{shape}x!tt.ptr<{kind}>>",
        ]
    types = f"tensor<{m}x{k}x{element}> * tensor<{k}x{n}x{element}> -> tensor<{m}x{n}xf32>"
    lines += [f'%d = tt.dot %a4, %b4, %c4 : {types} loc("dot.py":5:10)', f"tt.store %c3, %d : tensor<{m}x{n}x!tt.ptr<f32>>"]
    aligned = "{tt.divisibility = 16 : i32}"
    params = f"%a: !tt.ptr<{element}> {aligned}, %b: !tt.ptr<{element}> {aligned}, %c: !tt.ptr<f32> {aligned}"
    return "\n".join([f"tt.func public @dot({params}) {{", *lines, "tt.return", "}", ""])


def script(path, body):
    """A stand-in for one of NVIDIA's programs. $REAL is set-up's ptxas 13, and $OUT the file after -o."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nREAL="{PTXAS_13}"\nfor w; do [ "$last" = -o ] && OUT=$w; last=$w; done\n{body}\n')
    path.chmod(0o755)
    return path


def counting_ptxas(folder, before=""):
    """Returns a ptxas, and a function that says how often it has assembled."""
    calls = folder / "calls"
    path = script(folder / "ptxas", f'[ -z "$OUT" ] || echo >>"{calls}"\n{before}\nexec "$REAL" "$@"')
    return path, lambda: len(calls.read_text()) if calls.exists() else 0
