"""dotptx as Triton's compiler: turning it on and off, Triton's conventions, its caches, and errors."""

import copy
import os
import pickle
import re
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompilationError
from triton.runtime.errors import OutOfResources, PTXASError

import dotptx
import frontend
from cases import CASES
from jit_kernels import ARCHS, ROOT, add, check_add, check_matmul, is_ours, line_of, matmul, python

ADD = ASTSource(add, dict.fromkeys(("x", "y", "out"), "*fp32") | {"n": "i32", "BLOCK": "constexpr"}, {"BLOCK": 64})
AMPERE = GPUTarget("cuda", 80, 32)


@pytest.mark.parametrize("arch, instruction", list(zip(ARCHS, ["m16n8k8", "m16n8k16", "wgmma", "tcgen05.mma", "m16n8k16"])))
def test_each_generation_gets_its_instruction(emulate, arch, instruction):
    emulate(arch)
    compiled = check_matmul()
    assert is_ours(compiled) and instruction in compiled.asm["ptx"]
    assert compiled.metadata.target == triton.runtime.driver.active.get_current_target() == GPUTarget("cuda", arch, 32)


def test_a_spelled_out_target_is_kept(emulate):
    emulate("sm_90")
    assert "wgmma" not in check_matmul().asm["ptx"]


def test_disable_restores_everything(emulate):
    def state():
        owners = (triton.runtime.JITFunction, triton.runtime.Autotuner, triton.runtime.driver)
        return [dict(triton.backends.backends), dict(os.environ), *(dict(vars(owner)) for owner in owners)]

    before, stock = state(), triton.compile(ADD, AMPERE)
    emulate(80)
    emulate(100, fallback=True)
    check_add()
    assert is_ours(triton.compile(ADD, AMPERE)) and dotptx.triton.settings().arch.name == "sm_100a"
    dotptx.triton.disable()
    dotptx.triton.disable()
    assert state() == before and not add.device_caches and not dotptx.triton.is_enabled()
    again = triton.compile(ADD, AMPERE)
    assert not is_ours(again) and again.hash == stock.hash


def test_a_with_block_and_a_refusal_leave_the_settings(emulate):
    emulate(80)
    first = check_add()
    with dotptx.triton.enabled(120, "emulator"):
        assert check_add().metadata.target.arch == 120
    for keywords, error in [({"arch": 130}, dotptx.Error), ({"device": "cpu"}, ValueError), ({"compiler": "nvcc"}, ValueError)]:
        with pytest.raises(error):
            dotptx.triton.enable(**keywords)
    assert check_add() is first


def test_a_gpu_is_not_emulated_in_silence():
    done = python("-c", "import dotptx; dotptx.triton.enable(device='gpu')", CUDA_VISIBLE_DEVICES="")
    assert "NoDevice" in done.stderr


@pytest.mark.parametrize("version", ["3.5.1", "3.10.0", "4.0.0"])
def test_an_unsupported_release(monkeypatch, version):
    monkeypatch.setattr(triton, "__version__", version)
    with pytest.raises(dotptx.triton.UnsupportedTriton, match=rf"3\.6, 3\.7, 3\.8 and 3\.9, but this is Triton {version}"):
        dotptx.triton.enable()
    assert not dotptx.triton.is_enabled()


def test_a_newer_release_can_be_tried(emulate, monkeypatch):
    """Its options are its own, so a release whose default is not to fuse gets no FMA."""
    from dotptx.triton import _releases

    monkeypatch.setitem(_releases._RELEASES, _releases.SUPPORTED_RELEASES[-1], _releases.current_release())
    monkeypatch.setattr(triton, "__version__", "3.10.0")
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "0")
    with pytest.raises(dotptx.triton.UnsupportedTriton, match="or set DOTPTX_TRY_NEWER_TRITON=1"):
        dotptx.triton.enable()
    monkeypatch.setenv("DOTPTX_TRY_NEWER_TRITON", "1")
    emulate(80)
    x = np.array([1 + 2**-12, 1 + 2**-12, -1], np.float32)
    triton.jit(multiply_add.fn)[(1,)](x)
    assert x[0] == 2**-11


def with_variable(value, program):
    """An installed package needs no help to read its .pth file."""
    start = "" if "site-packages" in dotptx.__file__ else f"import site; site.addsitedir({str(ROOT / 'python')!r}); "
    return python("-c", start + program, DOTPTX_TRITON=value)


