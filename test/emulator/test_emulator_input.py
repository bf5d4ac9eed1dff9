"""PTX that is malformed, or that its target lacks, and launches that no GPU would take."""

import random
import re

import numpy as np
import pytest

from handwritten import Kernel, assemble
from test_emulator_faults import FAULTS, X, variant

REFUSED = [
    ("frobnicate.b32 %r0, %r1;", "unknown instruction 'frobnicate.b32'"),
    ("add.s32.fast %r0, %r1, %r2;", "unknown or misplaced modifier '.fast'"),
    ("add.rn.rz.f32 %r0, %r1, %r2;", "unknown or misplaced modifier '.rz'"),
    ("ld.global.L2::evict_last.b32 %r0, [%x];", "unknown or misplaced modifier '.L2::evict_last'"),
    ("add.s32 %r0, %r1;", "too few operands"),
    ("add.s32 %r0, %r1, %r2, %r3;", "too many operands"),
    ("add.s32 %r0, %r1, %d2;", "expected a .s32 register, not '%d2'"),
    ("add.s32 %r0, %r1, %r300;", "'%r300' is not declared"),
    ("add.f32 %r0, %r1, 1;", "an integer cannot stand for a .f32"),
    ("mov.u32 %tid.x, 1;", "expected a .u32 register"),
    ("@%r0 ret;", "not a predicate register"),
    ("bra nowhere;", "there is no label 'nowhere'"),
    ("{ inner: ret; } bra inner;", "there is no label 'inner'"),
    ("twice: twice: ret;", "'twice' is declared twice"),
    ("cvt.f16.f32 %h0, %r0;", "one of these modifiers is needed"),
    ("ld.global.v4.b32 {%r0, %r1}, [%x];", "expected 4 registers in braces"),
    ("mov.u32 %r0, 0x;", "is not a number"),
    ("mov.f32 %r0, 1e;", "'1e' is not a number"),
    (".global .b8 deep" + "[1]" * 17 + ";", "at most 16 dimensions"),
    (".global .b8 rows[][200000000] = {{1}, {2}};", "too large together"),
    ("mov.u32 %r0, 1; /* ret;", "this comment never ends"),
    ("mov.u32 %r0, é;", "unexpected byte 0xc3"),
    (".local .b8 huge[2000000000][2000000000];", "too large"),
    ("mma.sync.aligned.m16n8k16.row.col.f32.tf32.tf32.f32 {%r0}, {%r0}, {%r0}, {%r0};", "no such combination"),
    ("st.async.release.gpu.global.u32 [%x], 1;", "this instruction is not modelled"),
    ("{" * 5000, "nested more than"),
]


@pytest.mark.parametrize(("line", "reason"), REFUSED, ids=[reason for _, reason in REFUSED])
def test_refusal_is_located(shell, line, reason):
    kernel = Kernel(line, x=X)
    message = kernel.fault(shell)
    assert re.match(rf"k\.ptx:{kernel.line_of(line)}:\d+: error: ", message) and reason in message, message


SCALED = "{%r0,%r1,%r2,%r3}, {%r0,%r1,%r2,%r3}, {%r0,%r1}, {%r0,%r1,%r2,%r3}, %r0, {0,0}, %r0, {0,0}"
LACKING = [
    ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s]", "sm_70", "sm_75"),
    ("cp.async.commit_group", "sm_75", "sm_80"),
    ("cvt.rn.bf16.f32 %h0, %r0", "sm_75", "sm_80"),
    ("cvt.rn.satfinite.e4m3x2.f32 %h0, %r0, %r0", "sm_86", "sm_89"),
    ("add.bf16 %h0, %h0, %h0", "sm_89", "sm_90"),
    ("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%s], {%r0}", "sm_89", "sm_90"),
    ("mov.u32 %r0, %cluster_ctarank", "sm_89", "sm_90"),
    ("ld.global.L2::128B.b32 %r0, [%d0]", "sm_70", "sm_75"),
    ("ld.global.L2::256B.b32 %r0, [%d0]", "sm_75", "sm_80"),
    ("cvt.pack.sat.s4.s32.b32 %r0, %r0, %r0, %r0", "sm_72", "sm_75"),
    ("prefetch.global.L2::evict_last [%d0]", "sm_75", "sm_80"),
    ("prefetch.tensormap [%d0]", "sm_89", "sm_90"),
    ("fence.sc.cluster", "sm_89", "sm_90"),
    ("max.relu.s32 %r0, %r0, %r0", "sm_89", "sm_90"),
    ("mbarrier.arrive.relaxed.cta.shared.b64 _, [%s]", "sm_89", "sm_90"),
    ("ld.global.L2::evict_last.v4.b64 {%d0, %d1, %d2, %d3}, [%d0]", "sm_90", "sm_100"),
    ("wgmma.fence.sync.aligned", "sm_90", "sm_90a"),
    ("wgmma.fence.sync.aligned", "sm_100a", "sm_90a"),
    ("tcgen05.fence::after_thread_sync", "sm_100", "sm_100f"),
    ("tcgen05.fence::after_thread_sync", "sm_120a", "sm_103a"),
    ("tcgen05.mma.cta_group::1.kind::i8 [%r0], %d0, %d0, %r0, %p0", "sm_103a", "sm_100a"),
    ("cvt.rn.f16x2.e2m1x2 %r0, %b0", "sm_120", "sm_120f"),
    (f"mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0 {SCALED}", "sm_100a", "sm_121a"),
]


