"""Files as people really have them, files given by mistake, and the limits."""

import json
import os
import re
import resource
import subprocess

import numpy as np
import pytest

from samples import MATMUL, SCALE, STORE

HEADER = "// -----// IR Dump Before {0} ({0}) ('builtin.module' operation) //----- //\n"
TTGIR = """#blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func public @k() { %0 = tt.make_range {end = 128 : i32, start = 0 : i32} : tensor<128xi32, #blocked>
    tt.return } }
"""


def code(shell, text, *flags):
    return shell.ok("compile", "-", "--arch", 90, "--no-line-info", *flags, stdin=text.encode())


def reprinted(shell, *flags):
    return subprocess.run(
        [shell.program.with_name("dotptx-opt"), *flags, MATMUL], check=True, capture_output=True, text=True
    ).stdout


FORMS = {
    "no-locations": lambda shell: reprinted(shell),
    "generic": lambda shell: reprinted(shell, "--mlir-print-op-generic", "--mlir-print-debuginfo"),
    "dump": lambda shell: HEADER.format("CSE") + MATMUL.read_text(),
    "log-of-passes": lambda shell: (
        "a warning from Python\n"
        + "".join(HEADER.format("Pass") + text for text in (SCALE.read_text(), MATMUL.read_text(), TTGIR))
    ),
    "open-brackets-in-names": lambda shell: MATMUL.read_text().replace('"matmul.py"', f'"{"(" * 300}array<index>.py"'),
    "comments-of-ttgir": lambda shell: "// Triton gives it #ttg.blocked later.\n" + MATMUL.read_text(),
    "non-ascii-locations": lambda shell: (
        MATMUL.read_text().replace("matmul.py", "/données/矩阵 #ttg.py").replace('loc("M"', 'loc("é"')
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_kernel(shell, form):
    assert code(shell, FORMS[form](shell)) == code(shell, MATMUL.read_text())


def test_an_error_in_a_log_keeps_its_line(shell):
    text = (
        HEADER.format("A") + SCALE.read_text() + HEADER.format("B") + SCALE.read_text().replace("%range, %limit", "%range %limit")
    )
    line = text[: text.index("%range %limit")].count("\n") + 1
    assert shell.fails("compile", "-", "--arch", 80, stdin=text.encode()).startswith(f"<stdin>:{line}:")


def test_several_kernels_in_a_module(shell):
    kernel = SCALE.read_text().partition("module {")[2].rstrip()[:-1]
    both = "module {" + kernel.replace("@scale", "@other").replace("mulf", "addf") + kernel + "}"
    assert code(shell, both, "--kernel", "scale") == code(shell, SCALE.read_text())
    for flags in ([], ["--kernel", "third"]):
        message = shell.fails("compile", "-", "--arch", 90, *flags, stdin=both.encode())
        assert "other" in message and "scale" in message


@pytest.mark.parametrize("command", [["compile"], ["explain"], ["run", "--grid", 1]], ids=lambda words: words[0])
def test_files_given_by_mistake(shell, command):
    shell.write("ttgir", TTGIR)
    shell.write("bytecode", b"ML\xefR\x0d")
    np.save(shell.folder / "a.npy", np.zeros(3))
    for kind in ("cubin", "llvm"):
        shell.ok("compile", SCALE, "--arch", 80, "--emit", kind, "-o", kind)
    files = {
        "ttgir": "TTGIR",
        MATMUL.with_suffix(".py"): "Python source",
        "cubin": "cubin",
        "llvm": "LLVM IR",
        "a.npy": "NumPy",
        "bytecode": "bytecode",
    }
    for file, name in files.items():
        message = shell.fails(command[0], file, "--arch", 80, *command[1:])
        assert name in message and ("Triton IR" in message or ".ttir" in message) and message.count("\n") == 1


@pytest.mark.parametrize(("sample", "command"), [(SCALE, "compile"), (STORE, "compile"), (STORE, "link"), (STORE, "inspect")])
def test_utf_16_that_is_cut_short(shell, sample, command):
    size = len(cut := sample.read_text().encode("utf-16")[:-1])
    assert f"UTF-16, but has no whole character at byte {size - 1}" in shell.fails(command, "-", "--arch", 80, stdin=cut)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32"])
def test_other_encodings(shell, encoding):
    message = shell.fails("compile", "-", "--arch", 80, stdin=SCALE.read_text().encode(encoding))
    assert "neither UTF-8 nor marked as UTF-16" in message


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("endian", "<>")
def test_every_form_of_an_array_gives_the_clean_files_result(shell, version, order, endian):
    clean = np.arange(120, dtype=np.float32).reshape(4, 5, 6)
    with open(shell.folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, np.array(clean, f"{endian}f4", order=order), version)
    shell.ok("run", SCALE, "--arch", 80, "--grid", 1, "--out", "out", "--", "x.npy", "x.npy", 3, 50)
    clean.reshape(-1)[:50] *= 3
    np.save(shell.folder / "expected.npy", clean)
    assert (shell.folder / "out/x.npy").read_bytes() == (shell.folder / "expected.npy").read_bytes()


def test_names_stay_text_in_c_and_in_launch_data(shell):
    names = {"x": '*/ \\"int\\"\\0A#x 100%0a', "y": "int", "factor": "int", "n": "é"}
    text = SCALE.read_text().replace("@scale", '@"1 é*/"')
    for old, new in names.items():
        text = text.replace(f'loc("{old}")', f'loc("{new}")')
    shell.write("k.ttir", text)
    shell.ok("compile", "k.ttir", "--arch", 80, "--emit", "c", "-o", "k.c", "--header", "k.h")
    for compiler in (["cc", "-std=c99", "-pedantic"], ["c++", "-xc++"]):
        include = f"-I{SCALE.parents[2]}/include"
        subprocess.run(
            [*compiler, "-Wall", "-Wextra", "-Werror", "-fsyntax-only", include, "-include", "k.h", "k.c"],
            cwd=shell.folder,
            check=True,
        )
    shell.ok("compile", "k.ttir", "--arch", 80, "-o", "k.fatbin")
    for image in json.loads(shell.ok("inspect", "k.fatbin", "--json"))["images"]:
        assert [p["name"] for p in image["kernels"][0]["launch"]["params"]] == ['*/ "int"\n#x 100%0a', "int", "int", "é"]


def sparse(name, megabytes, start=b""):
    def write(shell):
        os.truncate(shell.write(name, start), megabytes << 20)

    return write


def aliases(count, caller):
    """Each location is a call site inside the one before."""
    lines = [f"#l{i + 1} = loc(callsite(#l{i} at {caller.format(i)}))" for i in range(count)]
    kernel = f"tt.func public @k(%p: !tt.ptr<i32>, %x: i32) {{ tt.store %p, %x : !tt.ptr<i32> loc(#l{count}) tt.return }}"
    return lambda shell: shell.write("k", "\n".join(["#l0 = loc(unknown)", *lines, kernel]))


def chain(length, elements=128):
    """Writes scale.ttir with that many products, each of which needs the last."""
    products = "".join(f"%v{i + 1} = arith.mulf %v{i}, %factors : tensor<128xf32>\n" for i in range(length))
    text = SCALE.read_text().replace("%values, %factors", f"%v{length}, %factors").replace("%values", "%v0")
    text = text.replace("%scaled =", products + "%scaled =")
    return lambda shell: shell.write("k", text.replace("<128x", f"<{elements}x").replace("128 :", f"{elements} :"))


def test_a_long_chain_of_values_needs_no_large_stack(shell):
    chain(30_000)(shell)
    subprocess.run(
        [shell.program, "explain", "k", "--arch", "80"],
        cwd=shell.folder,
        env=shell.env,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20)),
    )