def test_the_environment_variable():
    program = "import importlib.util; importlib.util.find_spec('triton'); from jit_kernels import *; k = check_add(); "
    program += "print(k.metadata.target.arch, is_ours(k))"
    assert with_variable("sm_75,emulator", program).stdout == "75 True\n"
    assert with_variable("arch=100, device=emulator, compiler=triton", program).stdout == "100 False\n"
    assert with_variable("0", "import triton, dotptx; print(dotptx.triton.settings())").stdout == "None\n"
    assert (
        with_variable("1", "import triton, dotptx, os; dotptx.triton.disable(); print(os.getenv('DOTPTX_TRITON'))").stdout
        == "None\n"
    )
    assert "DOTPTX_TRITON has no setting 'arc'" in with_variable("arc=90", "import triton").stderr


def test_workers_of_torch_compile_inherit_a_gpu_setting():
    program = "import os, triton; print(os.environ['DOTPTX_TRITON'], os.environ['TORCH_COMPILE_CACHE_KEY_TAG'])"
    variable, tag = with_variable("gpu,fallback", program).stdout.split()
    assert variable == "device=gpu,fallback=True" and "dotptx" in tag
    assert with_variable(variable, program).stdout.split() == [variable, tag]


# ---- Triton's conventions


def entry_parameters(ptx):
    return [
        re.sub(r"\w+_param_\d+|\s+", " ", word).strip() for word in re.search(r"\.entry \w+\((.*?)\)", ptx, re.S)[1].split(",")
    ]


@triton.jit
def every_scalar(
    out, a: tl.int1, b: tl.int8, c: tl.uint16, d: tl.int64, e: tl.uint64, f: tl.float16, g: tl.bfloat16, h, i: tl.float64
):
    values = (a, b, c, d, e, f, g, h, i)
    for at in tl.static_range(len(values)):
        tl.store(out + at, values[at].to(tl.float64))


def test_every_type_of_scalar(emulate):
    values, entries = (True, -3, 65535, -(2**40), 2**63 + 2048, 0.25, -384.0, 1.5, 1e-200), []
    for compiler in ("dotptx", "triton"):
        emulate(80, compiler=compiler)
        entries.append(entry_parameters(every_scalar[(1,)](out := np.zeros(9), *values).asm["ptx"]))
        assert tuple(out) == values
    assert entries[0] == entries[1]


@pytest.mark.parametrize(
    "name, cc", [("layer_norm", 80), ("matmul_tma_host", 80), ("matmul_tma_host", 90), ("matmul_tma_device", 100)]
)
def test_the_entry_and_its_metadata_are_tritons(emulate, name, cc):
    launch, found = CASES[name].build(), []
    for compiler in ("dotptx", "triton"):
        emulate(cc, compiler=compiler)
        compiled = triton.compile(frontend.source(launch), options=frontend.options(launch))
        facts = ("name", "num_ctas", "global_scratch_size", "profile_scratch_size")
        maps = [(m["elem_type"], m["elem_size"], m["swizzle"], m["block_size"]) for m in compiled.metadata.tensordesc_meta]
        found.append((entry_parameters(compiled.asm["ptx"]), [getattr(compiled.metadata, fact) for fact in facts], maps))
        assert re.search(rf"\.reqntid {32 * compiled.metadata.num_warps}\b", compiled.asm["ptx"])
    assert found[0] == found[1]


def test_warmup_asm_and_registers(emulate):
    emulate(80)
    compiled = matmul.warmup(*[np.zeros(1, np.float16)] * 2, np.zeros(1, np.float32), 128, 128, 128, 32, grid=(1,))
    assert {"source", "ttir", "ttgir", "llir", "ptx", "cubin"} <= set(compiled.asm)
    assert "tile.mma" in compiled.asm["ttgir"] and "define" in compiled.asm["llir"] and "HMMA" in compiled.asm["sass"]
    compiled._init_handles()
    assert compiled.n_regs > 128 and compiled.n_spills == 0
    starved = check_matmul(N=128, maxnreg=48)
    assert starved.n_regs <= 48 and starved.n_spills > 0


@triton.jit
def squares(x, n):
    tile = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :]
    for _ in tl.range(n, warp_specialize=True):
        a = tl.load(x + tile)
        tl.store(x + tile, tl.dot(a, a).to(tl.float16))


def test_maxnreg_that_is_meant_for_specialised_warps(emulate):
    emulate(100)
    compiled = squares[(1,)](x := np.eye(128, dtype=np.float16) * 2, 2, maxnreg=32)
    assert (x == np.eye(128) * 16).all() and compiled.metadata.num_warps == 4
    assert compiled.n_regs > 32 and "maxnreg is ignored" in compiled.metadata.dotptx_notes[-1]


@triton.jit
def multiply_add(x):
    tl.store(x, tl.load(x) * tl.load(x + 1) + tl.load(x + 2))


