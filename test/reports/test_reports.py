"""Twenty-five problems that users have reported against other compilers and libraries, each as a test of dotptx.

A docstring names the report: triton#N is an issue or a pull request of triton-lang/triton on GitHub.
"""

import itertools
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import harness
from generator.builder import Builder
from generator.check import GENERATIONS, Checker
from generator.evaluate import evaluate
from generator.ir import Kernel as Generated
from generator.ir import Type
from generator.library import Error, Library
from launch import ALL_TARGETS
from test_choices import VERSIONS, Kernel, mma_instructions

ROOT = Path(__file__).parents[2]
PTXAS_12, PTXAS_13 = (ROOT / f".deps/cuda/cuda-{release}/bin/ptxas" for release in (12, 13))


@pytest.fixture
def kernel(tmp_path):
    return lambda name: Kernel(name, tmp_path)


def assemble(kernel, arch):
    """Returns what the metadata says of the assembler."""
    done = kernel.command("compile", arch, "--emit", "cubin", "-o", kernel.folder / "k.cubin", "--metadata", "-")
    assert (kernel.folder / "k.cubin").read_bytes().startswith(b"\x7fELF")
    return json.loads(done.stdout)["ptxas"]


def one_dot(m, n, k, warps=4, transposed=(False, False), element="f16"):
    b, operands = Builder(), []
    for shape, flips in zip([(m, k), (k, n)], transposed):
        loaded = b.dense_load(Type(element, shape[::-1] if flips else shape))
        operands.append(b.transpose(loaded, [1, 0]) if flips else loaded)
    product = b.value("tt.dot", [*operands, b.constant(0, Type("f32", (m, n)))], Type("f32", (m, n)))
    b.op("tt.store", [b.binary("tt.addptr", b.parameters["out_f32"], b.view("tt.reshape", b.range(m * n), (m, n))), product], [])
    return Generated(b.body, {"warps": str(warps), "stages": "1", "grid": "1", "schedule": "0", "order": "0"})


def test_01_an_unknown_gpu_is_an_error_and_consumer_blackwell_is_known(kernel):
    """triton#6087"""
    matmul = kernel("matmul_fp16")
    for cc in (120, 121):
        assert matmul.dot(cc)["version"] == 2 and not re.search("tcgen05|wgmma", matmul.ptx(cc))
    (line,) = matmul.refusal(130).splitlines()
    with pytest.raises(Error) as refusal:
        Library().compile_and_run(matmul.ttir, "130", one_dot(16, 16, 16).settings, {}, assembles=False)
    assert "130" in line and refusal.value.kind == "unsupported"


@pytest.mark.parametrize("element", ["f8E4M3FN", "f8E5M2", "f16", "bf16", "f32"])
def test_02_generations_are_no_ladder(shell, element):
    """openxla/xla#22053. test_choices.py assembles whole matmuls of every type."""
    shell.write("dot.ttir", str(one_dot(64, 16, 32, element=element)))
    for row in json.loads(shell.ok("targets", "--json")):
        shell.ok("compile", "dot.ttir", "--arch", row["target"], "--emit", "cubin", "-o", "k.cubin")
        uses_wgmma = "wgmma" in shell.ok("compile", "dot.ttir", "--arch", row["target"])
        assert uses_wgmma == (row["target"] == "sm_90a" and element != "f32")  # With no precision given, f32 is IEEE.


@pytest.mark.parametrize("cc", [101, 110])
@pytest.mark.parametrize(("ptxas", "name"), [(PTXAS_12, "sm_101a"), (PTXAS_13, "sm_110a")], ids=["12", "13"])
def test_03_thor_has_tcgen05_under_both_names(kernel, monkeypatch, cc, ptxas, name):
    """triton#8896"""
    monkeypatch.setenv("DOTPTX_PTXAS", str(ptxas))
    matmul = kernel("matmul_fp16")
    assert matmul.dot(cc)["version"] == 5 and assemble(matmul, cc)["target"] == name


