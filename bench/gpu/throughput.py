"""Times the prebuilt kernels in this folder on the GPU, beside cuBLAS and cuDNN. It needs PyTorch, and matplotlib to plot."""

import argparse
import ctypes
import fnmatch
import json
import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cuda
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

HERE = Path(__file__).parent
DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
# Of the error's norm, over the result's. Rounding the result alone gives a third of it.
TOLERANCE = {"fp16": 2**-10, "bf16": 2**-7}
SHAPES = {
    "matmul": [(size, size, size) for size in (1024, 2048, 4096, 8192)],
    "decode": [(16, 4096, 4096), (16, 14336, 4096)],
    "attention-64": [(128, 4096, 64)],
    "attention-128": [(128, 4096, 128), (32, 16384, 128)],
}
FLUSH_BYTES, LAUNCHES_A_ROUND = 256 << 20, 3
Row = dict[str, Any]


@dataclass
class Problem:
    values: dict[str, Any]  # By the names that workloads use.
    result: torch.Tensor
    expected: torch.Tensor
    flops: float
    libraries: dict[str, Callable[[], object]]


def matmul_problem(dtype: torch.dtype, m: int, n: int, k: int) -> Problem:
    a, b, c = (torch.randn(shape, device="cuda", dtype=dtype) for shape in ((m, k), (n, k), (m, n)))
    values = {"a": a, "b": b, "c": c, "M": m, "N": n, "K": k}
    return Problem(values, c, a.double() @ b.double().T, 2 * m * n * k, {"cuBLAS": lambda: torch.matmul(a, b.T, out=c)})


def attention_problem(dtype: torch.dtype, heads: int, length: int, head: int) -> Problem:
    q, k, v, out = torch.randn((4, 1, heads, length, head), device="cuda", dtype=dtype)

    def attend(backend: SDPBackend, *inputs: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True)

    values = {"q": q, "k": k, "v": v, "out": out, "lse": torch.empty(heads * length, device="cuda"), "scale": head**-0.5}
    values |= {"length": length, "head": head, "stride_head": length * head, "heads": heads}
    libraries: dict[str, Callable[[], object]] = {
        "cuDNN": lambda: attend(SDPBackend.CUDNN_ATTENTION, q, k, v),
        "FlashAttention-2": lambda: attend(SDPBackend.FLASH_ATTENTION, q, k, v),
    }
    expected = attend(SDPBackend.EFFICIENT_ATTENTION, q.float(), k.float(), v.float())
    return Problem(values, out, expected, 2 * heads * length * length * head, libraries)


def arguments(entry: Row, values: dict[str, Any]) -> list[Any]:
    args: list[Any] = []
    maps = iter(entry["maps"])
    for arg in entry["args"]:
        if isinstance(arg, list):
            tensor, layout = values[arg[0]], next(maps)
            rows, columns = tensor.numel() // tensor.shape[-1], tensor.shape[-1]
            args.append(cuda.tensor_map(tensor.data_ptr(), entry["dtype"], rows, columns, layout["box"], layout["swizzle_bytes"]))
            args += [ctypes.c_int32(rows), ctypes.c_int32(columns), ctypes.c_int64(columns), ctypes.c_int64(1)]
        elif isinstance(value := values.get(arg), torch.Tensor):
            args.append(ctypes.c_void_p(value.data_ptr()))
        elif value is not None:
            args.append(ctypes.c_float(value) if isinstance(value, float) else ctypes.c_int32(value))
    return [*args, ctypes.c_void_p(), ctypes.c_void_p()]  # Triton's two scratch pointers.


