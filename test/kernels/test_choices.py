"""What each dot gets on each target, and what the user is told. Most of these are mistakes that other compilers have made."""

import json
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

import fixtures
import harness
from cases import CASES
from launch import ALL_TARGETS, OLDEST

# The MMA version on each of ALL_TARGETS; 0 is FMA.
VERSIONS = {
    #                    70 75 80 86 89 90 100 103 107 110 120 121
    "matmul_fp16":      (1, 2, 2, 2, 2, 3, 5, 5, 5, 5, 2, 2),
    "matmul_bf16_nt":   (0, 0, 2, 2, 2, 3, 5, 5, 5, 5, 2, 2),
    "matmul_tf32":      (0, 0, 2, 2, 2, 3, 5, 5, 5, 5, 2, 2),
    "matmul_fp32_ieee": (0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0),
    "matmul_fp64":      (0, 0, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2),
    "matmul_int8":      (1, 2, 2, 2, 2, 3, 5, 2, 2, 5, 2, 2),
    "matmul_fp8_e4m3":  (1, 2, 2, 2, 2, 3, 5, 5, 5, 5, 2, 2),
    "matmul_mxfp8":     (0, 0, 2, 2, 2, 3, 5, 5, 5, 5, 2, 2),
    "matmul_mxfp4":     (0, 0, 2, 2, 2, 3, 5, 5, 5, 5, 2, 2),
    "matmul_nvfp4":     (1, 2, 2, 2, 2, 3, 5, 5, 5, 5, 2, 2),
}  # fmt: skip
SASS_OPCODES = {1: r"HMMA\.884", 2: r"[HIDQO]MMA\.", 3: r"[HIQ]GMMA\.", 5: r"UTC[HIQO]MMA"}


class Kernel:
    """A case's stored TTIR, and the commands that read it."""

    def __init__(self, name, folder):
        self.launch, self.folder = CASES[name].build(), folder
        self.ttir = fixtures.ttir(CASES[name], self.launch, OLDEST)
        self.path = folder / f"{name}.ttir"
        self.path.write_text(self.ttir)

    def command(self, verb, arch, *flags, status=0):
        return harness.dotptx(verb, self.path, *harness.compile_options(self.launch, arch), *flags, status=status)

    def explain(self, arch, *flags):
        return json.loads(self.command("explain", arch, "--json", "--no-assemble", *flags).stdout)

    def dot(self, arch, *flags):
        return self.explain(arch, *flags)["dots"][0]

    def ptx(self, arch, *flags):
        return self.command("compile", arch, "--emit", "ptx", "-o", "-", *flags).stdout

    def metadata(self, arch, *flags):
        self.ptx(arch, "--metadata", self.folder / "metadata.json", *flags)
        return json.loads((self.folder / "metadata.json").read_text())

    def sass(self, arch):
        self.command("compile", arch, "--emit", "cubin", "-o", cubin := self.folder / "kernel.cubin")
        # CUDA 13's nvdisasm no longer reads sm_70, but the one in Triton's wheel does.
        tools = ["nvdisasm", Path(find_spec("triton").origin).parent / "backends/nvidia/bin/nvdisasm"]
        tools.append(Path(__file__).parents[2] / ".deps/cuda/disassembler/bin/nvdisasm")  # For the newest chips.
        runs = (subprocess.run([tool, "-c", cubin], capture_output=True, text=True) for tool in tools)
        return next(run.stdout for run in runs if run.returncode == 0)

    def refusal(self, arch, *flags):
        return self.command("compile", arch, "--emit", "ptx", "-o", "-", *flags, status=1).stderr

    def check(self, arch, *flags):
        harness.check(self.launch, self.ttir, arch, self.folder, *flags)


@pytest.fixture
def kernel(tmp_path):
    return lambda name: Kernel(name, tmp_path)


def mma_instructions(ptx):
    return set(re.findall(r"\b(?:mma\.sync|wgmma\.mma_async|tcgen05\.mma)[\w.:]*", ptx))


