#include "Driver/limits.h"

enum { MAX_OPS = 50000, MAX_THREAD_WORK = 500000 };

bool check_op_count(Compile *c, Op module, size_t *count) {
  OpList ops = ops_in(c->arena, module);
  *count = ops.count;
  return ops.count <= MAX_OPS || fail(c, FAIL_DOES_NOT_FIT, loc_of(ops.at[MAX_OPS]),
                                      "the module has %zu ops, and the limit is %d", ops.count, MAX_OPS);
}

// The elements that one thread computes for the op.
static uint64_t thread_work(const Compile *c, Op op) {
  if (!result_count(op) || class_of(op) == CLASS_VIEW || class_of(op) == CLASS_PURE ||
      class_of(op) == CLASS_CONTROL)
    return 0;
  int bits = index_bits_of(result(op, 0)) - thread_bits(c);
  return UINT64_C(1) << (bits > 0 ? bits : 0);
}

bool check_thread_work(Compile *c, Op module) {
  OpList ops = ops_in(c->arena, module);
  uint64_t work = 0;
  for (size_t i = 0; i < ops.count; i++)
    if ((work += thread_work(c, ops.at[i])) > MAX_THREAD_WORK)
      return fail(
          c, FAIL_DOES_NOT_FIT, loc_of(ops.at[i]),
          "the kernel is too large: by here a thread computes more than the limit of %d values; use smaller tiles, more warps or a loop",
          MAX_THREAD_WORK);
  return true;
}