def grid(entry: Row, values: dict[str, Any]) -> tuple[int, int, int]:
    ctas = entry["ctas"]
    if "length" in values:
        return values["length"] // entry["tile"][0] * ctas, values["heads"], 1
    blocks = -(-values["M"] // entry["tile"][0]) * -(-values["N"] // entry["tile"][1]) * ctas
    if entry["style"] == "persistent":
        blocks = min(blocks, torch.cuda.get_device_properties().multi_processor_count // ctas * ctas)
    return blocks, 1, 1


def checked_launcher(entry: Row, problem: Problem) -> Callable[[], None]:
    function = cuda.load((HERE / entry["cubin"]).read_bytes(), entry["kernel"], entry["shared_bytes"])
    values = problem.values
    launch = cuda.launcher(function, grid(entry, values), entry["threads"], entry["shared_bytes"], arguments(entry, values))
    problem.result.fill_(float("nan"))
    launch()
    error = float((problem.result - problem.expected).norm() / problem.expected.norm())
    if not error < TOLERANCE[entry["dtype"]]:
        raise ArithmeticError(f"WRONG RESULT, by {error:.1e} of the norm")
    return launch


def time_in_rounds(launches: list[Callable[[], object]], rounds: int) -> list[list[float]]:
    """Milliseconds. Each round takes all in a new order, so that heat and clocks favour none; the first is a warm-up."""
    flush = torch.empty(FLUSH_BYTES, dtype=torch.int8, device="cuda")
    events: list[list[Any]] = [[] for _ in launches]
    for seed in range(rounds + 1):
        for index in random.Random(seed).sample(range(len(launches)), len(launches)):
            for _ in range(LAUNCHES_A_ROUND):
                start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
                flush.zero_()
                start.record()
                launches[index]()
                end.record()
                events[index].append((start, end))
    torch.cuda.synchronize()
    return [[start.elapsed_time(end) for start, end in pairs[LAUNCHES_A_ROUND:]] for pairs in events]


def measure(job: str, dtype: str, shape: tuple[int, ...], entries: list[Row], rounds: int) -> list[Row]:
    problem = (attention_problem if job.startswith("attention") else matmul_problem)(DTYPES[dtype], *shape)
    title = f"{job.partition('-')[0]} {dtype} {'x'.join(map(str, shape))}"
    rows: list[Row] = [{"compiler": name, "style": "library", "config": ""} for name in problem.libraries]
    launches = list(problem.libraries.values())
    for entry in entries:
        try:
            launches.append(checked_launcher(entry, problem))
            rows.append({key: entry[key] for key in ("compiler", "style", "config")})
        except (cuda.DriverError, ArithmeticError) as error:
            print(f"{title}: {entry['cubin']}: {error}", flush=True)
    for row, times in zip(rows, time_in_rounds(launches, rounds)):
        low, median, high = statistics.quantiles(times)
        row |= {"problem": title, "tflops": round(problem.flops / median / 1e9, 1), "spread": round((high - low) / median, 3)}
    return rows


def best_of(rows: list[Row]) -> dict[tuple[str, str], dict[str, Row]]:
    """For each problem and style of kernel, each compiler's fastest configuration, and the libraries."""
    best: dict[tuple[str, str], dict[str, Row]] = {(row["problem"], row["style"]): {} for row in rows if row["config"]}
    for (problem, style), by_compiler in best.items():
        for row in sorted(rows, key=lambda row: row["tflops"]):
            if row["problem"] == problem and row["style"] in (style, "library"):
                by_compiler[row["compiler"]] = row
    return best


def print_table(rows: list[Row]) -> None:
    names = list(dict.fromkeys(row["compiler"] for row in sorted(rows, key=lambda row: not row["config"])))
    print(f"{'TFLOP/s (interquartile spread)':42}" + "".join(f"{name[:13]:>14}" for name in names))
    for (problem, style), best in best_of(rows).items():
        cells = (f"{best[name]['tflops']:.4g} ({best[name]['spread']:.0%})" if name in best else "" for name in names)
        print((f"{problem:30}{style:12}" + "".join(f"{cell:>14}" for cell in cells)).rstrip())


def plot(rows: list[Row], gpu: str, path: Path) -> None:
    from matplotlib.figure import Figure

    best, names = best_of(rows), list(dict.fromkeys(row["compiler"] for row in rows))
    figure = Figure(figsize=(9, 1 + 0.3 * len(best)), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip(names, "|ox+<>^vsd*"):
        places = [(it[name]["tflops"], place) for place, it in enumerate(best.values()) if name in it]
        axes.scatter(*zip(*places), label=name, marker=marker)
    axes.set_yticks(range(len(best)), [", ".join(key) for key in best])
    axes.set(xlabel=f"TFLOP/s on {gpu}", ylim=(len(best), -1))
    axes.grid(axis="y", alpha=0.3)
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of problems such as matmul.fp16.4096")
    parser.add_argument("--out", type=Path, default=HERE, metavar="DIR", help="for throughput.json and throughput.png")
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    entries, gpu, rows = json.loads((HERE / "kernels.json").read_text())["kernels"], torch.cuda.get_device_name(), []
    for job, dtype in dict.fromkeys((entry["job"], entry["dtype"]) for entry in entries):
        for shape in SHAPES[job]:
            if any(fnmatch.fnmatch(f"{job}.{dtype}.{shape[1]}", pattern) for pattern in options.patterns):
                rows += measure(
                    job, dtype, shape, [it for it in entries if (it["job"], it["dtype"]) == (job, dtype)], options.rounds
                )
                report = {"format_version": 1, "gpu": gpu, "torch": torch.__version__, "rows": rows}
                (options.out / "throughput.json").write_text(json.dumps(report).replace("}, {", "},\n{") + "\n")
    print(gpu)
    print_table(rows)
    try:
        plot(rows, gpu, options.out / "throughput.png")
    except ImportError:
        print("There is no plot, for lack of matplotlib.")


if __name__ == "__main__":
    main()
