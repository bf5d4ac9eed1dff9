"""The PTX of the microbenchmarks. It is written here, so that no compiler's choices are measured.

Each kernel takes `data`, `out`, `trips` and `mask`. It runs UNROLL steps in each trip of its loop. The first thread leaves in
`out` the cycles that its block spent there, and then a 32-bit result, by which the host knows that the work was done.
"""

UNROLL = 8
FIRST_WITH_WARP_MMA, WITH_WARPGROUP_MMA = 80, 90
OPERAND_BYTES = (64 + 256) * 128  # 64 steps of depth, of A and then of B.
SWIZZLE_ALIGNMENT = 1024


def kernel(name: str, before: str, steps: list[str], after: str = "") -> str:
    body = "\n  ".join(steps)
    return f"""
.visible .entry {name}(.param .u64 data, .param .u64 out, .param .u32 trips, .param .u32 mask) {{
  .reg .pred %p, %yes;
  .reg .b32 %trips, %mask, %result, %thread, %offset, %stride, %r<{4 * UNROLL}>;
  .reg .b64 %data, %out, %start, %end, %at, %d<8>;
  .reg .f32 %f<128>;
  ld.param.u64 %data, [data];
  ld.param.u64 %out, [out];
  ld.param.u32 %trips, [trips];
  ld.param.u32 %mask, [mask];
  mov.u32 %thread, %tid.x;
  mov.u32 %result, 0;
  {before}
  bar.sync 0;
  mov.u64 %start, %clock64;
AGAIN:
  .pragma "nounroll";
  {body}
  sub.u32 %trips, %trips, 1;
  setp.ne.u32 %p, %trips, 0;
  @%p bra AGAIN;
  {after}
  // No result has all its bits set, but ptxas must now finish every thread's work before the clock is read.
  setp.eq.u32 %p, %result, 0xffffffff;
  @%p st.global.u32 [%out + 12], %result;
  bar.sync 0;
  mov.u64 %end, %clock64;
  sub.u64 %end, %end, %start;
  mov.u32 %offset, %ctaid.x;
  or.b32 %offset, %offset, %thread;
  setp.eq.u32 %p, %offset, 0;
  @%p st.global.u64 [%out], %end;
  @%p st.global.u32 [%out + 8], %result;
  ret;
}}
"""


def chase_global() -> str:
    """Each address holds the next. The result is the last one's offset."""
    after = "sub.u64 %at, %at, %data; cvt.u32.u64 %result, %at;"
    return kernel("chase_global", "mov.u64 %at, %data;", ["ld.global.cg.u64 %at, [%at];"] * UNROLL, after)


def chase_shared() -> str:
    """A word holds its own address. The result is 1 if it still did at the end."""
    before = "mov.u32 %r0, room; mov.u32 %r1, %r0; st.volatile.shared.u32 [%r0], %r0;"
    after = "setp.eq.u32 %p, %r0, %r1; selp.u32 %result, 1, 0, %p;"
    return kernel("chase_shared", before, ["ld.volatile.shared.u32 %r0, [%r0];"] * UNROLL, after)


def stream() -> str:
    """The grid reads consecutive bytes past L1, 16 to a thread, round and round within `mask`. The result is their words' sum."""
    before = """mov.u32 %r0, %ntid.x; mov.u32 %r1, %ctaid.x; mov.u32 %r2, %nctaid.x;
  mad.lo.u32 %offset, %r0, %r1, %thread; shl.b32 %offset, %offset, 4;
  mul.lo.u32 %stride, %r0, %r2; shl.b32 %stride, %stride, 4;"""
    loads = [
        "and.b32 %offset, %offset, %mask; cvt.u64.u32 %at, %offset; add.u64 %at, %at, %data; add.u32 %offset, %offset, %stride; "
        f"ld.global.cg.v4.u32 {registers('%r', 4 * step, 4)}, [%at];"
        for step in range(UNROLL)
    ]
    return kernel("stream", before, loads + [f"add.u32 %result, %result, %r{word};" for word in range(4 * UNROLL)])


