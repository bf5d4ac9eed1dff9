"""Measures this GPU, and times the prebuilt kernels in this folder on it. It needs PyTorch, and matplotlib to plot."""

import argparse
import contextlib
import ctypes
import fnmatch
import json
import os
import random
import re
import statistics
import sys
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

STARTED = time.monotonic()  # Importing PyTorch counts against the budget.

import cuda  # noqa: E402
import jobs  # noqa: E402
import references  # noqa: E402
import tables  # noqa: E402
import torch  # noqa: E402
from microbenchmarks import MICROBENCHMARKS, Bench  # noqa: E402
from tables import Row  # noqa: E402

HERE = Path(__file__).parent
FORMAT_VERSION = 2
FLUSH_BYTES, LAUNCHES_A_ROUND = 256 << 20, 3
GRACE_SECONDS = 45
NAN_BYTE = 0xFF  # In every type of result.
PARAMETERS: dict[str, Callable[[Any], Any]] = {
    "pointer": lambda buffer: buffer.address if buffer else ctypes.c_uint64(),
    "map": lambda encoded: encoded,
    "i32": ctypes.c_int32,
    "i64": ctypes.c_int64,
    "fp32": ctypes.c_float,
}


@dataclass
class Campaign:
    options: argparse.Namespace
    archive: zipfile.ZipFile
    flush: cuda.Buffer
    report: dict[str, Any]
    running: str = "the start"  # To blame for a fault or a hang.

    @property
    def path(self) -> Path:
        stem = re.sub(r"\W+", "-", f"{self.report['gpu']} {self.report['date']}").lower()
        return Path(self.options.out, f"{stem}{'-small' * self.options.small}.json")

    def save(self) -> None:
        self.path.with_suffix(".new").write_text(json.dumps(self.report).replace("}, {", "},\n{") + "\n")
        self.path.with_suffix(".new").replace(self.path)

    def fail(self, why: object) -> None:
        self.report["failures"].append(f"{self.running}: {why}")
        print(self.report["failures"][-1], flush=True)

    def give_up(self, why: object) -> None:
        """A GPU that has faulted or hangs takes no more work, and might not let the process end in the usual way."""
        print(f"error: {self.running}: {why}", file=sys.stderr)
        print(f"{self.path} has what came before. --skip leaves a kernel or a microbenchmark out.", file=sys.stderr)
        sys.stdout.flush()
        os._exit(1)


@dataclass(frozen=True)
class Loaded:
    """A problem in the GPU's memory."""

    problem: jobs.Problem
    tensors: references.Tensors
    buffers: dict[str, cuda.Buffer]
    reference: references.Reference


@contextlib.contextmanager
def load(job: str, dtype: str, shape: jobs.Shape) -> Iterator[Loaded]:
    problem = jobs.problem_of(job, dtype, shape)
    tensors, reference = references.prepare(job, problem)
    torch.cuda.empty_cache()
    with contextlib.ExitStack() as stack:
        buffers = {name: stack.enter_context(cuda.Buffer(tensor.nbytes)) for name, tensor in tensors.items()}
        for name, buffer in buffers.items():
            buffer.copy_from(tensors[name].data_ptr())
        yield Loaded(problem, tensors, buffers, reference)


def launcher(campaign: Campaign, entry: jobs.Entry, loaded: Loaded) -> cuda.Launch:
    def tensor_map(name: str, box: jobs.Shape, swizzle_bytes: int) -> Any:
        tensor = loaded.problem.tensors[name]
        return cuda.tensor_map(loaded.buffers[name], tensor.dtype, tensor.shape[0], tensor.shape[1], box, swizzle_bytes)

    args = [PARAMETERS[kind](value) for kind, value in jobs.arguments(entry, loaded.problem, loaded.buffers, tensor_map)]
    across, down = jobs.grid(entry, loaded.problem, campaign.report["multiprocessors"])
    module, blocks = cuda.module(campaign.archive, entry["name"]), (across * entry["ctas"], down, 1)
    return cuda.launcher(module, entry["kernel"], blocks, entry["threads"], entry["shared_bytes"], args)


