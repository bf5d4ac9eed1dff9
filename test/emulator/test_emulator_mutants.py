"""Every small change to our PTX is reported, or gives a wrong result.

A mutant that survives shows either a hole in the emulator or a needless instruction in the kernel.
"""

import dataclasses
import json
import math
import re

import numpy as np
import pytest

import dotptx
import fixtures
import harness
from cases import CASES
from launch import contents

SYNCHRONISES = r"bar\.|barrier\.|fence\.|\S*\.(wait|commit|fence)|mbarrier\.(arrive|try_wait|test_wait)"
# The manual asks for none of the instructions in parentheses. Kernels that have run on GPUs have them, so ours do too.
KEPT = [
    r"tensormap::generic\.acquire.*\n(cp\.async\.bulk\.commit_group).*\n(cp\.async\.bulk\.wait_group)",
    r"mbarrier\.init(?:(?!bar\.sync|mbarrier\.init)[\s\S])*?(fence\.proxy\.async)",
]
SHARED_FIELDS = {"start": 1 << 0, "stride offset": 1 << 35, "base offset": 1 << 49, "swizzle": 3 << 62}
INSTRUCTION_FIELDS = {"A's type": 1 << 7, "B's type": 1 << 10, "negation": 1 << 13, "A's major": 1 << 15, "B's major": 1 << 16,
                      "N": 1 << 17, "M": 3 << 26}  # fmt: skip


def with_operand_flipped(line, operand, bits, mask):
    changed = re.sub(rf"{operand}\b", "mutant", line)
    return f"{{ .reg .b{bits} mutant; xor.b{bits} mutant, {operand}, {mask:#x}; {changed} }}"


def synchronisation_mutants(line):
    opcode = re.sub(r"^@\S+\s+", "", line)
    if match := re.match(r"mbarrier\.\w+_wait\S*\s+(%\w+)", opcode):
        yield "deleted", f"mov.pred {match[1]}, 1;"
    elif re.match(SYNCHRONISES, opcode):
        yield "deleted", ""
    if match := re.search(r"(wait_group\S*\s+)(\d+)", line):
        yield "one more group left", line.replace(match[0], f"{match[1]}{int(match[2]) + 1}")


def descriptor_mutants(line):
    if "wgmma.mma_async" in line or "tcgen05.mma" in line:
        for descriptor in re.findall(r"%rd\d+", line):
            for field, mask in SHARED_FIELDS.items():
                yield f"{field} of {descriptor}", with_operand_flipped(line, descriptor, 64, mask)
    if match := re.search(r"tcgen05\.mma.*%rd\d+, (%r\d+)", line):
        for field, mask in INSTRUCTION_FIELDS.items():
            yield field, with_operand_flipped(line, match[1], 32, mask)
    if match := re.search(r"wgmma\.mma_async.*f16 .*, ([01]);", line):
        yield "B's major", f"{line[:-2]}{1 - int(match[1])};"
    if match := re.search(r"ldmatrix.*\[(%r\d+)", line):
        yield "swizzle", with_operand_flipped(line, match[1], 32, 16)
        yield "transposition", line.replace(".trans", "") if ".trans" in line else line.replace(".shared", ".trans.shared")
    if match := re.search(r"tensormap\.replace\.tile\.(swizzle_mode|box_dim).* (\d+);", line):
        yield match[1], f"{line[: match.start(2)]}{int(match[2]) // 2 if match[1] == 'box_dim' else 0};"


def with_negative_columns(args):
    """With a negative M, the third program's columns are negative too, and lie before B."""
    a, b = (np.zeros((4, *args[name].shape), args[name].dtype)[1] for name in "ab")
    return (3,), args | {"M": -400, "a": a, "b": b}


def with_overlapping_outputs(args):
    return (1,), args | {"lse": args["out"].reshape(-1).view(np.float32)}


# Launches that alone need some barrier.
AWKWARD = {"matmul_fp16": with_negative_columns, "attention_causal": with_overlapping_outputs}


