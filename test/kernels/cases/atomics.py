"""Atomics: every operation, type, ordering and scope, and the protocols that kernels build from them."""

from __future__ import annotations

import numpy as np

from cases.language import jit, load_dense, offsets2, store_dense, store_rows, tl
from launch import NEWEST, bit_patterns, case, integers, launch, out, table, typed

TARGETS = (70, 80, 90)


@jit
def integer_updates_kernel(memory, x, old, n, N: tl.constexpr):
    i = tl.arange(0, N)
    p, value, live = memory + i, tl.load(x + i), i < n
    before = (
        tl.atomic_add(p, value, live), tl.atomic_and(p + N, value, live), tl.atomic_or(p + 2 * N, value, live),
        tl.atomic_xor(p + 3 * N, value, live), tl.atomic_max(p + 4 * N, value, live), tl.atomic_min(p + 5 * N, value, live),
        tl.atomic_xchg(p + 6 * N, value, live),
    )
    for row in tl.static_range(7):
        tl.store(old + row * n + i, before[row], live)


@case(["i32", 256], ["u32", 16], ["i64", 32], ["u64", 512], targets=TARGETS)
def atomic_integers(rng, dtype, size):
    """Where there are more threads than elements, each update must still happen once."""
    (m, x), n = bit_patterns(rng, (2, size), dtype), size - 3
    rows = {"add": m + x, "and": m & x, "or": m | x, "xor": m ^ x, "max": np.maximum(m, x), "min": np.minimum(m, x), "xchg": x}
    memory = table(dtype, {name: np.append(row[:n], m[n:]) for name, row in rows.items()}, before=m)
    return launch(integer_updates_kernel, memory, x, out([m[:n]] * 7), n, N=size)


@jit
def float_add_kernel(memory, x, old, n, N: tl.constexpr):
    i = tl.arange(0, N)
    value = tl.load(x + i)
    tl.store(old + i, tl.atomic_add(memory + i, value, i < n), i < n)
    tl.atomic_add(memory + N + i, value, i < n, sem="relaxed")


@case(*([dtype, n] for dtype in ("fp16", "bf16", "fp32", "fp64") for n in (1008, 1001)), targets=TARGETS)
def atomic_float_add(rng, dtype, n):
    m, x = integers(rng, (2, 1024), 100, dtype)
    return launch(float_add_kernel, out([np.append((m + x)[:n], m[n:])] * 2, dtype, m), x, out(m[:n]), n, N=1024)


@jit
def float_extremes_kernel(memory, x, N: tl.constexpr):
    i = tl.arange(0, N)
    value = tl.load(x + tl.program_id(0) * N + i)
    tl.atomic_max(memory + i, value)
    tl.atomic_min(memory + N + i, value)
    if tl.program_id(0) == 0:
        tl.atomic_xchg(memory + 2 * N + i, value)


@case("fp32", "fp64")
def atomic_float_extremes(rng, dtype):
    m, *x = integers(rng, (4, 64), 100, dtype)
    memory = table(dtype, {"max": np.max([m, *x], 0), "min": np.min([m, *x], 0), "xchg": x[0]}, before=m)
    return launch(float_extremes_kernel, memory, np.array(x), grid=(3,), N=64)


