"""The package without Triton's JIT: compile, run and targets."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dotptx
from jit_kernels import ARCHS, ROOT, python, whole_numbers

MATMUL = ROOT / "examples/matmul.ttir"
M, N, K = 200, 176, 208


def operands():
    return whole_numbers(M, K, dtype=np.float16), whole_numbers(K, N, dtype=np.float16), np.zeros((M, N), np.float16)


def test_importing_loads_nothing_heavy():
    program = "import sys, dotptx.triton; dotptx.run; print({'numpy', 'triton'} & set(sys.modules))"
    assert python("-c", program).stdout == "set()\n"
    assert {"compile", "explain", "run", "targets", "triton"} <= set(dir(dotptx)) and dotptx.__version__[0].isdigit()


def test_targets_are_those_of_the_command():
    listed = json.loads(python("-m", "dotptx", "targets", "--json").stdout)
    assert [(t.name, t.compute_capability, list(t.versions)) for t in dotptx.targets()] == [
        (t["target"], t["compute_capability"], t["versions"]) for t in listed
    ]


def test_spellings_of_a_target():
    assert {dotptx.target(arch).name for arch in (120, "120", 12.0, "12.0a", (12, 0), "SM_120A", dotptx.target(120))} == {
        "sm_120a"
    }
    assert dotptx.target("sm_120").name == "sm_120"
    with pytest.raises(dotptx.Error, match="130"):
        dotptx.target(130)


@pytest.mark.parametrize("arch", ARCHS)
def test_run_works_in_place(arch):
    a, b, c = operands()
    assert dotptx.run(MATMUL, (2, 2), a, b, c, M, np.int32(N), K, arch=arch, device="emulator").device == "emulator"
    assert (c == a.astype(np.float32) @ b).all()


def test_a_kernel_describes_itself():
    kernel = dotptx.compile(MATMUL.read_text(), 90, num_warps=8, num_stages=2)
    assert (kernel.name, kernel.target.name, kernel.num_warps, kernel.num_stages) == ("matmul", "sm_90a", 8, 2)
    assert [(p.name, p.kind, p.type) for p in kernel.params[2:4]] == [("c", "pointer", "f16"), ("M", "scalar", "i32")]
    assert "wgmma" in kernel.ptx and kernel.metadata["shared_bytes"] == kernel.shared_bytes > 0
    assert kernel.cubin.startswith(b"\x7fELF") and 24 <= kernel.usage.registers <= 255


def test_options_reach_the_compiler():
    assert "mma." not in dotptx.compile(MATMUL, 80, force_mma=0).ptx
    assert "wgmma" not in dotptx.compile(MATMUL, 90, forbid_mma=[3]).ptx
    assert ".loc" not in dotptx.compile(MATMUL, 80, line_info=False).ptx
    assert "define" in dotptx.compile(MATMUL, 80, keep_ir=True).ir("llvm")
    with pytest.raises(dotptx.ToolchainError, match="spill"):
        len(dotptx.compile(MATMUL, 80, max_registers=32, assembler=dotptx.Assembler(fail_on_spill=True)).cubin)
    with pytest.raises(dotptx.CompileError, match="strict"):
        dotptx.compile(MATMUL, "sm_90", strict=True)


def test_a_file_as_people_save_it(tmp_path):
    (path := tmp_path / "modèle {1}.ttir").write_bytes(b"\xef\xbb\xbf" + MATMUL.read_bytes().replace(b"\n", b"\r\n"))
    assert dotptx.compile(str(path), 80).ptx == dotptx.compile(MATMUL, 80).ptx


def test_bad_input(tmp_path):
    (path := tmp_path / "bad.ttir").write_text("module {\n  tt.nonsense\n}\n")
    with pytest.raises(dotptx.CompileError, match="tt.nonsense") as caught:
        dotptx.compile(path, 80)
    assert (pickle.loads(pickle.dumps(caught.value)).filename, caught.value.lineno) == (str(path), 2)
    with pytest.raises(FileNotFoundError):
        dotptx.compile("missing.ttir", 80)
    for keywords in ({"num_warps": 0}, {"num_warps": 2**32 + 4}, {"force_mma": -1}):
        with pytest.raises(ValueError, match=next(iter(keywords))):
            dotptx.compile(MATMUL, 80, **keywords)


def test_bad_arguments():
    kernel, (a, b, c) = dotptx.compile(MATMUL, 80), operands()
    with pytest.raises(dotptx.Error, match="takes 6 arguments"):
        dotptx.run(kernel, 1, a, b, c)
    with pytest.raises(dotptx.Error, match="array of f16, not of f32"):
        dotptx.run(kernel, 1, a.astype(np.float32), b, c, M, N, K)
    with pytest.raises(TypeError, match="argument 1 is a list"):
        dotptx.run(kernel, 1, [1.0], b, c, M, N, K)
    with pytest.raises(TypeError, match=">f2"):
        dotptx.run(kernel, 1, a.astype(">f2"), b, c, M, N, K)
    with pytest.raises(TypeError, match="compiled already"):
        dotptx.run(kernel, 1, a, b, c, M, N, K, num_warps=8)
    with pytest.raises(dotptx.Fault, match=r"matmul\.py:\d+:\d+: error: out of bounds"):
        dotptx.run(kernel, (2, 2), a, b, c[:100].copy(), M, N, K, device="emulator")


def test_read_only_memory_is_never_written(tmp_path):
    kernel, (a, b, c) = dotptx.compile(MATMUL, 80), operands()
    np.save(tmp_path / "a.npy", a)
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    dotptx.run(kernel, (2, 2), mapped, b, c, M, N, K)
    assert (c == a.astype(np.float32) @ b).all()
    with pytest.raises(dotptx.Fault, match="read-only"):
        dotptx.run(kernel, (2, 2), a, b, mapped, M, N, K)


def test_loaded_ptx_and_its_profile():
    kernel, (a, b, c) = dotptx.compile(MATMUL, 80), operands()
    result = dotptx.run(dotptx.load_ptx(kernel.ptx, shared_bytes=kernel.shared_bytes), (2, 2), a, b, c, M, N, K, profile=True)
    assert (c == a.astype(np.float32) @ b).all()
    assert result.profile["total"]["mma"] > 0 and "matmul.py" in result.profile_table


def test_threads_agree():
    with ThreadPoolExecutor(4) as pool:
        kernels = list(pool.map(lambda arch: dotptx.compile(MATMUL, arch, cache=False), [80, 90] * 4))
    assert len({kernel.ptx for kernel in kernels}) == 2


def test_a_fat_binary():
    fatbin = dotptx.compile_fatbin(MATMUL, [80, 90])
    assert fatbin.startswith(bytes.fromhex("50ed55ba")) and fatbin == dotptx.compile_fatbin(MATMUL, "80,90")


def test_usage_is_that_of_the_kernel_named():
    ptx = """.version 7.0
    .target sm_80
    .address_size 64
    .visible .entry bare() { ret; }
    .visible .entry sharing() { .shared .align 4 .b8 tile[256]; st.volatile.shared.u32 [tile], 1; ret; }
    """
    assert [dotptx.load_ptx(ptx, kernel_name=name).usage.shared_bytes for name in ("bare", "sharing")] == [0, 256]


def test_a_lone_flag_is_not_split_into_letters():
    one, listed = (dotptx.compile(MATMUL, 80, assembler=dotptx.Assembler(flags=flags)) for flags in ("-O1", ["-O1"]))
    assert one.cubin == listed.cubin


def test_a_refused_kernel_name_does_not_reach_other_compiles():
    text = "tt.func public @named() { tt.return }"
    with pytest.raises(dotptx.CompileError):
        dotptx.compile(text, 80, kernel_name="")
    assert dotptx.compile(text, 80).name == "named"
