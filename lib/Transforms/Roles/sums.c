// Which tcgen05 MMAs an issuer can take from the workers: those that need nothing that a trip computes.
//
// They are taken a *sum* at a time: an accumulator, with all the loop's MMAs that add to it. A sum either
// lasts the whole loop, as a matmul's does, or starts afresh on each trip, as attention's scores do. Either
// way the workers only read it once it is whole.
#include "Transforms/Roles/roles.h"

bool is_fed(OpList producers, Value buffer) {
  FOR_EACH (producer, producers)
    if (same_value(buffer_filled_by(producer), buffer))
      return true;
  return false;
}

Reason why_workers_must_wait(Compile *c, Op loop) {
  FOR_EACH_IN (op, c, loop)
    if (releases(op))
      return (Reason){"the loop tells other programs that its loads are over",
                      "sem=\"relaxed\", if it need not"};
  return NO_REASON;
}

static Reason why_not_issued(Op loop, OpList producers, Op mma) {
  if (!same_op(parent_of(mma), loop))
    return (Reason){"the dot is not done once on each trip", NULL};
  if (get_accumulates(mma).ptr)
    return (Reason){"the loop restarts the sum on some trips", NULL};
  for (MmaOperand which = MMA_A; which <= last_mma_operand(mma); which++) {
    Value buffer = buffer_of(mma_operand(mma, which));
    if (which != MMA_ACC && overwrites(loop, buffer) && !is_fed(producers, buffer))
      return (Reason){"an operand passes through registers on each trip", NULL};
  }
  return NO_REASON;
}

// Whether all that happens to the buffer, apart from the sum's MMAs, is a write before `first` and reads
// after `last`. Notes that write.
static bool is_only_started_and_read(Sum *sum, Op first, Op last) {
  bool is_read = false;
  FOR_EACH_USE_OF_VIEWS (use, sum->buffer) {
    Op user = user_of(use), place = ancestor_in(block_of(first), user);
    if (is_listed(sum->mmas, user))
      continue;
    if (kind_of(user) == OP_READ && comes_before(last, place))
      is_read = true;
    else if (kind_of(place) == OP_WRITE && is_null(sum->start) && comes_before(place, first))
      sum->start = place;
    else
      return false;
  }
  return is_read;
}

static bool is_whole_when_read(Op loop, Sum *sum) {
  Op first = sum->mmas.at[0], last = sum->mmas.at[sum->mmas.count - 1];
  if (sum->per_trip)
    return has_attr(first, ATTR_OVERWRITE) && is_only_started_and_read(sum, first, last) &&
           is_null(sum->start);
  return same_block(defining_block(sum->buffer), block_of(loop)) && !has_attr(first, ATTR_OVERWRITE) &&
         is_only_started_and_read(sum, loop, loop) && !is_null(sum->start);
}

static Reason examine(Op loop, OpList producers, Sum *sum) {
  FOR_EACH (mma, sum->mmas) {
    Reason obstacle = why_not_issued(loop, producers, mma);
    if (obstacle.cause)
      return obstacle;
  }
  if (!is_whole_when_read(loop, sum))
    return (Reason){"other work reads or changes the sum between its dots", NULL};
  return NO_REASON;
}

Sums sums_of(Compile *c, Op loop, OpList producers) {
  Sums sums = {0};
  FOR_EACH_OF_KIND (mma, c, loop, OP_MMA) {
    if (completion_of(mma) != DONE_AT_SIGNAL)
      continue;
    Value buffer = buffer_of(get_acc(mma));
    size_t number = 0;
    while (number < sums.count && !same_value(sums.at[number].buffer, buffer))
      number++;
    if (number == sums.count)
      PUSH(c->arena, sums, (Sum){.buffer = buffer, .per_trip = is_defined_in(loop, buffer)});
    PUSH(c->arena, sums.at[number].mmas, mma);
  }
  Reason for_all = sums.count ? why_workers_must_wait(c, loop) : NO_REASON;
  FOR_EACH_AT (sum, sums)
    sum->obstacle = for_all.cause ? for_all : examine(loop, producers, sum);
  return sums;
}

// At most a row or a column of it is ever in registers.
static bool is_made_of_vectors(Value tile) {
  Op op = definer(tile);
  if (class_of(op) != CLASS_ELEMENTWISE)
    return kind_of(op) == OP_BROADCAST || kind_of(op) == OP_SPLAT || kind_of(op) == OP_MATERIALIZE;
  FOR_EACH_OPERAND (value, all_operands(op))
    if (is_tensor(value) && !is_made_of_vectors(value))
      return false;
  return true;
}

// A narrower sum would be rounded differently enough to notice.
bool can_start_at_zero(const Sum *sum) {
  if (sum->per_trip || is_zero(get_value(sum->start)))
    return true;
  return ty_bits(ty_of(sum->buffer)) == 32 && is_made_of_vectors(get_value(sum->start));
}