@jit
def scatter_add_kernel(totals, bins, x, N: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.atomic_add(totals + tl.load(bins + i), tl.load(x + i), sem="relaxed")
    tl.atomic_add(totals + 14 + tl.arange(0, 8)[None, :] + tl.zeros((4, 8), tl.int32), tl.load(x + offsets2(4, 8)))


@case("i32", "fp32", "fp16", "bf16", targets=TARGETS)
def atomic_collisions(rng, dtype):
    bins, x = rng.integers(0, 14, 768), integers(rng, 768, 2)
    totals = np.append(np.bincount(bins, x), 3 * x[:32].reshape(4, 8).sum(0))
    return launch(scatter_add_kernel, out(totals, dtype, 0), typed(bins, "i32"), typed(x, dtype), grid=(3,), N=256)


@jit
def tickets_kernel(counter, y, SEM: tl.constexpr, SCOPE: tl.constexpr):
    """Every thread must see the one ticket that its program drew."""
    for _ in range(2):
        ticket = tl.atomic_add(counter, 1, sem=SEM, scope=SCOPE)
        store_dense(y + ticket * 256, ticket + tl.arange(0, 256))


@case(["relaxed", "gpu"], ["acquire", "sys"], ["release", "gpu"], ["acq_rel", "cta"], targets=(70, 90))
def atomic_tickets(rng, ordering, scope):
    programs = 1 if scope == "cta" else 4
    y = out(np.arange(2 * programs)[:, None] + np.arange(256), "i32")
    return launch(tickets_kernel, out(2 * programs, "i32", 0), y, grid=(programs,), SEM=ordering, SCOPE=scope)


@jit
def shared_results_kernel(memory, y):
    """The old values of a small tensor are broadcast, so threads that did no update need them."""
    old = tl.atomic_add(memory + tl.arange(0, 8), 1)
    store_dense(y, old[:, None] + tl.arange(0, 64)[None, :] + tl.sum(old))


@case()
def atomic_results_broadcast(rng):
    m = integers(rng, 8, 100, "i32")
    return launch(shared_results_kernel, out(m + 1, before=m), out(m[:, None] + np.arange(64) + m.sum(), "i32"))


@jit
def compare_and_swap_kernel(memory, guesses, x, old, N: tl.constexpr):
    i = tl.arange(0, N)
    store_dense(old, tl.atomic_cas(memory + i, tl.load(guesses + i), tl.load(x + i), sem="relaxed"))


@case(["i32", 256], ["i64", 8], ["fp32", 32], ["i16", 128], ["fp16", 512], targets=(70, 90))
def atomic_cas(rng, dtype, n):
    m, guesses = integers(rng, (2, n), 1, dtype)
    x = integers(rng, n, 100, dtype)
    return launch(compare_and_swap_kernel, out(np.where(m == guesses, x, m), before=m), guesses, x, out(m), N=n)


@jit
def lock_kernel(lock, total, x, N: tl.constexpr):
    part = load_dense(x + tl.program_id(0) * N, (N,))
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    store_dense(total, load_dense(total, (N,)) + part)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@case(targets=TARGETS)
def spin_lock(rng):
    x = integers(rng, (6, 512), 100, "fp32")
    return launch(lock_kernel, out(0, "i32", 0), out(x.sum(0), before=0), x, grid=(6,), N=512)


@jit
def last_program_kernel(arrived, partial, total, x, N: tl.constexpr):
    """Whichever program arrives last adds up what all have stored."""
    pid = tl.program_id(0)
    store_dense(partial + pid * N, load_dense(x + pid * N, (N,)) * 2)
    tl.debug_barrier()
    if tl.atomic_add(arrived, 1, sem="acq_rel") == 3:
        store_dense(total, tl.sum(tl.load(partial + offsets2(4, N), cache_modifier=".cg"), 0))


@case()
def last_program_reduces(rng):
    x = integers(rng, (4, 256), 100, "i32")
    return launch(last_program_kernel, out(4, "i32", 0), out(x * 2), out(x.sum(0) * 2, "i32"), x, grid=(4,), N=256)


@jit
def atomic_copy_kernel(x, y, n, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.atomic_store(y + i, tl.atomic_load(x + i, i < n, sem="acquire"), i < n, sem="release", scope="sys")
    tl.atomic_store(y + n, tl.atomic_load(x, sem="relaxed", scope="cta"), sem="relaxed")


@case("i16", "fp32", "i64", releases=(NEWEST,))
def atomic_load_and_store(rng, dtype):
    x = integers(rng, 50, 100, dtype)
    return launch(atomic_copy_kernel, x, out(np.append(x, x[0])), 50, N=64)


@jit
def relay_kernel(turn, tickets, y, N: tl.constexpr):
    """Each program waits for the one that started before it."""
    place = tl.atomic_add(tickets, 1)
    tl.atomic_poll(turn, place)
    store_dense(y + (place + 1) * N, tl.flip(load_dense(y + place * N, (N,)), 0) + 1)
    tl.debug_barrier()
    tl.atomic_store(turn, place + 1, sem="release")


@case(releases=(NEWEST,))
def atomic_poll_relay(rng):
    x = integers(rng, 256, 100, "i32")
    y = out([x, x[::-1] + 1, x + 2, x[::-1] + 3], before=x)
    return launch(relay_kernel, out(3, "i32", 0), out(3, "i32", 0), y, grid=(3,), N=256)


@jit
def timeout_kernel(flags, y):
    store_rows(y, (tl.atomic_poll(flags, 5, timeout_ns=2000), tl.atomic_poll(flags + 1, 5, sem="relaxed", timeout_ns=2000)))
    store_dense(y + 2, tl.atomic_poll(flags + tl.arange(0, 4), 5, timeout_ns=2000))


@case(releases=(NEWEST,))
def atomic_poll_timeout(rng):
    return launch(timeout_kernel, typed([5, 4, 5, 5], "i32"), out([1, 0, 1, 0, 1, 1], "i32"))