@pytest.mark.parametrize("fuses", [False, True])
def test_enable_fp_fusion(emulate, fuses):
    emulate(80)
    x = np.array([1 + 2**-12, 1 + 2**-12, -1], np.float32)
    compiled = multiply_add[(1,)](x, enable_fp_fusion=fuses)
    assert ("FFMA" in compiled.asm["sass"]) == fuses and x[0] == 2**-11 + fuses * 2**-24


@triton.jit
def multiply_add_rows(x):
    at = x + tl.arange(0, 1024)
    tl.store(at, tl.load(at) * tl.load(at + 1024) + tl.load(at + 2048))


@pytest.mark.parametrize("fuses", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_ptxas_fuses_pairs_only_if_allowed(emulate, dtype, fuses):
    emulate(100)
    sass = multiply_add_rows[(1,)](np.ones(3072, dtype), enable_fp_fusion=fuses).asm["sass"]
    assert ("FADD" in sass or "HADD2" in sass) != fuses


@triton.jit
def byte_offsets(rows, columns, found, first, N: tl.constexpr):
    line = tl.arange(0, N)
    row, column = tl.load(rows + line)[:, None], tl.load(columns + line)[None, :]
    pointers = found + (row + column + (first + line).to(tl.int64)[None, :] + 5)
    tl.store(found + line[:, None] * N + line[None, :], pointers.to(tl.int64) - found.to(tl.int64))


@pytest.mark.parametrize("first", [-32, 3, 2**31 - 32, 2**31 - 16, 2**31 - 3])
def test_wide_offsets_add_up_where_their_narrow_terms_wrap(emulate, first):
    emulate(80)
    rows, columns = np.random.default_rng(0).integers(-(2**40), 2**40, (2, 32))
    found = np.zeros((32, 32), np.int64)
    byte_offsets[(1,)](rows, columns, found, first, 32, num_warps=1)
    assert (found == 8 * (rows[:, None] + columns + (first + np.arange(32)).astype(np.int32) + 5)).all()


@triton.jit
def near_zero(x):
    tl.store(x, tl.exp2(tl.load(x)))
    tl.store(x + 1, tl.sqrt(tl.load(x + 1)))
    tl.store(x + 2, tl.rsqrt(tl.load(x + 2)))


@pytest.mark.parametrize("flushes, expected", [(True, [0, 0, np.inf]), (False, [2**-130, 2**-65, 2**65])])
def test_enable_reflect_ftz(emulate, flushes, expected):
    emulate(80)
    near_zero[(1,)](x := np.array([-130, 2**-130, 2**-130], np.float32), enable_reflect_ftz=flushes)
    assert x.tolist() == expected


TRIPLE = """
target triple = "nvptx64-nvidia-cuda"
define float @triple(float %x) {
  %y = fmul float %x, 3.0
  ret float %y
}
"""


@tl.core.extern
def triple(x, _semantic=None):
    return tl.core.extern_elementwise("", "", [x], {(tl.float32,): ("triple", tl.float32)}, is_pure=True, _semantic=_semantic)


@triton.jit
def call_library(x):
    tl.store(x, triple(tl.cos(tl.load(x))))


def test_extern_libs(emulate, tmp_path):
    emulate(80)
    (library := tmp_path / "triple.ll").write_text(TRIPLE)
    call_library[(1,)](x := np.zeros(1, np.float32), extern_libs={"mine": str(library)})
    assert x[0] == 3
    with pytest.raises(CompilationError, match="triple") as caught:
        call_library[(1,)](x)
    assert caught.value.filename == __file__


@pytest.mark.parametrize("arch", [70, 75, 80, 86])
def test_e4m3_passes_the_front_end_on_every_gpu(emulate, arch):
    emulate(arch)
    check_matmul(ml_dtypes.float8_e4m3fn, M=64)
    emulate(arch, compiler="triton")
    with pytest.raises(Exception, match="fp8e4nv not supported"):
        check_matmul(ml_dtypes.float8_e4m3fn, M=64)


def test_a_ttir_file_compiles(emulate):
    emulate(90)
    assert "wgmma" in triton.compile(str(ROOT / "examples/matmul.ttir")).asm["ptx"]


def test_the_stage_hook_sees_our_stages(emulate, empty_cache, monkeypatch):
    def hook(backend=None, stages=None, *others):
        if stages:
            make_ptx = stages["ptx"]
            stages["ptx"] = lambda source, metadata: (
                make_ptx(source, metadata).replace("add.f32", "sub.f32").replace("add.rn.f32", "sub.f32")
            )
        return "key", 1

    emulate(80)
    monkeypatch.setattr(triton.knobs.runtime, "add_stages_inspection_hook", hook)
    x, out = np.ones(16, np.float32), np.zeros(16, np.float32)
    assert is_ours(add[(1,)](x * 5, x, out, 16, 16)) and (out == 4).all()


# ---- Caches


class Remote(triton.runtime.cache.RemoteCacheBackend):
    """A remote cache, as TRITON_REMOTE_CACHE_BACKEND names one."""

    files = {}

    def __init__(self, key):
        self.key = key

    def get(self, names):
        return {name: self.files[self.key, name] for name in names if (self.key, name) in self.files}

    def put(self, name, data):
        self.files[self.key, name] = data


@pytest.mark.parametrize("remote", [False, True])
def test_caches_work_and_never_mix(emulate, empty_cache, monkeypatch, remote):
    hits = []
    monkeypatch.setattr(triton.knobs.compilation, "listener", lambda cache_hit, **others: hits.append(cache_hit))
    if remote:
        monkeypatch.setenv("TRITON_CACHE_MANAGER", "triton.runtime.cache:RemoteCacheManager")
        monkeypatch.setenv("TRITON_REMOTE_CACHE_BACKEND", f"{__name__}:Remote")
    for machine in range(2):
        if remote:
            monkeypatch.setenv("TRITON_CACHE_DIR", str(empty_cache / str(machine)))
        assert not is_ours(triton.compile(ADD, AMPERE))
        with dotptx.triton.enabled(80, "emulator"):
            compiled, x = triton.compile(ADD, AMPERE), np.ones(64, np.float32)
            compiled[1, 1, 1](x, x, x, 64, 64)
            assert is_ours(compiled) and (x == 2).all()
    assert hits == [False, False, True, True]


def test_only_the_binary_may_be_stored(emulate, empty_cache, monkeypatch):
    monkeypatch.setenv("TRITON_STORE_BINARY_ONLY", "1")
    emulate(86)
    assert "ptx" not in check_add(num_warps=1).asm


# ---- Errors


def test_too_large_a_kernel_is_out_of_resources(emulate):
    emulate(86)
    with pytest.raises(
        OutOfResources, match="out of resource: shared memory, Required: 131072, Hardware limit: 101376"
    ) as caught:
        check_matmul(N=128, K=512, STEP=256)
    for error in (caught.value, copy.deepcopy(caught.value), pickle.loads(pickle.dumps(caught.value))):
        assert (error.required, error.limit, error.name) == (131072, 101376, "shared memory")
        assert error.lineno == line_of(matmul, "the dot") and "would fit" in str(error)
    with pytest.raises(OutOfResources, match="threads, Required: 2048"):
        check_add(num_warps=64)


def test_stages_are_dropped_to_fit(emulate):
    emulate(86)
    metadata = check_matmul(N=128, K=512, STEP=128, num_stages=4).metadata
    assert metadata.shared <= 101376 and metadata.dotptx_stages < metadata.num_stages == 4 and metadata.dotptx_notes


def test_a_refusal_names_the_python_line(emulate):
    emulate("sm_90", strict=True)
    with pytest.raises(CompilationError, match=r"strict mode refuses(.|\n)*# the dot") as caught:
        check_matmul()
    assert isinstance(caught.value, dotptx.CompileError)
    assert (Path(caught.value.filename).name, caught.value.lineno) == ("jit_kernels.py", line_of(matmul, "the dot"))


def test_fallback_only_on_request_and_never_in_silence(emulate, empty_cache):
    emulate("sm_90", strict=True, fallback=True)
    for _ in ("compiled", "cached"):
        with pytest.warns(dotptx.triton.FallbackWarning, match="Triton compiled matmul, because") as caught:
            assert not is_ours(check_matmul(N=32))
        assert [w.lineno for w in caught if w.category is dotptx.triton.FallbackWarning] == [line_of(matmul, "the dot")]
        matmul.device_caches.clear()
    with warnings.catch_warnings():
        warnings.simplefilter("error", dotptx.triton.FallbackWarning)
        assert is_ours(check_add())


def test_ttgir_is_refused_unless_triton_may_take_it(emulate, tmp_path):
    (path := tmp_path / "add.ttgir").write_text(triton.compile(ADD, AMPERE).asm["ttgir"])
    emulate(80)
    with pytest.raises(CompilationError, match="not from TTGIR"):
        triton.compile(str(path))
    emulate(80, fallback=True)
    with pytest.warns(dotptx.triton.FallbackWarning):
        assert not is_ours(triton.compile(str(path)))


@triton.jit
def bad_assembly(x):
    tl.store(x, tl.inline_asm_elementwise("nonsense.b32 $0, $1;", "=r,r", [tl.load(x)], tl.int32, True, 1))


def test_what_ptxas_refuses(emulate):
    emulate(80)
    with pytest.raises(PTXASError, match="nonsense") as caught:
        bad_assembly[(1,)](np.zeros(1, np.int32))
    assert (caught.value.filename, caught.value.lineno) == (__file__, line_of(bad_assembly, "nonsense"))