@pytest.mark.parametrize("cc", [100, 103, 110])
@pytest.mark.parametrize("name", [*VERSIONS, "attention_causal", "matmul_persistent", "matmul_tma_device", "layer_norm"])
def test_04_sibling_targets_assemble(kernel, name, cc):
    """triton#8473"""
    assert assemble(kernel(name), cc)["notices"] == []


@pytest.mark.parametrize("name", ["matmul_mxfp4", "matmul_mxfp8"])
def test_05_spark_scales_as_an_rtx_50_does(kernel, name):
    """triton#10010"""
    rtx, spark = (mma_instructions(kernel(name).ptx(cc)) for cc in (120, 121))
    assert rtx and rtx == spark and all("block_scale" in instruction for instruction in rtx)


def test_06_forcing_v5_on_an_rtx_50_names_what_to_use(kernel):
    """NVIDIA/cutlass#2800"""
    message = kernel("matmul_mxfp4").refusal(120, "--force-mma", 5)
    assert "tensor memory" in message and re.search(r"mma\.sync\S*block_scale", message)


def test_07_a_target_gets_the_suffix_that_it_needs(kernel):
    """ggml-org/llama.cpp#18363"""
    matmul = kernel("matmul_mxfp4")
    for arch, target, scales in [(120, "sm_120a", True), ("sm_120f", "sm_120f", True), ("sm_120", "sm_120", False)]:
        assert assemble(matmul, arch)["target"] == target and (".block_scale" in matmul.ptx(arch)) == scales
    assert "sm_120a" in json.dumps(matmul.dot("sm_120"))


def test_08_of_several_assemblers_one_that_knows_the_target_is_taken(kernel, monkeypatch):
    """triton#8539"""
    matmul = kernel("tile_of_32_rows")
    monkeypatch.setenv("DOTPTX_PTXAS", f"{PTXAS_13}:{PTXAS_12}")
    assert assemble(matmul, 70)["path"] == str(PTXAS_12.resolve())
    monkeypatch.setenv("DOTPTX_PTXAS", str(PTXAS_13))
    message = matmul.command("compile", 70, "--emit", "cubin", "-o", matmul.folder / "k.cubin", status=1).stderr
    assert "CUDA 12" in message and str(PTXAS_13.resolve()) in message


def test_09_ptx_has_the_lowest_version_that_will_do(kernel, tmp_path):
    """jax-ml/jax#25344"""

    def assembles(ptxas, text):
        (path := tmp_path / "k.ptx").write_text(text)
        return subprocess.run([ptxas, "-arch=sm_80", path, "-o", os.devnull], capture_output=True).returncode == 0

    ptx = kernel("matmul_fp16").ptx(80)
    minor = int(re.search(r"^\.version 7\.(\d)$", ptx, re.MULTILINE)[1])
    earlier = ptx.replace(f".version 7.{minor}", f".version 7.{minor - 1}" if minor else ".version 6.5")
    assert assembles(PTXAS_12, ptx) and assembles(PTXAS_13, ptx) and not assembles(PTXAS_12, earlier)


@pytest.mark.parametrize(("cc", "shape"), [(70, "m8n8k4"), (75, "m16n8k8")])
def test_10_volta_and_turing_use_their_tensor_cores(shell, cc, shape):
    """triton#5066"""
    ptx = shell.ok("compile", "-", "--arch", cc, stdin=str(one_dot(128, 128, 32)).encode())
    assert [instruction.split(".")[3] for instruction in mma_instructions(ptx)] == [shape] and "fma." not in ptx


def test_11_int8_on_turing_is_exact(kernel):
    """Chennesxu/triton-turing#25"""
    assert [instruction.split(".")[3] for instruction in mma_instructions(kernel("matmul_int8").ptx(75))] == ["m8n8k16"]
    kernel("matmul_int8").check(75)


@pytest.mark.parametrize("name", ["matmul_bf16_nt", "matmul_tf32", "matmul_fp64"])
def test_12_types_that_turing_lacks_fall_back_and_say_so(kernel, name):
    """tile-ai/tilelang#2811"""
    dot = kernel(name).dot(75)
    assert dot["version"] == 0 and dot["rejected"][0]["reason"]
    kernel(name).check(75)