RUN = ["run", SCALE, "--arch", 80]
LIMITS = {
    "ttir": (sparse("k", 17), ["compile", "k", "--arch", 80], "16 MiB"),
    "ptx": (sparse("k", 33, STORE.read_bytes()), ["run", "k", "--grid", 1], "32 MiB"),
    "binary": (sparse("k", 100_000), ["inspect", "k"], "256 MiB"),
    "endless": (None, ["compile", "/dev/zero", "--arch", 80], "16 MiB"),
    "nesting": (lambda shell: shell.write("k", "module {" * 100_000), ["compile", "k", "--arch", 80], "limit is 200"),
    "nesting-among-strings": (
        lambda shell: shell.write("k", "module attributes {a = " + '["\\"]", // ]\n' * 100_000),
        ["compile", "k", "--arch", 80],
        "limit is 200",
    ),
    "aliases-deep": (aliases(100_000, "#l0"), ["compile", "k", "--arch", 80], "1000 deep"),
    "aliases-wide": (aliases(60, "#l{}"), ["compile", "k", "--arch", 80], "100000 in all"),
    "ops": (chain(250_000), ["compile", "k", "--arch", 80], "limit is 200000"),
    "tensor": (chain(1, 1 << 30), ["compile", "k", "--arch", 80], "1048576 elements"),
    "work": (chain(5000, 1 << 14), ["compile", "k", "--arch", 80], "limit is 500000"),
    "grid": (None, [*RUN, "--grid", "1,65536", "--", "null", "null", 1, 0], "65535"),
    "emulated-grid": (None, [*RUN, "--grid", "2147483647,65535,65535", "--", "null", "null", 1, 0], "limit is 16777216"),
    "zeros": (None, [*RUN, "--grid", 1, "--", f"zeros:{17 << 30}", "null", 1, 0], "16 GiB"),
    "array": (sparse("x.npy", 17 << 10), [*RUN, "--grid", 1, "--out", "o", "--", "x.npy", "null", 1, 0], "16 GiB"),
    "array-within-the-limit": (
        sparse("x.npy", 2 << 10),
        [*RUN, "--grid", 1, "--out", "o", "--", "x.npy", "null", 1, 0],
        "memory",
    ),
}


