"""Runs a seeded sample of somebody else's pytest suite through dotptx, and keeps the result of each case.

usage: other_suites.py --arch 90 --results FOLDER [--cases N] [--largest N] [--again] -- PYTEST_ARGUMENT...

The sample has a case of every test function, and then cases drawn evenly from all, until N have not skipped themselves.
A run can be stopped and taken up again; --again repeats what did not pass. A case that ends the process, or goes over
the time limit, has failed. One that fails an assertion about the text of the generated code is run again without that
assertion, and if it then passes it is counted apart, as "text". With --largest, a case is left out, as "large", as soon as it
asks PyTorch for a tensor of more elements than that.
"""

import argparse
import ast
import collections
import contextlib
import gc
import inspect
import json
import math
import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

ABOUT_TEXT = re.compile(r"\b(ptx|ttgir\w*|llir|load_pipelined)\b", re.IGNORECASE)
TOO_LARGE = "a tensor is too large to emulate"


def read_results(path):
    """The last word on each case."""
    records = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {record["case"]: record for record in records}


def function_of(case):
    return case.partition("[")[0]


def without_assertion(function, line):
    """The function's code with the assertion at that line left out, or None unless it is one about generated text."""
    source, first = inspect.getsourcelines(function)
    if source[0][0].isspace():
        return None
    tree = ast.increment_lineno(ast.parse("".join(source)), first - 1)
    dropped = vars(function).setdefault("dropped_lines", set())
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) and node.lineno <= line <= node.end_lineno and ABOUT_TEXT.search(ast.unparse(node)):
            if node.lineno in dropped:
                return None
            dropped.add(node.lineno)
            break
    else:
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) and node.lineno in dropped:
            node.test = ast.copy_location(ast.Constant(True), node.test)
    module = compile(tree, function.__code__.co_filename, "exec")
    return next(code for code in module.co_consts if getattr(code, "co_name", None) == function.__name__)


def skipping_tensors_over(largest):
    import torch

    class Limit(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), keywords=None):
            if getattr(function, "__name__", "") in ("empty", "zeros", "ones", "full", "rand", "randn", "randint"):
                shape = next((arg for arg in (*args, (keywords or {}).get("size")) if isinstance(arg, tuple | list)), args)
                if math.prod(shape) > largest:
                    pytest.skip(TOO_LARGE)
            return function(*args, **keywords or {})

    return Limit()


class Sample:
    def __init__(self, options, path):
        self.options, self.path, self.results = options, path, read_results(path)
        self.reports, self.text_assertions = [], []

    def record(self, **record):
        self.results[record["case"]] = record
        with self.path.open("a") as file:
            print(json.dumps(record), file=file)

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem):
        function, original = pyfuncitem.function, pyfuncitem.function.__code__
        arguments = {
            name: pyfuncitem.funcargs[name] for name in inspect.signature(function).parameters if name in pyfuncitem.funcargs
        }
        try:
            while True:
                try:
                    with skipping_tensors_over(self.options.largest) if self.options.largest else contextlib.nullcontext():
                        pyfuncitem.obj(**arguments)
                    return True
                except (AssertionError, AttributeError) as error:  # The latter comes of a search that found nothing.
                    line = error.__traceback__.tb_next.tb_lineno
                    if not (code := without_assertion(function, line)):
                        raise
                    function.__code__ = code
                    self.text_assertions.append(line)
        finally:
            function.__code__ = original
            vars(function).pop("dropped_lines", None)

    def applies(self, item):
        if self.results.get(item.nodeid, {"outcome": "again"})["outcome"] == "again":
            self.record(case=item.nodeid, outcome="failed", why="it ended the process, or went over the time limit")
            self.reports, self.text_assertions, start = [], [], time.process_time()
            signal.setitimer(signal.ITIMER_PROF, self.options.limit)
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.session)  # So fixtures outlive the test.
            signal.setitimer(signal.ITIMER_PROF, 0)
            report = next((report for report in self.reports if not report.passed), self.reports[0])
            crash = getattr(report.longrepr, "reprcrash", None)
            outcome, why = report.outcome, f"{crash.path}:{crash.lineno}: {crash.message}" if crash else report.longreprtext
            if report.passed and self.text_assertions:
                outcome, why = "text", f"the assertions at lines {self.text_assertions}"
            if report.skipped and TOO_LARGE in why:
                outcome = "large"
            self.record(case=item.nodeid, outcome=outcome, why=why[:2000], seconds=round(time.process_time() - start, 2))
        return self.results[item.nodeid]["outcome"] not in ("skipped", "large")

    def pytest_runtestloop(self, session):
        gc.freeze()  # Some suites collect garbage after each case, which would walk all the cases.
        items = random.Random(f"{self.options.seed} {self.options.arch}").sample(session.items, len(session.items))
        covered, applied = set(), set()
        for item in items:
            if function_of(item.nodeid) not in covered and self.applies(item):
                covered.add(function_of(item.nodeid))
                applied.add(item)
        for item in items:
            if len(applied) < self.options.cases and self.applies(item):
                applied.add(item)
        gc.unfreeze()
        return True


def summarise(results):
    failures = (record for record in results.values() if record["outcome"] in ("failed", "text"))
    for (outcome, function), count in sorted(
        collections.Counter((r["outcome"], function_of(r["case"])) for r in failures).items()
    ):
        print(f"{count:5} {outcome:6} {function}")
    outcomes = collections.Counter(record["outcome"] for record in results.values())
    print(
        f"{len(set(map(function_of, results)))} functions:",
        ", ".join(f"{count} {name}" for name, count in outcomes.most_common()),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--arch", required=True)
    parser.add_argument("--results", type=Path, required=True, help="a folder for ARCH.jsonl")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=int, default=60, help="seconds of CPU time for one case")
    parser.add_argument("--largest", type=int, help="the most elements that a case's tensors may have")
    parser.add_argument("--again", action="store_true")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("words", nargs="+", metavar="PYTEST_ARGUMENT")
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    sample = Sample(options, options.results / f"{options.arch}.jsonl")
    if options.worker:
        words = ["-p", "dotptx.pytest_plugin", "-p", "no:cacheprovider", "--tb=line", "-qq", "--no-summary", *options.words]
        # With few multiprocessors, a persistent kernel takes several tiles of a small problem.
        device = ["--dotptx-arch", options.arch, "--dotptx-fake-cuda", "--dotptx-multiprocessors", "4"]
        status = pytest.main([*words, *device], [sample])
        return 0 if status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) else status
    for case, record in list(sample.results.items()):
        if options.again and record["outcome"] in ("failed", "text"):
            sample.record(case=case, outcome="again")
    worker = [sys.executable, __file__, "--worker", *sys.argv[1:]]
    before = None
    while subprocess.run(worker, env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).returncode < 0:
        if (after := read_results(sample.path)) == before:
            break
        before = after
    summarise(read_results(sample.path))
    return 0


if __name__ == "__main__":
    sys.exit(main())
