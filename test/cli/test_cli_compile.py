import codecs
import json
import re

import pytest

from samples import MATMUL, PTXAS_12, PTXAS_13, SCALE, STORE, dot_kernel

TO_FILES = ["-o", "k.out", "--metadata", "k.json"]


def metadata(shell):
    return json.loads((shell.folder / "k.json").read_text())


@pytest.mark.parametrize(
    ("kind", "mark"),
    [("nvvm", b"llvm.func @matmul"), ("llvm", b"ptx_kernel"), ("ptx", b".entry matmul"), ("cubin", b"\x7fELF"),
     ("fatbin", b"\x50\xed\x55\xba")],
)  # fmt: skip
def test_each_kind_of_output(shell, kind, mark):
    assert shell.ok("compile", MATMUL, "--arch", 80, "--emit", kind, *TO_FILES) == ""
    assert mark in (shell.folder / "k.out").read_bytes()
    facts = metadata(shell)
    assert (facts["kernel"], facts["target"], facts["num_warps"], facts["num_stages"]) == ("matmul", "sm_80", 4, 3)
    assert facts["shared_bytes"] >= 2 * 2 * 128 * 32 * 2
    assert [(p["name"], p["kind"], p["type"], p["divisibility"]) for p in facts["params"][2:4]] == [
        ("c", "pointer", "f16", 16),
        ("M", "scalar", "i32", 1),
    ]
    assert ("ptxas" in facts) == (kind in ("cubin", "fatbin"))


def test_a_fat_binary_for_every_gpu(shell):
    shell.ok("compile", SCALE, "--arch", "portable", "--emit", "fatbin", *TO_FILES)
    targets = [kernel["target"] for kernel in metadata(shell)]
    assert {"sm_70", "sm_80", "sm_90a", "sm_110a", "sm_120"} <= set(targets)
    assert (shell.folder / "k.out").read_bytes().count(b"\x7fELF") == len(targets)


def test_foreign_ptx_is_assembled(shell):
    shell.ok("compile", STORE, "--emit", "cubin", *TO_FILES)
    assert metadata(shell)["target"] == "sm_75" and metadata(shell)["ptxas"]["registers"] > 0


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    ],
    ids=["bom", "crlf", "cr", "no-final-newline", "utf-16", "utf-16-be"],
)
@pytest.mark.parametrize("sample", [MATMUL, STORE], ids=["ttir", "ptx"])
def test_files_as_people_save_them(shell, sample, save):
    clean = shell.ok("compile", "-", "--arch", 80, stdin=sample.read_bytes())
    assert shell.ok("compile", "-", "--arch", 80, stdin=save(sample.read_text())).rstrip() == clean.rstrip()


def test_names_stay_text(shell):
    text = SCALE.read_text().replace("scale.py", 'C:\\\\données \\"1\\".py').replace("@scale", '@"échelle"')
    source = shell.write("noyau é.ttir", text.replace('loc("x")', 'loc("\\"x\\"")'))
    shell.ok("compile", source, "--arch", 80, "--emit", "cubin", "-o", "résultat 1.cubin", "--metadata", "k.json")
    assert metadata(shell)["params"][0]["name"] == '"x"'
    assert f".entry {metadata(shell)['kernel']}(" in shell.ok("compile", source, "--arch", 80)


def test_ptx_names_the_source_lines_of_every_file(shell):
    ptx = shell.ok("compile", SCALE, "--arch", 80)
    files = {name: number for number, name in re.findall(r'\.file\s+(\d+) "(.*)"', ptx)}
    assert re.search(rf"\.loc\s+{files['scale.py']} 7 13", ptx) and re.search(rf"\.loc\s+{files['helpers.py']} 3 11", ptx)
    assert ".loc" not in shell.ok("compile", SCALE, "--arch", 80, "--no-line-info")


def test_an_old_output_is_replaced_through_its_link(shell):
    real = shell.write("real.ptx", "old")
    (shell.folder / "link.ptx").symlink_to(real)
    shell.ok("compile", SCALE, "--arch", 80, "-o", "link.ptx")
    assert ".entry scale" in real.read_text()