@pytest.mark.parametrize(("instruction", "lacks", "has"), LACKING)
def test_instruction_that_the_target_lacks(shell, instruction, lacks, has):
    """It is refused even though it would never run."""
    body = f"setp.gt.u32 %p1, %t, 99; @%p1 {instruction};"
    assert lacks in Kernel(body, lacks).fault(shell)
    assert assemble(shell, lacks).returncode
    Kernel(body, has).run(shell)


@pytest.mark.parametrize(("old", "new", "reason"), [
    ("sm_80", "sm_130", "unknown target 'sm_130'"),
    ("sm_80", "sm_080", "unknown target 'sm_080'"),
    ("sm_80", "sm_80a", "unknown target 'sm_80a'"),
    (".address_size 64", ".address_size 32", "only 64-bit addresses"),
    (".reqntid 32", ".reqntid 2048", "it must be from 1 to 1024"),
    (".reqntid 32", ".reqntid 64, 32", "a block has 2048 threads"),
    (".reqntid 32", ".reqntid 32 .reqnctapercluster 2", "clusters need sm_90 or later"),
    (".extern .shared .align 1024 .b8 smem[]", ".shared .b8 smem[200000]", "200000 bytes of shared memory"),
    (".param .u64 x_", ".param .u64 x_, .param .u32 more", "2"),
    (".param .u64 x_", ".param .u32 x_", "x_"),
])  # fmt: skip
def test_impossible_module_or_launch(shell, old, new, reason):
    kernel = Kernel("", x=X)
    kernel.text = kernel.text.replace(old, new)
    assert reason in kernel.fault(shell)


def test_file_as_an_editor_may_save_it(shell):
    kernel = Kernel("// naïve\nst.global.u8 [%x], 7;", x=np.zeros(1, np.uint8))
    kernel.text = "\ufeff" + kernel.text.replace("\n", "\r\n").rstrip()
    shell.ok(*kernel.command(shell, ()))
    assert np.load(shell.folder / "out/x.npy").tolist() == [7]


def test_every_truncation_is_refused(shell):
    kernel = variant("fence after the wait", True)
    whole = kernel.text.rstrip()
    for length in range(0, len(whole), 23):
        kernel.text = whole[:length]
        assert kernel.fault(shell).startswith("k.ptx")


@pytest.mark.parametrize("seed", range(4))
def test_damaged_kernels_never_crash(shell, seed):
    """Half the damage keeps the syntax, so that it reaches the running kernel."""
    rng = random.Random(seed)
    texts = [re.findall(r"[%.]?\w+(?:::\w+)*|\s+|.", variant(name, True).text) for name in FAULTS]
    statuses = set()
    for _ in range(100):
        kernel, tokens = variant("null", True), list(rng.choice(texts))
        numbers = [i for i, token in enumerate(tokens) if token.isdigit() or token.startswith("0x")][8:]
        if rng.random() < 0.5 and numbers:
            tokens[rng.choice(numbers)] = str(rng.choice([0, 1, -1, 2**31, 1 << rng.randrange(64), rng.getrandbits(32)]))
        else:
            tokens[rng.randrange(len(tokens))] = rng.choice(["", "\0", *rng.sample(rng.choice(texts), 8)])
        kernel.text = "".join(tokens)
        done = shell.call(*kernel.command(shell, ("--max-steps", 100000)))
        assert done.returncode == 0 or (done.returncode == 1 and done.stderr.count(b": error: ") == 1), kernel.text
        statuses.add(done.returncode)
    assert statuses == {0, 1}