def test_13_fma_can_be_forced_on_a_card_without_tensor_cores(kernel):
    """pytorch/pytorch#195716. The default is compiled first, so a cache that ignored the flag would show."""
    matmul = kernel("tile_of_32_rows")
    assert mma_instructions(matmul.ptx(75)) and not mma_instructions(matmul.ptx(75, "--force-mma", 0))
    assert matmul.dot(75, "--force-mma", 0)["version"] == 0
    matmul.check(75, "--force-mma", 0)


def test_14_two_explanations_differ_in_what_changed(kernel):
    """microsoft/onnxruntime#25446"""
    turing, ampere = (kernel("matmul_fp16").dot(cc) for cc in (75, 80))
    changed = {key for key in turing if turing[key] != ampere[key]}
    assert "instruction" in changed and not changed & {"location", "description", "version"}
    assert "m16n8k8" in turing["instruction"] and "m16n8k16" in ampere["instruction"]


@pytest.mark.parametrize("name", VERSIONS)
def test_15_no_fallback_is_silent(kernel, name):
    """iree-org/iree#24648. IEEE f32 has no tensor cores to fall back from."""
    for cc, version in zip(ALL_TARGETS, VERSIONS[name]):
        dot = kernel(name).dot(cc)
        assert dot["version"] == version
        if not version and name != "matmul_fp32_ieee":
            assert f"{dot['location']}: error:" in kernel(name).refusal(cc, "--strict")


def test_16_a_missed_wgmma_has_a_place_a_cause_and_a_fix(kernel):
    """triton#6528"""
    dot = kernel("tile_of_32_rows").dot(90)
    assert re.fullmatch(r"cases/matmul\.py:\d+:\d+", dot["location"]) and "64" in dot["suggestion"]
    assert dot["rejected"] == [{"version": 3, "reason": "M is 32; wgmma needs a multiple of 64"}]


@pytest.mark.parametrize("cc", [86, 120])
def test_17_stages_are_dropped_until_the_kernel_fits(kernel, cc):
    """pytorch/pytorch#133254"""
    matmul = kernel("tile_tuned_for_hopper")
    metadata = matmul.metadata(cc)
    assert metadata["num_stages"] == 3 and metadata["shared_bytes"] <= 101376
    assert "from 4 to 3" in matmul.command("explain", cc).stdout


def test_18_a_kernel_that_cannot_fit_lists_its_buffers_and_a_tile_that_does(kernel, shell):
    """vllm-project/vllm#36802"""
    message = kernel("tile_of_128_kb").refusal(75)
    assert "65536" in message and len(re.findall(r"bytes: \d+x\d+xf16 buffer", message)) == 2
    tile = map(int, re.search(r"(\d+)x(\d+)x(\d+) would fit", message).groups())
    shell.ok("compile", "-", "--arch", 75, "--num-warps", 8, stdin=str(one_dot(*tile)).encode())


@pytest.mark.parametrize("cc", [75, 80, 86])
def test_19_e4m3_is_widened_exactly(kernel, cc):
    """sgl-project/sglang#38291. test_plugin.py shows that Triton's front end lets the type through."""
    dot = kernel("dot_every_fp8_code-fp8e4nv")
    assert all(".f16.f16." in instruction for instruction in mma_instructions(dot.ptx(cc))) and dot.dot(cc)["version"] == 2
    dot.check(cc)


@pytest.mark.parametrize("name", ["matmul_mxfp8", "matmul_mxfp4", "scaled_formats-e4m3-e2m1-ab"])
def test_20_every_pair_of_formats_is_scaled_in_hardware(kernel, name):
    """triton#7550"""
    instructions = mma_instructions(kernel(name).ptx(120))
    assert instructions and all("block_scale" in instruction for instruction in instructions)