class Subject:
    def __init__(self, name, cc, folder):
        self.launch, self.folder = CASES[name].build(), folder
        (source := folder / "kernel.ttir").write_text(fixtures.ttir(CASES[name], self.launch, CASES[name].releases[0]))
        # The last releases of a channel are never waited for, so mutants of those would survive.
        options = [*harness.compile_options(self.launch, cc), "--disable", "warp-specialize"]
        done = harness.dotptx("compile", source, *options, "--no-cache", "-o", folder / "sound.ptx", "--metadata", "-")
        metadata = json.loads(done.stdout)
        self.shared_bytes, self.awkward = metadata["shared_bytes"], AWKWARD.get(name)
        self.lines = [line.strip() for line in (folder / "sound.ptx").read_text().splitlines()]
        self.kernel = [folder / "mutant.ptx", "--shared-bytes", metadata["shared_bytes"], "--max-steps", 1000000]
        scratch = metadata["scratch_bytes"] * math.prod(self.launch.grid)
        self.hidden = [f"zeros:{scratch}"] if scratch else []
        self.arguments = harness.write_arguments(self.launch, folder) + self.hidden
        # Some instructions matter only if the loop never runs, or ends in another slot of its ring. A tensor map cannot be empty.
        self.shorter = [self.with_depth(depth) for depth in ((64, 128) if scratch else (0, 32, 64, 128))]

    def with_depth(self, depth):
        args = [depth if name == "K" else arg for name, arg in zip(self.launch.kernel.arg_names, self.launch.args)]
        return harness.write_arguments(dataclasses.replace(self.launch, args=args), self.folder) + self.hidden

    def survives_awkward_launch(self, lines):
        args = {
            name: arg if contents(arg) is None else contents(arg).copy()
            for name, arg, (kind, _) in zip(self.launch.kernel.arg_names, self.launch.args, self.launch.signature())
            if kind != "constexpr"
        }
        grid, args = self.awkward(args)
        try:
            dotptx.run(dotptx.load_ptx("\n".join(lines), shared_bytes=self.shared_bytes), grid, *args.values(), device="emulator")
        except dotptx.Fault:
            return False
        return True

    def passes(self, lines):
        self.kernel[0].write_text("\n".join(lines))
        try:
            harness.execute(self.launch, self.kernel, self.arguments, self.folder)
            for arguments in self.shorter:
                harness.dotptx("run", *self.kernel, "--grid", 1, "--out", self.folder / "unused", "--", *arguments)
        except harness.TimedOut:
            raise  # The emulator must find a hang itself.
        except harness.Failure as failure:
            assert "exited" not in str(failure) or "note: in block" in str(failure), f"a mutant must load: {failure}"
            return False
        return not self.awkward or self.survives_awkward_launch(lines)

    def check(self, mutate):
        assert self.passes(self.lines)
        text = "\n".join(self.lines)
        kept = {text.count("\n", 0, found.start(group)) for pattern in KEPT for found in re.finditer(pattern, text)
                for group in range(1, len(found.groups()) + 1)}  # fmt: skip
        mutants = [(number, *mutant) for number, line in enumerate(self.lines) if number not in kept for mutant in mutate(line)]
        assert mutants
        survivors = [
            f"line {number + 1}, {self.lines[number][:60]} ({change})"
            for number, change, line in mutants
            if self.passes([*self.lines[:number], line, *self.lines[number + 1 :]])
        ]
        if survivors:
            pytest.fail(
                "\n".join([f"{len(survivors)} of {len(mutants)} mutants of {self.folder}/sound.ptx survive:", *survivors])
            )


MATMULS = [("matmul_fp16", cc) for cc in (80, 90, 100)] + [("matmul_tma_device", cc) for cc in (90, 100, 120)]
OTHERS = [("matmul_persistent", 90), ("matmul_persistent", 100), ("matmul_mxfp8", 100)]
OTHERS += [("attention_causal", 80), ("attention_causal", 90)]


@pytest.mark.parametrize(("name", "cc"), MATMULS + OTHERS)
def test_every_barrier_wait_and_fence_is_needed(name, cc, tmp_path):
    Subject(name, cc, tmp_path).check(synchronisation_mutants)


@pytest.mark.parametrize(("name", "cc"), MATMULS)
def test_every_descriptor_field_and_swizzle_matters(name, cc, tmp_path):
    Subject(name, cc, tmp_path).check(descriptor_mutants)


def test_a_time_out_catches_no_mutant(tmp_path, monkeypatch):
    subject = Subject("matmul_fp16", 80, tmp_path)
    monkeypatch.setattr(harness, "TIME_LIMIT_S", 0)
    with pytest.raises(harness.TimedOut):
        subject.passes(subject.lines)
