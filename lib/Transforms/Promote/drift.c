// A tile that fails its test at run time is moved hundreds of times more slowly. So unasked, a load is
// promoted only if one test before the loops holds for all their trips, and if nothing in the source says
// that it fails.
#include "Transforms/Promote/promote.h"

enum { ALL_BITS = 64, MOST_DEPTH = 12 };

static bool only_resizes(Op op) {
  return kind_of(op) == OP_EXTSI || kind_of(op) == OP_EXTUI || kind_of(op) == OP_TRUNCI;
}

// How many of its lowest bits are surely zero.
static int low_zeros(Value value, int depth) {
  Op op = definer(value);
  int64_t number;
  if (constant_bits(value, &number))
    return number ? __builtin_ctzll((uint64_t)number) : ALL_BITS;
  if (depth && only_resizes(op))
    return low_zeros(operand(op, 0), depth - 1);
  if (depth && kind_of(op) == OP_MULI)
    return low_zeros(get_lhs(op), depth - 1) + low_zeros(get_rhs(op), depth - 1);
  if (depth && (kind_of(op) == OP_ADDI || kind_of(op) == OP_SUBI))
    return min_int(low_zeros(get_lhs(op), depth - 1), low_zeros(get_rhs(op), depth - 1));
  return 0;
}

static int steady_bits(Op outermost, Value value, int depth);

// Of a loop's counter, or of a value that it carries and advances.
static int steady_bits_of_argument(Op outermost, Value value, int depth) {
  Op loop = owner_of(value);
  if (kind_of(loop) != OP_FOR)
    return 0;
  if (same_value(value, counter_of(loop)))
    return min_int(steady_bits(outermost, get_lower_bound(loop), depth), low_zeros(get_step(loop), depth));
  int index = carried_number(value), at_first = steady_bits(outermost, carried_first(loop, index), depth);
  Op next = definer(carried_next(loop, index));
  if (kind_of(next) == OP_ADDPTR && same_value(get_ptr(next), value))
    return min_int(at_first, low_zeros(get_offset(next), depth) + log2_of(pointee_bytes(value)));
  if (kind_of(next) == OP_ADDI && same_value(get_lhs(next), value))
    return min_int(at_first, low_zeros(get_rhs(next), depth));
  return 0;
}

// How many of a scalar's lowest bits are the same on every trip. Pointers count in bytes.
static int steady_bits(Op outermost, Value value, int depth) {
  Op op = definer(value);
  if (!is_defined_in(outermost, value) || kind_of(op) == OP_CONSTANT)
    return ALL_BITS;
  if (!depth--)
    return 0;
  if (is_null(op))
    return steady_bits_of_argument(outermost, value, depth);
  if (only_resizes(op))
    return steady_bits(outermost, operand(op, 0), depth);
  if (kind_of(op) == OP_ADDPTR)
    return min_int(steady_bits(outermost, get_ptr(op), depth),
                   steady_bits(outermost, get_offset(op), depth) + log2_of(pointee_bytes(value)));
  if (kind_of(op) != OP_ADDI && kind_of(op) != OP_SUBI && kind_of(op) != OP_MULI)
    return 0;
  int left = steady_bits(outermost, get_lhs(op), depth), right = steady_bits(outermost, get_rhs(op), depth);
  if (kind_of(op) != OP_MULI)
    return min_int(left, right);
  return min_int(left + low_zeros(get_rhs(op), depth), right + low_zeros(get_lhs(op), depth));
}

// If the parameters are positive.
static bool is_negative(Value value) {
  Op op = definer(value);
  int64_t number;
  if (constant_bits(value, &number))
    return number < 0;
  if (only_resizes(op))
    return is_negative(operand(op, 0));
  if (kind_of(op) == OP_MULI)
    return is_negative(get_lhs(op)) != is_negative(get_rhs(op));
  return kind_of(op) == OP_SUBI && is_zero(get_lhs(op));
}

Reason why_tiles_may_misfit(const Candidate *load) {
  if (is_negative(load->box.strides[load->rows]))
    return (Reason){"its rows run backwards", NULL};
  if (load->alignment != ALIGNED_PERHAPS)
    return NO_REASON;
  if (!load->starts_aligned.ptr)
    return (Reason){"whether it is aligned cannot be told before the loop", "tl.multiple_of"};
  if (steady_bits(outermost_loop(load->access), load->box.corner, MOST_DEPTH) < log2_of(VECTOR_BYTES))
    return (Reason){"it may be aligned on some trips and not on others", "steps of 16 bytes"};
  return NO_REASON;
}
