"""Programs written against a release's manual and header, and the files that it stored, still work.

Nothing in a release's folder is ever edited: a failure here is a break for that release's users.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("DOTPTX_BUILD") or ROOT / "build")
RELEASE = Path(__file__).parent / "0.1"
STORED = RELEASE / "stored"
HEADER = re.sub(r"//.*|^#.*", "", (RELEASE / "include/dotptx/dotptx.h").read_text(), flags=re.M)
RUNTIME = [BUILD / "lib/libdotptx_runtime.a", "-lpthread", "-lm", "-ldl"]
LIBRARIES = {"everything": [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-ldotptx"], "runtime": ["-DRUNTIME_ONLY", *RUNTIME]}
X = np.arange(32, dtype=np.float32)


def call(*words, folder=RELEASE, **env):
    done = subprocess.run(list(map(str, words)), cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_c(source, *flags, include=RELEASE / "include"):
    program = source.with_suffix("")
    call(os.environ.get("CC", "cc"), "-Werror", f"-I{include}", source, *flags, "-o", program)
    return call(program)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_c_program_that_is_compiled_against_the_released_header(library, tmp_path):
    assert run_c(Path(shutil.copy(RELEASE / "program.c", tmp_path)), *LIBRARIES[library]) == "right\n"


def test_a_c_program_that_is_compiled_again(tmp_path):
    source = Path(shutil.copy(RELEASE / "program.c", tmp_path))
    assert run_c(source, *LIBRARIES["everything"], include=ROOT / "include") == "right\n"


def test_every_field_and_constant_stays_where_it_was(tmp_path):
    facts = re.findall(r"\bDOTPTX_\w+", " ".join(re.findall(r"enum \{(.*?)\}", HEADER, re.S)))
    for body, struct in re.findall(r"struct (?:\w+ )?\{(.*?)\} (\w+);", HEADER, re.S):
        declarations = re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", re.sub(r"\[\w+\]", "", body))
        for field in re.findall(r"(\w+)[,;]", declarations):
            facts += [f"offsetof({struct}, {field})", f"sizeof(({struct} *)0)->{field}"]
    facts.append("sizeof(dotptx_memory)")  # It is passed by value.
    lines = "".join(f'printf("{fact} is %zu\\n", (size_t){fact});\n' for fact in facts)
    (source := tmp_path / "facts.c").write_text(f"#include <dotptx/dotptx.h>\n#include <stdio.h>\nint main(void) {{ {lines} }}")
    assert len(facts) > 400 and run_c(source, include=ROOT / "include").splitlines() == run_c(source).splitlines()


def test_every_function_keeps_its_type_and_is_exported(tmp_path):
    functions = re.findall(r"^((?:const )?\w+ \**(dotptx_\w+)\(.*?\);)", HEADER, re.M | re.S)
    uses = "".join(f"{declaration} void *use_{name} = {name};\n" for declaration, name in functions)
    (source := tmp_path / "uses.c").write_text(f"#include <dotptx/dotptx.h>\n{uses}int main(void) {{}}")
    assert len(functions) > 60 and run_c(source, *LIBRARIES["everything"], include=ROOT / "include") == ""


def test_a_generated_launcher(tmp_path):
    (source := tmp_path / "user.c").write_text("""
        #include "launcher_header.inc"
        #include <stdio.h>
        int main(void) {
          float x[32] = {[31] = 2}, y[32];
          dotptx_launch launch = {.size = sizeof launch, .grid = {1}};
          if (!scale_launch(&launch, dotptx_host_memory(x, sizeof x), 1, 32, 32, 1, dotptx_host_memory(y, sizeof y), 3))
            printf("%g", y[31]);
        }""")
    assert run_c(source, f"-I{STORED}", "-xc", STORED / "launcher.inc", "-xnone", *RUNTIME) == "6"


def test_a_python_program():
    assert call(sys.executable, "program.py", PYTHONPATH=str(BUILD.parent / "python")) == "right\n"


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    """The folder in which the release's commands have run."""
    folder = shutil.copytree(RELEASE, tmp_path_factory.mktemp("released") / "work")
    np.save(folder / "x.npy", X)
    np.save(folder / "y.npy", np.zeros_like(X))
    call("sh", "commands.sh", folder=folder, PATH=f"{BUILD}/bin:{os.environ['PATH']}")
    return folder


@pytest.mark.parametrize("results", ["from-ttir", "from-newest-image", "from-older-image", "from-ptx"])
def test_kernels_run(today, results):
    assert np.array_equal(np.load(today / results / "y.npy"), -3 * X)


def test_a_stored_binary_goes_to_a_gpu(today):
    """The mock of the driver cannot run machine code, so it is offered the cubin and then runs the PTX."""
    mock = {"LD_LIBRARY_PATH": str(BUILD / "test/mock"), "MOCK_CUDA_CC": "80", "MOCK_CUDA_LOG": str(today / "log")}
    words = "run stored/scale.fatbin --device gpu --grid 1 --out from-gpu -- x.npy 1 32 32 1 y.npy -3".split()
    call(BUILD / "bin/dotptx", *words, folder=today, **mock)
    assert "offered a cubin" in (today / "log").read_text() and np.array_equal(np.load(today / "from-gpu/y.npy"), -3 * X)


def leaves(value, path=()):
    """Each number, string, truth value and null, with the keys and indices that lead to it."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def then_and_now(today, name):
    return (dict(leaves(json.loads((folder / name).read_text()))) for folder in (STORED, today))


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("*.json")))
def test_json_keeps_every_field_and_its_type(today, name):
    def fields(values):
        return {(tuple(key for key in path if isinstance(key, str)), type(value)) for path, value in values.items()}

    then, now = then_and_now(today, name)
    # What is null, such as a problem or the path of a tool, depends on the machine.
    known = {path for path, _ in fields(now)}
    nullable = {path for path, kind in fields(then) | fields(now) if kind is type(None)}
    assert [path for path, _ in fields(then) - fields(now) if path not in known & nullable] == []
    versions = [path for path in then if path[-1] == "format_version" or (name, path) == ("profile.json", ("version",))]
    assert [now[path] for path in versions] == [1] * len(versions)


@pytest.mark.parametrize("kind", ["ptx", "cubin", "fatbin"])
def test_launch_data_is_read_whole(today, kind):
    then, now = then_and_now(today, f"{kind}.inspection.json")
    facts = {path: value for path, value in then.items() if path[-1] != "reason"}
    assert "100% é" in facts.values() and {path: now.get(path) for path in facts} == facts