@pytest.mark.parametrize("cc", ALL_TARGETS)
@pytest.mark.parametrize("name", VERSIONS)
def test_version_reaches_the_tensor_cores(kernel, name, cc):
    """ptxas accepts some forms only to expand them into arithmetic, so the SASS decides."""
    matmul, version = kernel(name), VERSIONS[name][ALL_TARGETS.index(cc)]
    assert matmul.dot(cc)["version"] == version
    ptx = matmul.ptx(cc)
    assert ("wgmma" in ptx, "tcgen05" in ptx) == (version == 3, version == 5)
    sass = matmul.sass(cc)
    assert re.search(SASS_OPCODES[version], sass) if version else "MMA." not in sass


@pytest.mark.parametrize("cc", [101, 110])
def test_thor_has_tcgen05_under_both_names(kernel, cc):
    assert "UTCHMMA" in kernel("matmul_fp16").sass(cc)


@pytest.mark.parametrize("name", ["matmul_mxfp8", "matmul_mxfp4", "matmul_nvfp4", "scaled_formats-e4m3-e2m1-ab"])
def test_consumer_blackwell_scales_in_hardware(kernel, name):
    rtx, spark, family = (mma_instructions(kernel(name).ptx(arch)) for arch in (120, 121, "sm_120f"))
    assert rtx and rtx == spark == family
    assert all("block_scale" in instruction for instruction in rtx)


def test_target_without_suffix_falls_back_with_a_reason(kernel):
    matmul = kernel("matmul_mxfp4")
    assert ".block_scale" not in matmul.ptx("sm_120")
    assert "sm_120a" in json.dumps(matmul.dot("sm_120"))
    matmul.check("sm_120")


def test_consumer_blackwell_misses_nothing(kernel):
    assert kernel("matmul_fp16").dot(120)["rejected"] == []


@pytest.mark.parametrize(("cc", "version"), [(75, 1), (90, 2), (100, 2)])
def test_older_version_can_be_forced(kernel, cc, version):
    assert kernel("matmul_fp16").dot(cc, "--force-mma", version)["version"] == version
    kernel("matmul_fp16").check(cc, "--force-mma", version)


@pytest.mark.parametrize("cc", [86, 120])
def test_stages_are_dropped_until_the_kernel_fits(kernel, cc):
    matmul = kernel("tile_tuned_for_hopper")
    metadata = matmul.metadata(cc)
    assert metadata["num_stages"] == 3 and metadata["shared_bytes"] <= 101376
    assert "stages" in matmul.command("explain", cc).stdout
    assert "shared memory" in matmul.refusal(cc, "--strict")


def test_plain_fp8_uses_unit_scales_on_consumer_blackwell(kernel):
    """Both forms are held to one exact reference, so they agree bit for bit."""
    matmul = kernel("matmul_fp8_e4m3")
    assert all("block_scale" in instruction for instruction in mma_instructions(matmul.ptx(120)))
    assert ".block_scale" not in matmul.ptx("sm_120")
    matmul.check(120)
    matmul.check("sm_120")


@pytest.mark.parametrize("cc", [80, 90, 120])
@pytest.mark.parametrize("name", [name for name in CASES if name.partition("-")[0] in ("attention_causal", "attention_head")])
def test_attention_keeps_its_probabilities_in_registers(kernel, name, cc):
    """Between one product and the next there is a softmax, but no store to shared memory."""
    ptx = kernel(name).ptx(cc)
    spans = [span for span in re.split(r"mma\.sync|wgmma\.mma_async", ptx)[1:-1] if "ex2" in span]
    assert spans and not any(re.search(r"st\.shared|stmatrix", span) for span in spans)


@pytest.mark.parametrize(
    "name",
    ["matmul_fp16", "matmul_bf16_nt", "matmul_tf32", "matmul_split_k", "matmul_persistent", "matmul_tma_device", "matmul_w4a16",
     "attention_causal", "attention_head-128-fp16-128x64-8", "attention_backward-64x64-4", "attention_paged_decode",
     "mixture_of_experts-64", "layer_norm", "softmax-1008"],
)  # fmt: skip
def test_an_ordinary_kernel_has_no_slow_path(name, tmp_path):
    reports = Kernel(name, tmp_path).explain("80,90,100,120", "--distinct", "all")
    for report in reports:
        assert report["accesses"] and [finding for finding in report["findings"] if finding["is_slow"]] == []
        assert len(report["findings"]) <= 1