class TestRefusals:
    def test_unknown_capability(self, shell):
        message = shell.fails("compile", MATMUL, "--arch", 130, *TO_FILES)
        assert "unknown target '130'" in message and message.count("\n") == 1

    def test_malformed_ttir(self, shell):
        shell.write("bad.ttir", SCALE.read_text().replace("%range, %limit", "%range %limit"))
        shell.write("k.out", "an earlier result")
        assert re.match(r"bad.ttir:6:\d+: error: ", shell.fails("compile", "bad.ttir", "--arch", 80, *TO_FILES))

    @pytest.mark.parametrize(
        "content",
        [b"", b"\n", b"\x7fELF\0\0", b"import triton\n", b"module {}", b"module {" * 9999,
         b"module attributes {a.b = array<index: 1>} {}", b"module { %0 = arith.addi %1#2147483648, %1 : i32 }"],
        ids=lambda content: repr(content[:20]),
    )  # fmt: skip
    def test_what_is_no_kernel(self, shell, content):
        shell.write("bad.ttir", content)
        assert shell.fails("compile", "bad.ttir", "--arch", 80, *TO_FILES).startswith("bad.ttir:")

    def test_truncated_ttir(self, shell):
        text = MATMUL.read_bytes()
        for length in range(100, len(text) - 100, len(text) // 25):
            shell.fails("compile", "-", "--arch", 80, *TO_FILES, stdin=text[:length])

    @pytest.mark.parametrize("op", ["tt.teleport %values, %factors", "math.ipowi %range, %range"])
    def test_unhandled_op(self, shell, op):
        shell.write("k.ttir", SCALE.read_text().replace("    %ys =", f"    %odd = {op} : tensor<128xi32>\n    %ys ="))
        message = shell.fails("compile", "k.ttir", "--arch", 80, *TO_FILES)
        assert message.startswith("k.ttir:12:") and op.split()[0] in message

    def test_too_big_for_shared_memory(self, shell):
        shell.write("k.ttir", dot_kernel(128, 128, 512))
        message = shell.fails("compile", "k.ttir", "--arch", 90, *TO_FILES)
        assert re.match(r"\S+:\d+:\d+: error: .*shared memory", message)

    def test_impossible_warps(self, shell):
        assert "1, 2, 4, 8, 16 or 32" in shell.fails("compile", SCALE, "--arch", 80, "--num-warps", 3)

    def test_missing_input(self, shell):
        assert "cannot read 'none.ttir'" in shell.fails("compile", "none.ttir", "--arch", 80)

    def test_one_unwritable_output_leaves_neither(self, shell):
        shell.fails("compile", SCALE, "--arch", 80, "-o", "missing/k.ptx", "--metadata", "k.json")
        shell.fails("compile", SCALE, "--arch", 80, "-o", "k.ptx", "--metadata", "missing/k.json")

    def test_output_over_the_input(self, shell):
        shell.write("k.ttir", SCALE.read_text())
        assert "overwrite" in shell.fails("compile", "k.ttir", "--arch", 80, "-o", "./k.ttir")


class TestPtxas:
    CUBIN = ("--emit", "cubin", *TO_FILES)

    def test_missing(self, shell):
        shell.ok("compile", SCALE, "--arch", 80, *self.CUBIN)  # The cache must not hide it.
        assert "cannot find ptxas" in shell.fails("compile", SCALE, "--arch", 80, *self.CUBIN, DOTPTX_PTXAS="none")
        assert ".entry" in shell.ok("compile", SCALE, "--arch", 80, DOTPTX_PTXAS="none")

    def test_the_one_that_knows_the_target_is_taken(self, shell):
        shell.ok("compile", SCALE, "--arch", 70, *self.CUBIN, DOTPTX_PTXAS=f"{PTXAS_13}:{PTXAS_12}")
        assert metadata(shell)["ptxas"]["path"] == str(PTXAS_12.resolve())

    def test_those_tried_are_listed(self, shell):
        message = shell.fails("compile", SCALE, "--arch", 70, *self.CUBIN, DOTPTX_PTXAS=PTXAS_13)
        assert "needs CUDA 12" in message and str(PTXAS_13.resolve()) in message

    @pytest.mark.parametrize(("arch", "ptxas", "known_as"), [(110, PTXAS_12, "sm_101a"), (101, PTXAS_13, "sm_110a")])
    def test_thor_under_either_name(self, shell, arch, ptxas, known_as):
        shell.ok("compile", MATMUL, "--arch", arch, *self.CUBIN, DOTPTX_PTXAS=ptxas)
        assert metadata(shell)["ptxas"]["target"] == known_as

    def test_the_lowest_ptx_version_is_written(self, shell):
        assert "\n.version 7.0\n" in shell.ok("compile", SCALE, "--arch", 80)
        for ptxas in (PTXAS_12, PTXAS_13):
            shell.ok("compile", MATMUL, "--arch", 80, *self.CUBIN, DOTPTX_PTXAS=ptxas)

    @pytest.mark.parametrize(("instruction", "version"), [("add.s32", "7.0"), ("bmsk.clamp.b32", "7.6")])
    def test_inline_assembly_gets_the_version_it_needs(self, shell, instruction, version):
        op = f'tt.elementwise_inline_asm "{instruction} $0, $1, $1;" '
        op += '{constraints = "=r,r", packed_element = 1 : i32, pure = true}'
        text = SCALE.read_text().replace("arith.mulf %values, %factors :", op + " %values : tensor<128xf32> ->").encode()
        assert f"\n.version {version}\n" in shell.ok("compile", "-", "--arch", 80, stdin=text)
        assert "\n.version 8.8\n" in shell.ok("compile", "-", "--arch", 80, "--no-cache", stdin=text, DOTPTX_PTXAS="none")
        shell.ok("compile", "-", "--arch", 80, *self.CUBIN, stdin=text)

    def test_one_that_dies(self, shell):
        shell.write("ptxas", "#!/bin/sh\nkill -KILL $$\n").chmod(0o755)
        assert "signal 9" in shell.fails("compile", SCALE, "--arch", 80, *self.CUBIN, DOTPTX_PTXAS="./ptxas")


class TestLibdevice:
    CALL = 'tt.extern_elementwise %values {libname = "", libpath = "", pure = true, symbol = "__nv_tanhf"}'
    TTIR = SCALE.read_text().replace(
        "arith.mulf %values, %factors : tensor<128xf32>", CALL + " : (tensor<128xf32>) -> tensor<128xf32>"
    ).encode()

    def test_is_inlined(self, shell):
        ptx = shell.ok("compile", "-", "--arch", 80, stdin=self.TTIR)
        assert "ex2.approx" in ptx and ".func" not in ptx

    def test_is_needed_only_by_kernels_that_call_it(self, shell):
        assert "cannot find libdevice" in shell.fails("compile", "-", "--arch", 80, stdin=self.TTIR, DOTPTX_LIBDEVICE="none")
        shell.ok("compile", SCALE, "--arch", 80, DOTPTX_LIBDEVICE="none")

    def test_damaged(self, shell):
        assert "as libdevice" in shell.fails("compile", "-", "--arch", 80, stdin=self.TTIR, DOTPTX_LIBDEVICE=SCALE)

    @pytest.mark.parametrize("name", ["tanh", "powf", "ilogbf"])
    def test_a_function_of_another_type(self, shell, name):
        message = shell.fails("compile", "-", "--arch", 80, stdin=self.TTIR.replace(b"tanhf", name.encode()))
        assert message.startswith(f"helpers.py:3:11: error: __nv_{name} is of type") and "called as float (float)" in message

    def test_unknown_function(self, shell):
        message = shell.fails("compile", "-", "--arch", 80, stdin=self.TTIR.replace(b"tanhf", b"nothing"))
        assert message.startswith("helpers.py:3:11: error:") and "__nv_nothing" in message


@pytest.mark.parametrize(("name", "kind"), [("k.c", "c"), ("k.LL", "llvm"), ("k.mlir", "tile"), ("k.out", "ptx")])
def test_the_name_chooses_the_kind(shell, name, kind):
    shell.ok("compile", SCALE, "--arch", 90, "-o", name)
    assert (shell.folder / name).read_text() == shell.ok("compile", SCALE, "--arch", 90, "--emit", kind)


def test_a_name_of_another_kind_needs_emit(shell):
    assert "--emit" in shell.fails("compile", SCALE, "--arch", 90, "-o", "k.o", status=2)
    shell.ok("compile", SCALE, "--arch", 90, "-o", "k.cpp", "--emit", "c")