def registers(prefix: str, first: int, count: int) -> str:
    return "{" + ", ".join(f"{prefix}{first + index}" for index in range(count)) + "}"


def zeroed(count: int) -> str:
    return " ".join(f"mov.f32 %f{index}, 0f00000000;" for index in range(count))


def summed(count: int) -> str:
    """The bits of the sum of the accumulators are the result."""
    return " ".join(f"add.f32 %f0, %f0, %f{index};" for index in range(1, count)) + " mov.b32 %result, %f0;"


def warp_mma(name: str, chains: int) -> str:
    """With one chain, each MMA waits for the last. Each chain has a B of its own, so that none can stand for another."""
    loads = " ".join(f"ld.global.u32 %r{word}, [%at + {128 * word}];" for word in range(4 + 2 * chains))
    before = f"and.b32 %offset, %thread, 31; mul.wide.u32 %at, %offset, 4; add.u64 %at, %at, %data; {loads} {zeroed(4 * chains)}"
    steps = []
    for step in range(UNROLL):
        sums, a, b = registers("%f", step % chains * 4, 4), registers("%r", 0, 4), registers("%r", 4 + step % chains * 2, 2)
        steps.append(f"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {sums}, {a}, {b}, {sums};")
    return kernel(name, before, steps, summed(4 * chains))


def warpgroup_mma() -> str:
    """Each warpgroup multiplies 64x16 by 16x256 from shared memory, as the best matmuls do."""
    swizzled_rows = 1 << 62 | 1024 >> 4 << 32 | 1 << 16  # A descriptor without its address: 128-byte rows, in groups of 8.
    starts = [*range(0, 128, 32), *range(64 * 128, 65 * 128, 32)]
    descriptors = " ".join(f"add.u64 %d{index}, %at, {swizzled_rows + (start >> 4)};" for index, start in enumerate(starts))
    before = f"""mov.u32 %r0, room; add.u32 %r0, %r0, {SWIZZLE_ALIGNMENT - 1}; and.b32 %r0, %r0, {-SWIZZLE_ALIGNMENT};
  shl.b32 %offset, %thread, 2; mov.u32 %stride, %ntid.x; shl.b32 %stride, %stride, 2;
FILL:
  cvt.u64.u32 %at, %offset; add.u64 %at, %at, %data; ld.global.u32 %r1, [%at];
  add.u32 %r2, %r0, %offset; st.shared.u32 [%r2], %r1;
  add.u32 %offset, %offset, %stride; setp.lt.u32 %p, %offset, {OPERAND_BYTES};
  @%p bra FILL;
  fence.proxy.async;
  and.b32 %r0, %r0, 0x3ffff; shr.u32 %r0, %r0, 4; cvt.u64.u32 %at, %r0; {descriptors}
  setp.eq.u32 %yes, %result, 0; {zeroed(128)}"""
    multiply = f"wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {registers('%f', 0, 128)}"
    products = [f"{multiply}, %d{step % 4}, %d{4 + step % 4}, %yes, 1, 1, 0, 0;" for step in range(UNROLL)]
    steps = ["wgmma.fence.sync.aligned;", *products, "wgmma.commit_group.sync.aligned;", "wgmma.wait_group.sync.aligned 1;"]
    return kernel("warpgroup_mma", before, steps, f"wgmma.wait_group.sync.aligned 0; {summed(128)}")


def module(cc: int, target: str, ptx_version: int) -> str:
    header = f".version {ptx_version / 10:.1f}\n.target {target}\n.address_size 64\n.extern .shared .align 16 .b8 room[];\n"
    kernels = [".visible .entry empty() { ret; }", chase_global(), chase_shared(), stream()]
    if cc >= FIRST_WITH_WARP_MMA:
        kernels += [warp_mma("warp_mma_chain", 1), warp_mma("warp_mma", UNROLL)]
    if cc == WITH_WARPGROUP_MMA:
        kernels.append(warpgroup_mma())
    return header + "".join(kernels)