def check(launch: cuda.Launch, loaded: Loaded, tolerance: float) -> None:
    for name in loaded.reference.expected:
        loaded.buffers[name].fill(0 if name in loaded.reference.added_to else NAN_BYTE)
    launch()
    for name, expected in loaded.reference.expected.items():
        loaded.buffers[name].copy_to(loaded.tensors[name].data_ptr())
        error = float((loaded.tensors[name].float() - expected).norm() / expected.norm())
        if not error < tolerance:
            raise ArithmeticError(f"WRONG RESULT in {name}, by {error:.1e} of the norm")


def contestants(campaign: Campaign, entries: list[jobs.Entry], loaded: Loaded, title: str) -> Iterator[tuple[Row, cuda.Launch]]:
    """The libraries that take this problem, and the kernels that get it right."""
    for name, launch in loaded.reference.libraries.items():
        campaign.running = f"{title}: {name}"
        try:
            launch()
            yield {"compiler": name, "style": "library", "config": ""}, launch
        except RuntimeError as error:
            print(f"{campaign.running} is left out: {error}"[:200])
    for entry in entries:
        campaign.running = f"{title}: {entry['name']}"
        try:
            launch = launcher(campaign, entry, loaded)
            check(launch, loaded, references.TOLERANCE[entry["dtype"]])
            yield {key: entry[key] for key in ("compiler", "style", "config", "digest")}, launch
        except (cuda.DriverError, ArithmeticError) as error:
            cuda.call("cuCtxSynchronize")  # It raises if the kernel has faulted.
            campaign.fail(error)


def time_in_rounds(campaign: Campaign, launches: list[cuda.Launch], deadline: float) -> list[list[float]]:
    """Each round takes all in a new order, so that heat and clocks favour none. Checking them was the warm-up."""
    times: list[list[float]] = [[] for _ in launches]
    for seed in range(campaign.options.rounds):
        order = random.Random(seed).sample(range(len(launches)), len(launches))
        turns = [index for index in order for _ in range(1 if campaign.options.small else LAUNCHES_A_ROUND)]
        for index, microseconds in zip(turns, cuda.microseconds([launches[index] for index in turns], campaign.flush)):
            times[index].append(microseconds)
        if time.monotonic() > deadline:
            break
    return times


def measure(campaign: Campaign, entries: list[jobs.Entry], job: str, dtype: str, shape: jobs.Shape, deadline: float) -> None:
    campaign.running = title = tables.title(job, dtype, shape)
    with load(job, dtype, shape) as loaded:
        timed = list(contestants(campaign, [it for it in entries if (it["job"], it["dtype"]) == (job, dtype)], loaded, title))
        campaign.running = title
        for (row, _), times in zip(timed, time_in_rounds(campaign, [launch for _, launch in timed], deadline)):
            low, median, high = statistics.quantiles(times, method="inclusive") if len(times) > 1 else times * 3
            row |= {"microseconds": round(median, 2), "spread": round((high - low) / median, 3), "launches": len(times)}
            row |= {"tflops": float(f"{loaded.problem.flops / median / 1e6:.4g}")}
            campaign.report["rows"].append({"job": job, "dtype": dtype, "shape": shape} | row)