@pytest.mark.skipif("DOTPTX_BUILD" in os.environ, reason="a sanitizer needs more address space than the cap")
@pytest.mark.parametrize("limit", LIMITS)
def test_a_limit_is_named_within_a_gigabyte_and_ten_seconds(shell, limit):
    prepare, words, complaint = LIMITS[limit]
    if prepare:
        prepare(shell)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    done = subprocess.run(
        [shell.program, *map(str, words)], cwd=shell.folder, env=shell.env, preexec_fn=cap, capture_output=True, text=True
    )
    assert done.returncode == 1 and complaint in done.stderr and "internal error" not in done.stderr, done.stderr


OTHER_RELEASES = {
    "%s = tt.splat %p : (!tt.ptr<f32>) -> tensor<64x!tt.ptr<f32>>": "IR of Triton 2",
    "%s = tt.reshape %r {allow_reorder = false} : tensor<64xi32> -> tensor<8x8xi32>": "IR of Triton 3.1 or earlier",
    "%s = tt.not_invented_yet %r : tensor<64xi32>": "other releases",
}


@pytest.mark.parametrize("line", OTHER_RELEASES, ids=OTHER_RELEASES.values())
def test_ir_of_a_release_that_is_not_read(shell, line):
    head = "tt.func public @k(%p: !tt.ptr<f32>) {\n%r = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>\n"
    message = shell.fails("compile", shell.write("k.ttir", f"{head}{line}\ntt.return\n}}"), "--arch", 90)
    assert "k.ttir:3:" in message and OTHER_RELEASES[line] in message and "Triton 3.6 to 3.9" in message


def test_locations_as_pallas_prints_them(shell):
    text = """#loc = [unknown]
#loc1 = my dir/k.py:7:3 to 8:1
#loc2 = <stdin>:9:2
#loc3 = #loc1
 at #loc2
tt.func public @k(%p: !tt.ptr<i32> "p", %x: i32 [unknown]) {
  %y = arith.addi %x, %x : i32 k.py:5:1 to :9
  tt.store %p, %y : !tt.ptr<i32> "store"(#loc3)
  tt.return #loc
} [unknown]
"""
    ptx = shell.ok("compile", shell.write("k", text), "--arch", 90)
    assert "my dir/k.py" in ptx and re.search(r"\.loc\s+\d 5 1", ptx) and re.search(r"\.loc\s+\d 7 3", ptx)