def test_21_plain_fp8_uses_unit_scales_and_gives_the_same_bits(shell):
    """triton#11320"""
    shell.write("dot.ttir", str(one_dot(64, 64, 64, element="f8E4M3FN")))
    codes = np.random.default_rng(0).integers(0, 256, 4096, np.uint8)
    np.save(shell.folder / "in.npy", np.where(codes % 128 == 127, 0, codes))  # Any code but NaN.
    np.save(shell.folder / "product.npy", np.zeros(4096, np.float32))
    for target in ("sm_120a", "sm_120"):
        assert (".block_scale" in shell.ok("compile", "dot.ttir", "--arch", target)) == (target == "sm_120a")
        shell.ok("run", "dot.ttir", "--arch", target, "--grid", 1, "--out", target, "--", "in.npy", "product.npy")
    scaled, plain = (np.load(shell.folder / target / "product.npy") for target in ("sm_120a", "sm_120"))
    assert scaled.any() and scaled.tobytes() == plain.tobytes()


@pytest.mark.parametrize("cc", [100, 103])
@pytest.mark.parametrize("m", [16, 64, 128])
def test_22_two_dots_share_an_accumulator(kernel, tmp_path, m, cc):
    """triton#10821. Without its waits for the MMAs, the kernel must fault."""
    dots = kernel(f"dots_share_accumulator-{m}")
    dots.check(cc)
    if m >= 64:
        hasty, waits = re.subn(r"mbarrier\.try_wait\S*\s+([%\w]+),[^;]*;", r"mov.pred \1, 1;", dots.ptx(cc))
        (path := tmp_path / "hasty.ptx").write_text(hasty)
        words = [*harness.write_arguments(dots.launch, tmp_path), "null", "null"]
        flags = ["--shared-bytes", dots.metadata(cc)["shared_bytes"], "--grid", 1, "--out", tmp_path / "out"]
        assert waits and "unfinished asynchronous" in harness.dotptx("run", path, *flags, "--", *words, status=1).stderr


@pytest.mark.parametrize("target", [targets[-1] for targets in GENERATIONS.values()])
def test_23_every_tile_is_right_or_refused(target):
    """tile-ai/tilelang#2593. A thread gets at most 64 elements of the result."""
    checker, sides = Checker(), (16, 32, 64, 128, 256)
    for m, n, warps, *transposed in itertools.product(sides, sides, (1, 2, 4, 8), (False, True), (False, True)):
        if m * n <= warps * 32 * 64:
            dot = one_dot(m, n, 16, warps, transposed)
            verdict = checker.check(dot, evaluate(dot), target, assembles=False)
            assert verdict.kind == "right", f"{m}x{n}, {warps} warps, {transposed}: {verdict.message}"
    for n in (24, 40, 56):
        assert "power of two" in checker.check(one_dot(64, n, 16), {}, target).message
    checker.stop()


def test_24_fp4_on_turing_stays_short(kernel):
    """triton#10918. The benchmarks time it."""
    matmul = kernel("tile_of_fp4")
    assert len([line for line in matmul.ptx(75, "--no-line-info").splitlines() if line.strip()]) < 5000
    assemble(matmul, 75)


def test_25_forty_lines_of_c_make_cubins(tmp_path):
    """triton#175. test_library.py builds the same example against an installation."""
    example, library = ROOT / "examples/make_cubins.c", ROOT / "build/lib"
    flags = [f"-I{ROOT / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-ldotptx"]
    subprocess.run([os.environ.get("CC", "cc"), example, *flags, "-o", tmp_path / "example"], check=True)
    done = subprocess.run(["./example", ROOT / "examples/matmul.ttir"], cwd=tmp_path, capture_output=True, text=True, check=True)
    code = [line for line in example.read_text().splitlines() if line and not line.startswith("//")]
    assert len(code) <= 40 and done.stdout.count("launch matmul with") == 3
    assert sorted(path.stem for path in tmp_path.glob("*.cubin")) == ["sm_120a", "sm_75", "sm_90a"]
    assert "python" not in subprocess.check_output(["ldd", tmp_path / "example"], text=True)
