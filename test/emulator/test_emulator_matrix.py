"""Matrix instructions against NumPy, to the bit.

The emulator places elements by the manual's formulas. These tests place them by CuTe's layouts, written as shapes and
strides over (thread, value), so that each checks the other.
"""

import numpy as np
import pytest

from handwritten import Kernel, decode, encode, load, store, vector, wait
from tensor_core_model import any_bits, product, varied

BITS = {"f64": 64, "f32": 32, "s32": 32, "tf32": 32, "f16": 16, "bf16": 16, "s4": 4, "u4": 4, "e2m1": 4, "e2m3": 6, "e3m2": 6}


def offsets(*modes):
    """Every offset of a layout given as (size, stride) pairs, the first running fastest."""
    result = np.zeros(1, int)
    for size, stride in modes:
        result = (np.arange(size)[:, None] * stride + result).ravel()
    return result


def spread(matrix, threads, values):
    return matrix.ravel("F")[offsets(*threads)[:, None] + offsets(*values)]


def pack(codes, bits):
    """Lays the codes of each row end to end, as bytes."""
    stream = codes[..., None].astype(np.uint64) >> np.arange(bits, dtype=np.uint64) & np.uint64(1)
    return np.packbits(stream.astype(np.uint8).reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little")


def in_slots(values, name, slot_bits):
    return pack(encode(values, name) << (2 if name == "e2m1" and slot_bits == 8 else 0), slot_bits)


def small(rng, name, *shape):
    return rng.integers(0 if name[0] == "u" else -3, 4, shape).astype(float)


def a_layout(m, k, bits):
    per = max(1, 32 // bits)
    return [(4, m * per), (8, 1)], [(per, m), (m // 8, 8), (k // (4 * per), 4 * per * m)]


def c_layout(m, n):
    return [(4, 2 * m), (8, 1)], [(2, m), (m // 8, 8), (n // 8, 8 * m)]


def run_mma(shell, opcode, target, a, b, c, d_bytes, rest="", flags=(), **scales):
    bits, prefix = (64, "%d") if "f64" in opcode else (32, "%r")
    na, nb, nc, nd = (size * 8 // bits for size in (a.shape[1], b.shape[1], c.shape[1], d_bytes))
    body = load("a", 0, na, bits) + load("b", 8, nb, bits) + load("c", 16, nc, bits)
    body += "".join(load(name, 40 + i) for i, name in enumerate(scales))
    operands = ", ".join(vector(first, count, prefix) for first, count in [(24, nd), (0, na), (8, nb), (16, nc)])
    body += f"mma.sync.aligned.{opcode} {operands}{rest};\n" + store("y", 24, nd, bits)
    return Kernel(body, target, a=a, b=b, c=c, y=np.zeros((32, d_bytes), np.uint8), **scales).run(shell, *flags)["y"]


MMA = [
    (16, 8, "f16", "f16", "f32", "sm_75"), (16, 8, "f16", "f16", "f16", "sm_75"), (16, 16, "f16", "f16", "f32", "sm_80"),
    (16, 16, "f16", "f16", "f16", "sm_80"), (16, 8, "bf16", "bf16", "f32", "sm_80"), (16, 16, "bf16", "bf16", "f32", "sm_80"),
    (16, 4, "tf32", "tf32", "f32", "sm_80"), (16, 8, "tf32", "tf32", "f32", "sm_80"), (8, 4, "f64", "f64", "f64", "sm_80"),
    (16, 4, "f64", "f64", "f64", "sm_90"), (16, 8, "f64", "f64", "f64", "sm_90"), (16, 16, "f64", "f64", "f64", "sm_90"),
    (8, 16, "s8", "u8", "s32", "sm_75"), (16, 16, "u8", "s8", "s32", "sm_80"), (16, 32, "s8", "s8", "s32", "sm_80"),
    (8, 32, "s4", "u4", "s32", "sm_75"), (16, 32, "u4", "s4", "s32", "sm_80"), (16, 64, "s4", "s4", "s32", "sm_80"),
    (16, 32, "e4m3", "e5m2", "f32", "sm_89"), (16, 32, "e5m2", "e4m3", "f16", "sm_89"), (16, 16, "e4m3", "e4m3", "f32", "sm_89"),
    (16, 32, "e2m1", "e3m2", "f32", "sm_120a"), (16, 32, "e2m3", "e4m3", "f16", "sm_120a"),
]  # fmt: skip


def by_mma(shell, a, b, c, a_type, b_type, c_type, target, *flags):
    """a @ b.T + c, as the lanes hold it."""
    (m, k), has_kind = a.shape, target == "sm_120a"
    slot = 8 if has_kind else BITS.get(a_type, 8)
    opcode = f"m{m}n8k{k}.row.col{'.kind::f8f6f4' * has_kind}.{c_type}.{a_type}.{b_type}.{c_type}"
    c_regs = in_slots(spread(c, *c_layout(m, 8)), c_type, BITS[c_type])
    a_regs, b_regs = (in_slots(spread(x, *a_layout(len(x), k, slot)), name, slot) for x, name in [(a, a_type), (b, b_type)])
    return decode(run_mma(shell, opcode, target, a_regs, b_regs, c_regs, c_regs.shape[1], flags=flags), c_type)


@pytest.mark.parametrize(("m", "k", "a_type", "b_type", "c_type", "target"), MMA)
def test_mma(shell, m, k, a_type, b_type, c_type, target):
    rng = np.random.default_rng(0)
    a, b, c = small(rng, a_type, m, k), small(rng, b_type, 8, k), small(rng, c_type, m, 8)
    np.testing.assert_array_equal(by_mma(shell, a, b, c, a_type, b_type, c_type, target), spread(a @ b.T + c, *c_layout(m, 8)))


ROUNDED = [(8, "f16", 75), (16, "f16", 80), (16, "bf16", 86), (8, "tf32", 89), (32, "e4m3", 89), (32, "e5m2", 89)]
ROUNDED += [
    (8, "f16", 90),
    (16, "f16", 90),
    (16, "bf16", 100),
    (8, "tf32", 120),
    (32, "e4m3", 90),
    (16, "e5m2", 100),
    (32, "e5m2", 120),
]


def tiny(rng, name, *shape):
    """Their products lie about the least exponent of their own type."""
    scale = {"f16": 2.0**-11, "bf16": 2.0**-68, "tf32": 2.0**-68, "f32": 2.0**-138}.get(name, 2.0**-6)
    return decode(encode(varied(rng, name, *shape) * scale, name), name)


@pytest.mark.parametrize("numbers", [varied, tiny, any_bits])
@pytest.mark.parametrize(("k", "name", "sm"), ROUNDED)
def test_each_generation_rounds_in_its_own_way(shell, k, name, sm, numbers):
    """The PTX is for the oldest target that has the instruction. It is the GPU that decides."""
    rng, oldest = np.random.default_rng(sm), "sm_89" if name[0] == "e" else "sm_75" if sm == 75 else "sm_80"
    for d_type in ["f32"] + ["f16"] * (name not in ("bf16", "tf32")):
        a, b, c = numbers(rng, name, 16, k), numbers(rng, name, 8, k), numbers(rng, d_type, 16, 8)
        got = by_mma(shell, a, b, c, name, name, d_type, oldest, "--arch", sm)
        expected = spread(product(sm, "mma", a, b, c, name, name, d_type), *c_layout(16, 8))
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    ("x", "y", "c", "bits"),
    [
        (2.0**127, 1, 2.0**127, 0x7F800000),  # Cutting towards zero does not keep a sum finite.
        (2.0**127, 2, -(2.0**127), 0x7F000000),  # Only the sum has to fit.
        (np.inf, 0, 1, 0x7FFFFFFF),
        (np.inf, 1, -np.inf, 0x7FFFFFFF),
        (-0.0, 1, -0.0, 0),
        (2.0**-133, 2.0**-16, 0, 1),  # Nothing is flushed.
        (1.5, 2.0**-24, 1, 0x3F800000),
        (-1, 2.0**-25, 1, 0x3F7FFFFF),
        (-1, 2.0**-26, 1, 0x3F800000),
    ],
)
def test_the_ends_of_the_range(shell, x, y, c, bits):
    a, b = np.zeros((16, 16)), np.zeros((8, 16))
    a[:, 0], b[:, 0] = x, y
    regs = [in_slots(spread(m, *a_layout(len(m), 16, 16)), "bf16", 16) for m in (a, b)]
    got = run_mma(shell, "m16n8k16.row.col.f32.bf16.bf16.f32", "sm_90", *regs, np.full((32, 4), c, np.float32).view(np.uint8), 16)
    assert (got.view(np.uint32) == bits).all()


@pytest.mark.parametrize(("modifier", "expected"), [(".satfinite", 2**31 - 1), ("", -(2**31) + 14)])
def test_integer_overflow(shell, modifier, expected):
    ones, c = np.ones((32, 4), np.uint8), np.full((32, 2), 2**31 - 2, np.int32).view(np.uint8)
    assert (
        decode(run_mma(shell, f"m8n8k16.row.col{modifier}.s32.s8.s8.s32", "sm_75", ones, ones, c, 8), "s32") == expected
    ).all()


def test_tf32_is_truncated(shell):
    a, b, c = (
        np.full((32, count), x, np.float32).view(np.uint8) for count, x in [(2, 1 + 2**-10 + 2**-11 + 2**-12), (1, 1), (4, 0)]
    )
    assert (decode(run_mma(shell, "m16n8k4.row.col.f32.tf32.tf32.f32", "sm_80", a, b, c, 16), "f32") == 4 + 2**-8).all()


@pytest.mark.parametrize(("d_type", "c_type"), [("f32", "f32"), ("f16", "f16"), ("f32", "f16")])
@pytest.mark.parametrize(
    ("a_major", "b_major", "sm"), [("row", "col", 70), ("row", "row", 75), ("col", "col", 80), ("col", "row", 70)]
)
def test_volta(shell, a_major, b_major, sm, d_type, c_type):
    along_k, across_k = ([(8, 1)], [(4, 8)]), ([(4, 8), (2, 4)], [(4, 1)])
    accumulators = {"f16": ([(8, 1)], [(8, 8)]), "f32": ([(2, 1), (2, 16), (2, 4)], [(2, 8), (2, 2), (2, 32)])}

    def by_lane(matrices, layout):
        return np.concatenate([spread(x, *layout) for x in matrices])[np.argsort(offsets((4, 1), (2, 16), (4, 4)))]

    a, b, c = (varied(np.random.default_rng(seed), name, 4, 8, width)
               for seed, (name, width) in enumerate([("f16", 4), ("f16", 4), (c_type, 8)]))  # fmt: skip
    a_regs = in_slots(by_lane(a, along_k if a_major == "row" else across_k), "f16", 16)
    b_regs = in_slots(by_lane(b, along_k if b_major == "col" else across_k), "f16", 16)
    c_regs = in_slots(by_lane(c, accumulators[c_type]), c_type, BITS[c_type])
    opcode = f"m8n8k4.{a_major}.{b_major}.{d_type}.f16.f16.{c_type}"
    got = run_mma(shell, opcode, f"sm_{sm}", a_regs, b_regs, c_regs, BITS[d_type])
    expected = [product(sm, "mma", *operands, "f16", "f16", d_type) for operands in zip(a, b, c)]
    np.testing.assert_array_equal(decode(got, d_type), by_lane(expected, accumulators[d_type]))


SCALED = [("mxf8f6f4", "e4m3", "e2m1", "ue8m0", 1, byte, byte % 2, 3 - byte) for byte in range(4)]
SCALED += [("mxf4", "e2m1", "e2m1", "ue8m0", 2, 0, 1, 1), ("mxf4nvf4", "e2m1", "e2m1", "ue8m0", 2, 2, 0, 2)]
SCALED += [("mxf4nvf4", "e2m1", "e2m1", "ue4m3", 4, 0, 1, 3)]


@pytest.mark.parametrize(("kind", "a_type", "b_type", "scale_type", "count", "byte", "thread_a", "thread_b"), SCALED)
def test_block_scaled_mma(shell, kind, a_type, b_type, scale_type, count, byte, thread_a, thread_b):
    rng, (k, slot) = np.random.default_rng(1), (32, 8) if count == 1 else (64, 4)
    a, b, c = varied(rng, a_type, 16, k), varied(rng, b_type, 8, k), varied(rng, "f32", 16, 8)
    scales = varied(rng, scale_type, 2, 32, 4)
    # A's rows go with the threads as (2, 2, 8):(8, 0, 1), and B's as (4, 8):(0, 1); a selector picks along the zero stride.
    of_a, of_b = (
        scales[0].reshape(8, 2, 2, 4)[:, thread_a].transpose(1, 0, 2).reshape(16, 4),
        scales[1].reshape(8, 4, 4)[:, thread_b],
    )
    expected = product(
        120, "mma", a, b, c, a_type, b_type, "f32", scale_type, *(of[:, byte : byte + count] for of in (of_a, of_b))
    )
    opcode = f"m16n8k{k}.row.col.kind::{kind}.block_scale.scale_vec::{count}X.f32.{a_type}.{b_type}.f32.{scale_type}"
    a_regs, b_regs = (in_slots(spread(x, *a_layout(len(x), k, slot)), name, slot) for x, name in [(a, a_type), (b, b_type)])
    rest = f", %r40, {{{byte}, {thread_a}}}, %r41, {{{byte}, {thread_b}}}"
    got = run_mma(shell, opcode, "sm_120a", a_regs, b_regs, in_slots(spread(c, *c_layout(16, 8)), "f32", 32), 16, rest,
                  sa=encode(scales[0], scale_type), sb=encode(scales[1], scale_type))  # fmt: skip
    np.testing.assert_array_equal(decode(got, "f32"), spread(expected, *c_layout(16, 8)))


# ---- ldmatrix and stmatrix. The layouts give the byte in memory for each (thread, byte of its registers).


def fill_shared(size, threads):
    """Copies the buffer `image` to shared memory."""
    return f"""shl.b32 %r290, %t, 2;
        fill: cvt.u64.u32 %d60, %r290; add.u64 %d60, %d60, %image; ld.global.b32 %r291, [%d60];
        add.u32 %r292, %r290, %s; st.shared.b32 [%r292], %r291;
        add.u32 %r290, %r290, {4 * threads}; setp.lt.u32 %p7, %r290, {size}; @%p7 bra fill;\n"""


def halves(count, transposed):
    return ([(4, 32), (8, 2)], [(2, 1), (2, 16), (count, 128)]) if transposed else ([(32, 4)], [(4, 1), (count, 128)])


ROW_ADDRESS = "mad.lo.u32 %r9, %t, 16, %s;\n"
LOADS = [(f"m8n8.x{count}{'.trans' * flip}.shared.b16", halves(count, flip)) for count in (1, 2, 4) for flip in (0, 1)]
STORES = [*LOADS, ("m16n8.x2.trans.shared.b8", ([(4, 32), (8, 1)], [(2, 16), (2, 8), (2, 128)]))]
LOADS += [("m16n16.x2.trans.shared.b8", ([(4, 64), (8, 1)], [(4, 16), (2, 8), (2, 256)]))]


@pytest.mark.parametrize(("form", "layout"), LOADS, ids=[form for form, _ in LOADS])
def test_ldmatrix(shell, form, layout):
    image = np.random.default_rng(2).integers(0, 256, 512, np.uint8)
    expected = spread(image, *layout)
    count = expected.shape[1] // 4
    body = fill_shared(512, 32) + f"bar.warp.sync -1; {ROW_ADDRESS} ldmatrix.sync.aligned.{form} {vector(0, count)}, [%r9];\n"
    got = Kernel(body + store("y", 0, count), "sm_120a", shared=512, image=image, y=0 * expected).run(shell)["y"]
    np.testing.assert_array_equal(got, expected)


def test_ldmatrix_unpacks_nibbles(shell):
    codes = np.random.default_rng(2).integers(0, 16, (8, 16), np.uint8)
    body = (
        fill_shared(128, 32)
        + f"bar.warp.sync -1; {ROW_ADDRESS} ldmatrix.sync.aligned.m8n16.x1.shared.b8x16.b4x16_p64 {{%r0}}, [%r9];"
    )
    kernel = Kernel(body + store("y", 0), "sm_120a", shared=128, image=np.pad(pack(codes, 4), [(0, 0), (0, 8)]), y=0 * codes)
    np.testing.assert_array_equal(kernel.run(shell)["y"], codes)


@pytest.mark.parametrize(("form", "layout"), STORES, ids=[form for form, _ in STORES])
def test_stmatrix(shell, form, layout):
    count = len(offsets(*layout[1])) // 4
    image = np.random.default_rng(3).integers(0, 256, 128 * count, np.uint8)
    body = load("x", 0, count) + f"{ROW_ADDRESS} stmatrix.sync.aligned.{form} [%r9], {vector(0, count)}; bar.warp.sync -1;\n"
    body += f"mad.lo.u32 %r9, %t, {4 * count}, %s;" + "".join(f"ld.shared.b32 %r{i}, [%r9+{4 * i}];" for i in range(count))
    got = Kernel(body + store("y", 0, count), "sm_120a", shared=512, x=spread(image, *layout), y=0 * image).run(shell)["y"]
    np.testing.assert_array_equal(got, image)


def test_movmatrix(shell):
    x = np.arange(64, dtype=np.uint16).reshape(8, 8)
    body = load("x", 0) + "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0;" + store("x", 0)
    np.testing.assert_array_equal(Kernel(body, "sm_75", x=x).run(shell)["x"], x.T)


# ---- Operands in shared memory.

SHARED_BYTES, B_START, MBARRIER = 49152, 16384, "%s+49152"


def place(image, start, matrix, name, width, mn_major, slot=None, atom=16):
    """Writes an (M or N) x K matrix in its canonical layout, and returns the two offsets for its descriptor."""
    bits = BITS.get(name, 8)
    per_piece, across = 128 // (slot or bits), width // 16
    codes = encode(matrix.T if mn_major else matrix, name)
    pieces = pack(codes.reshape(len(codes), -1, per_piece), bits)
    lines, count, height = *pieces.shape[:2], 128 // atom
    stride = height * width
    leading = stride * -(-lines // height)
    line_offsets = offsets((height, width), (-(-lines // height), stride))
    piece_offsets = offsets((across, 16), (-(-count // across), leading))
    addresses = start + line_offsets[:lines, None] + piece_offsets[:count]
    addresses ^= (addresses >> 7) % (width // atom) * atom
    image[addresses[..., None] + np.arange(pieces.shape[2])] = pieces
    return (stride, leading) if mn_major and width == 16 else (leading, stride)


def descriptor(register, start, leading, stride, high_bits):
    bits = start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | high_bits
    return f"shr.u32 %r293, %s, 4; cvt.u64.u32 {register}, %r293; add.u64 {register}, {register}, {bits:#x};\n"


WGMMA = [(24, "f16", "f16", "f32", width, 0, 0, False) for width in (16, 32, 64, 128)]
WGMMA += [(128, "bf16", "bf16", "f32", width, 1, 1, False) for width in (16, 32, 64, 128)]
WGMMA += [(256, "f16", "f16", "f16", 128, 0, 1, True), (8, "tf32", "tf32", "f32", 64, 0, 0, True)]
WGMMA += [(40, "e4m3", "e5m2", "f16", 32, 0, 0, True), (16, "e4m3", "e4m3", "f32", 32, 0, 0, False)]
WGMMA += [(48, "s8", "u8", "s32", 128, 0, 0, False)]


@pytest.mark.parametrize(("n", "a_type", "b_type", "d_type", "width", "flip_a", "flip_b", "a_in_registers"), WGMMA)
def test_wgmma(shell, n, a_type, b_type, d_type, width, flip_a, flip_b, a_in_registers):
    rng, bits, image = np.random.default_rng(4), BITS.get(a_type, 8), np.zeros(SHARED_BYTES, np.uint8)
    k, count, mode = 256 // bits, n * BITS[d_type] // 64, {16: 0, 128: 1, 64: 2, 32: 3}[width] << 62
    a, b, c = varied(rng, a_type, 64, k), varied(rng, b_type, n, k), varied(rng, d_type, 64, n)

    def by_warp(matrix, layout):
        return np.concatenate([spread(rows, *layout) for rows in np.split(matrix, 4)])

    body = fill_shared(SHARED_BYTES, 128) + load("c", 0, count) + load("a", 200, 4)
    body += descriptor("%d0", 0, *place(image, 0, a, a_type, width, flip_a), mode)
    body += descriptor("%d1", B_START, *place(image, B_START, b, b_type, width, flip_b), mode)
    rest = [] if d_type == "s32" else [-1, 1] + ([flip_a] * (not a_in_registers) + [flip_b]) * (bits == 16)
    operands = ", ".join(map(str, [vector(0, count), vector(200, 4) if a_in_registers else "%d0", "%d1", 1, *rest]))
    body += f"""fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n{n}k{k}.{d_type}.{a_type}.{b_type} {operands};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;\n"""
    buffers = dict(a=in_slots(by_warp(a, a_layout(16, k, bits)), a_type, bits), c=encode(by_warp(c, c_layout(16, n)), d_type))
    got = Kernel(body + store("c", 0, count), "sm_90a", 128, SHARED_BYTES, image=image, **buffers).run(shell)["c"]
    expected = product(90, "wgmma", -a if rest else a, b, c, a_type, b_type, d_type)
    np.testing.assert_array_equal(decode(got, d_type), by_warp(expected, c_layout(16, n)))


# ---- Tensor memory. %r280 is the allocation, and %r281 the same in the warp's own lanes.

SYNC = "tcgen05.fence::before_thread_sync; bar.sync 0; tcgen05.fence::after_thread_sync;\n"
COMMIT = f"@%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [{MBARRIER}];\n"


def run_in_tensor_memory(shell, before, work, cells, image, target="sm_100a", **buffers):
    """Fills the first 128 columns from `cells`, does the work, and returns them."""
    body = f"""{fill_shared(SHARED_BYTES, 128)}
        @%first_warp tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [{MBARRIER}+8], 128;
        @%first mbarrier.init.shared.b64 [{MBARRIER}], 1;
        fence.proxy.async; bar.sync 0;
        ld.shared.b32 %r280, [{MBARRIER}+8]; and.b32 %r281, %t, 96; mad.lo.u32 %r281, %r281, 65536, %r280;
        {load("cells", 0, 128)} {before}
        tcgen05.st.sync.aligned.32x32b.x128.b32 [%r281], {vector(0, 128)}; tcgen05.wait::st.sync.aligned;
        {SYNC} {work} {COMMIT} {wait(MBARRIER)} tcgen05.fence::after_thread_sync;
        tcgen05.ld.sync.aligned.32x32b.x128.b32 {vector(0, 128)}, [%r281]; tcgen05.wait::ld.sync.aligned;
        {store("cells", 0, 128)} {SYNC}
        @%first_warp tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r280, 128;"""
    return Kernel(body, target, 128, SHARED_BYTES + 16, image=image, cells=cells, **buffers).run(shell)


def tensor_descriptor(register, image, start, matrix, name, width, mn_major=False, slot=None):
    atom = 32 if name == "tf32" and mn_major else 16
    mode = 1 if atom == 32 else {16: 0, 128: 2, 64: 4, 32: 6}[width]
    return descriptor(register, start, *place(image, start, matrix, name, width, mn_major, slot, atom), mode << 61 | 1 << 46)


# The layouts give lane + 128 * column.
SHAPES = {
    "16x64b.x2": ([(2, 8), (2, 128), (8, 1)], [(2, 256)]),
    "16x128b.x2": ([(4, 128), (8, 1)], [(2, 8), (2, 512)]),
    "16x256b.x2": ([(4, 256), (8, 1)], [(2, 128), (2, 8), (2, 1024)]),
    "16x32bx2.x4": ([(16, 1), (2, 20 * 128)], [(4, 128)]),
    "32x32b.x2": ([(32, 1)], [(2, 128)]),
}


@pytest.mark.parametrize(("shape", "packed"), [*((shape, False) for shape in SHAPES), ("16x256b.x2", True), ("32x32b.x2", True)])
def test_tensor_memory_shapes(shell, shape, packed):
    cells = np.random.default_rng(5).integers(0, 2**16 if packed else 2**32, (128, 128), np.uint32)
    threads, values = SHAPES[shape]
    lane, count, split = 16 * shape.startswith("16"), len(offsets(*values)), ", 20" * ("x32bx2" in shape)
    work = f"""add.u32 %r282, %r281, {lane << 16};
        tcgen05.ld.sync.aligned.{shape}{".pack::16b" * packed}.b32 {vector(200, count)}, [%r282]{split};
        tcgen05.wait::ld.sync.aligned;
        tcgen05.st.sync.aligned.{shape}{".unpack::16b" * packed}.b32 [%r282+64]{split}, {vector(200, count)};
        tcgen05.wait::st.sync.aligned; {store("y", 200, count)}"""
    got = run_in_tensor_memory(shell, "", work, cells, np.zeros(SHARED_BYTES, np.uint8), y=np.zeros((128, count), np.uint32))
    for result, first in [(cells, 0), (got["cells"], 64)]:
        words = result[:, first::2] | result[:, first + 1 :: 2] << 16 if packed else result[:, first:]
        expected = [spread(np.roll(words, -32 * warp - lane, 0), threads, values) for warp in range(4)]
        np.testing.assert_array_equal(got["y"], np.concatenate(expected))


@pytest.mark.parametrize(
    ("form", "reduce"),
    [("32x32b.x8.min.s32", lambda x: x.view(np.int32).min(1)), ("32x32b.x8.max.u32", lambda x: x.view(np.uint32).max(1)),
     ("32x32b.x8.max.f32", lambda x: np.nanmax(x, 1)), ("32x32b.x8.min.abs.NaN.f32", lambda x: abs(x).min(1))],
)  # fmt: skip
def test_load_that_reduces(shell, form, reduce):
    cells = np.random.default_rng(5).normal(size=(128, 128)).astype(np.float32)
    cells[::3, 0] = cells[::5, 4] = np.nan
    work = f"tcgen05.ld.red.sync.aligned.{form} {vector(200, 8)}, %r208, [%r281]; tcgen05.wait::ld.sync.aligned;"
    image, y = np.zeros(SHARED_BYTES, np.uint8), np.zeros((128, 9), np.float32)
    got = run_in_tensor_memory(shell, "", work + store("y", 200, 9), cells, image, "sm_103a", y=y)["y"]
    np.testing.assert_array_equal(got[:, :8], cells[:, :8])
    expected = reduce(cells[:, :8])
    np.testing.assert_array_equal(got[:, 8].view(expected.dtype), expected)
    assert "does not exist on sm_100a" in Kernel(work, "sm_100a").fault(shell)
    assert "at least .x2" in Kernel(work.replace("x8", "x1"), "sm_103a").fault(shell)


COPIES = {"128x256b": (range(128), 32), "128x128b": (range(128), 16), "32x128b.warpx4": ([*range(32)] * 4, 16),
          "64x128b.warpx2::02_13": ([*range(64)] * 2, 16),
          "64x128b.warpx2::01_23": ([*range(32)] * 2 + [*range(32, 64)] * 2, 16)}  # fmt: skip


@pytest.mark.parametrize("shape", COPIES)
def test_copy_to_tensor_memory(shell, shape):
    (rows, size), image = COPIES[shape], np.zeros(SHARED_BYTES, np.uint8)
    source = np.random.default_rng(6).integers(0, 256, (max(rows) + 1, size), np.uint8)
    before, work = (
        tensor_descriptor("%d0", image, 0, source, "u8", size),
        f"@%first tcgen05.cp.cta_group::1.{shape} [%r280], %d0;",
    )
    before += f"or.b64 %d0, %d0, {5 << 49};" * (size == 16)  # Without a swizzle, a base offset means nothing.
    got = run_in_tensor_memory(shell, before, work, np.zeros((128, 512), np.uint8), image)["cells"]
    np.testing.assert_array_equal(got, np.pad(source[list(rows)], [(0, 0), (0, 512 - size)]))


CODES = {"f16": 0, "bf16": 1, "tf32": 2, "e4m3": 0, "e5m2": 1, "e2m3": 3, "e3m2": 4, "e2m1": 5, "u8": 0, "s8": 1}
A_COLUMN, SCALES_COLUMN = 64, 80
TCGEN05 = [
    ("f16", 128, "f16", "f16", "f32", 128, "", 0), ("f16", 64, "bf16", "bf16", "f32", 16, "transposed", 0),
    ("f16", 64, "f16", "f16", "f16", 64, "cells", 0), ("f16", 128, "f16", "f16", "f32", 32, "transposed", 0),
    ("tf32", 128, "tf32", "tf32", "f32", 128, "transposed", 0), ("tf32", 128, "tf32", "tf32", "f32", 32, "cells", 0),
    ("f8f6f4", 128, "e4m3", "e5m2", "f32", 64, "transposed", 0), ("f8f6f4", 64, "e2m1", "e3m2", "f16", 128, "", 0),
    ("i8", 128, "s8", "u8", "s32", 16, "", 0),
    ("mxf8f6f4.block_scale.scale_vec::1X", 128, "e2m1", "e4m3", "f32", 128, "cells", 1),
    ("mxf4.block_scale.block32", 128, "e2m1", "e2m1", "f32", 64, "", 2),
    ("mxf4nvf4.block_scale.block16", 128, "e2m1", "e2m1", "f32", 32, "cells", 4),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "m", "a_type", "b_type", "d_type", "width", "variant", "scales"), TCGEN05)
def test_tcgen05_mma(shell, kind, m, a_type, b_type, d_type, width, variant, scales):
    rng, image, cells, n = np.random.default_rng(7), np.zeros(SHARED_BYTES, np.uint8), np.zeros((128, 128), np.uint32), 64
    slot, flip = 4 if scales > 1 else max(8, BITS.get(a_type, 8)), variant == "transposed"
    lanes = np.arange(128) if m == 128 else 16 + offsets((16, 1), (4, 32))
    a, b, c = varied(rng, a_type, m, 256 // slot), varied(rng, b_type, n, 256 // slot), varied(rng, d_type, m, n)
    cells[lanes, :n] = encode(c, d_type)
    cells[lanes, A_COLUMN : A_COLUMN + 8] = in_slots(a, a_type, slot).view(np.uint32)
    before = tensor_descriptor("%d0", image, 0, a, a_type, width, flip, slot)
    before += tensor_descriptor("%d1", image, B_START, b, b_type, width, flip, slot)
    codes = (1, 1) if scales > 1 else (CODES[a_type], CODES[b_type])
    instruction = codes[0] << 7 | codes[1] << 10 | flip * 3 << 15 | n >> 3 << 17 | m >> 4 << 24
    if scales:
        scale_type, ids = "ue4m3" if scales == 4 else "ue8m0", (4 - scales, 1 if scales == 1 else 0)
        factors = varied(rng, scale_type, m + n, 4)
        cells[:, SCALES_COLUMN : SCALES_COLUMN + 6] = np.tile(
            encode(factors, scale_type).view(np.uint32).reshape(6, 32).T, (4, 1)
        )
        scaling = scale_type, *(of[:, i : i + scales] for of, i in zip(np.split(factors, [m]), ids))
        instruction |= ids[0] << 29 | ids[1] << 4 | (scale_type == "ue8m0") << 23
    else:
        scaling = ()
        instruction |= ["f16", "f32", "s32"].index(d_type) << 4
    work = f"""add.u32 %r282, %r280, {lanes[0] << 16}; mov.b32 %r283, {instruction:#x}; mov.pred %p0, 1;
        @%first tcgen05.mma.cta_group::1.kind::{kind} [%r282],
            {f"[%r282+{A_COLUMN}]" if variant == "cells" else "%d0"}, %d1, %r283,
            {f"[%r280+{SCALES_COLUMN}], [%r280+{SCALES_COLUMN + 4}]," if scales else ""} %p0;"""
    got = run_in_tensor_memory(shell, before, work, cells, image)["cells"]
    expected = product(100, "tcgen05", a, b, c, a_type, b_type, d_type, *scaling)
    np.testing.assert_array_equal(decode(got[lanes, :n].astype(f"u{BITS[d_type] // 8}"), d_type), expected)
    got[lanes, :n] = cells[lanes, :n]
    np.testing.assert_array_equal(got, cells)