def measure_card(campaign: Campaign) -> None:
    bench = Bench(cuda.module(campaign.archive, "probes"), campaign.report, campaign.flush, campaign.options.small)
    for microbenchmark in MICROBENCHMARKS:
        campaign.running = microbenchmark.__name__
        if matches(campaign.running, campaign.options.skip):
            continue
        try:
            for name, value in microbenchmark(bench):
                campaign.report["microbenchmarks"][name] = float(f"{value:.5g}")
        except (cuda.DriverError, ArithmeticError) as error:
            cuda.call("cuCtxSynchronize")
            campaign.fail(error)
        campaign.save()


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def sweep(campaign: Campaign, entries: list[jobs.Entry]) -> None:
    """Each problem may take an equal share of the time that is left. The light ones go first, and leave most of theirs."""
    options, end = campaign.options, STARTED + campaign.options.seconds
    problems = [
        (job, dtype, shape)
        for job, dtype in dict.fromkeys((entry["job"], entry["dtype"]) for entry in entries)
        for shape in (jobs.SHAPES[job][:1] if options.small else jobs.SHAPES[job][1:])
        if matches(f"{job}.{dtype}.{shape[1]}", options.patterns)
    ]
    problems.sort(key=lambda problem: jobs.problem_of(*problem).flops)
    for done, problem in enumerate(problems):
        if (now := time.monotonic()) > end:
            campaign.running = tables.title(*problem)
            campaign.fail(f"no time was left for this and {len(problems) - done - 1} more problems")
            campaign.save()
            break
        measure(campaign, entries, *problem, now + (end - now) / (len(problems) - done))
        campaign.save()


def run(options: argparse.Namespace) -> Campaign:
    archive, gpu = zipfile.ZipFile(HERE / "kernels.zip"), cuda.open_gpu()
    index = json.loads(archive.read("index.json"))
    if gpu["cc"] != index["cc"]:
        raise SystemExit(f"error: these kernels are for sm_{index['cc']}, and {gpu['gpu']} needs ARCH={gpu['cc']}")
    if references.DEVICE == "cpu" and not options.small:
        raise SystemExit("error: this PyTorch cannot use the GPU, so it can check only --small problems")
    report = {"format_version": FORMAT_VERSION, **gpu, "date": time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime())}
    report |= {"torch": torch.__version__, "small": options.small}
    report |= {"commit": index["commit"], "variants": index["variants"], "microbenchmarks": {}, "failures": [], "rows": []}
    options.out.mkdir(parents=True, exist_ok=True)
    with cuda.Buffer(1024 if options.small else max(FLUSH_BYTES, 4 * gpu["l2_bytes"])) as flush:
        campaign = Campaign(options, archive, flush, report)
        campaign.save()
        limit = STARTED + options.seconds + GRACE_SECONDS - time.monotonic()
        watchdog = threading.Timer(limit, campaign.give_up, ["it was still running when the time was up"])
        watchdog.daemon = True
        watchdog.start()
        try:
            measure_card(campaign)
            sweep(campaign, [entry for entry in index["kernels"] if not matches(entry["name"], options.skip)])
        except cuda.DriverError as error:
            campaign.give_up(error)
        watchdog.cancel()
    return campaign


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of problems such as matmul.fp16.4096")
    parser.add_argument("--out", type=Path, default=HERE, metavar="DIR", help="for the result and its plot")
    parser.add_argument("--rounds", type=positive, default=10, help="the most that a problem gets")
    parser.add_argument("--seconds", type=positive, default=240, help=f"the budget; it is stopped {GRACE_SECONDS} s after that")
    parser.add_argument("--skip", action="append", default=[], metavar="PATTERN", help="such as '*.dotptx-all' or latencies")
    parser.add_argument("--small", action="store_true", help="only check everything, at sizes that the emulator can run")
    try:
        campaign = run(parser.parse_args())
    except (OSError, cuda.DriverError) as error:
        raise SystemExit(f"error: {error}") from None
    report = campaign.report
    tables.print_table(report["rows"])
    print(*(f"{name:28}{value:10g}" for name, value in report["microbenchmarks"].items()), sep="\n")
    counts = f"{len(report['rows'])} timings and {len(report['failures'])} failures"
    print(f"{report['gpu']}: {counts} in {time.monotonic() - STARTED:.0f} s, saved as {campaign.path}")
    try:
        tables.plot([row for row in report["rows"] if row["tflops"]], report["gpu"], campaign.path.with_suffix(".png"))
    except ImportError:
        print("There is no plot, for lack of matplotlib.")
    sys.exit(bool(report["failures"]))


if __name__ == "__main__":
    main()
