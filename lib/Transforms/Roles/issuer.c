// Gives a loop's sums to the issuer. Each accumulator becomes a channel to the workers:
//
//     issuer:   slot = wait(vacant);  MMAs into slot;  commit(full)
//     workers:  slot = wait(full);    read slot;       release(vacant)
//
// So the next sum is multiplied while the workers deal with this one: as soon as they have read it, or with
// two slots even sooner. What the workers prepare before the loop, such as attention's queries, is announced
// by one more signal.
#include "Transforms/Roles/roles.h"

Op after_commits(Op op) {
  while (kind_of(next_op(op)) == OP_COMMIT_MMA)
    op = next_op(op);
  return op;
}

static void share_with_roles(Value buffer, Value signals) {
  mlirOperationMoveAfter(definer(buffer), definer(signals));
  set_flag(definer(buffer), ATTR_CHANNEL);
}

static Queues open_accumulator(Compile *c, Op loop, const Sum *sum) {
  bool paired = has_attr(sum->mmas.at[0], ATTR_PAIRED);
  Queues queues = create_queues(c, loop, sum->slots, 1, (int)c->options.num_warps * (paired ? 2 : 1));
  if (paired) {
    set_flag(definer(queues.full), ATTR_EVERYWHERE);
    set_flag(definer(queues.vacant), ATTR_IN_LEADER);
  }
  share_with_roles(sum->buffer, queues.full);
  set_int(definer(sum->buffer), ATTR_SLOTS, sum->slots);
  return queues;
}

// The sums of single trips are over when their loop is, so a later loop can use the same channel.
static Queues join_accumulator(Compile *c, SumChannels *channels, Op loop, Sum *sum) {
  FOR_EACH_AT (channel, *channels)
    if (sum->per_trip && slot_count(channel->buffer) == sum->slots && !is_within(channel->loop, loop) &&
        !is_within(loop, channel->loop) && mlirTypeEqual(type_of(channel->buffer), type_of(sum->buffer))) {
      replace_op(definer(sum->buffer), channel->buffer);
      sum->buffer = channel->buffer;
      channel->loop = loop;
      return channel->queues;
    }
  Queues queues = open_accumulator(c, loop, sum);
  if (sum->per_trip)
    PUSH(c->arena, *channels, (SumChannel){sum->buffer, queues, loop});
  return queues;
}

// The issuer's side, around the ops from `first` to `last`.
static void fill_accumulator(Compile *c, const Sum *sum, Queues queues, Op first, Op last) {
  Value slot = wait_for_vacant_slot(before(c, first), queues);
  set_flag(assign_role(definer(slot), ROLE_ISSUER), ATTR_TENSOR_FENCE);
  FOR_EACH (mma, sum->mmas) {
    set_token(mma, queues.token);
    set_acc(mma, result_of(view_of_slot(before(c, mma), get_acc(mma), slot)));
  }
  assign_role(create_effect(after(c, after_commits(last)), OP_COMMIT_MMA, VALUES(queues.full)), ROLE_ISSUER);
}

// The workers' side. Naming the operands keeps their memory from being reused while the issuer has it.
static void take_accumulator(Cursor at, const Sum *sum, Queues queues) {
  ValueList finished = {0};
  FOR_EACH (mma, sum->mmas)
    FOR_EACH_OPERAND (value, all_operands(mma))
      if (is_in_memory(value))
        PUSH(at.c->arena, finished, buffer_of(value));
  Value slot = wait_for_full_slot(at, queues, finished);
  set_flag(definer(slot), ATTR_TENSOR_FENCE);
  give_slot(sum->buffer, parent_of(definer(slot)), slot);
  set_flag(create_effect(at, OP_RELEASE, VALUES(queues.vacant, slot)), ATTR_TENSOR_FENCE);
}

static void hand_over_trips(Compile *c, const Sum *sum, Queues queues) {
  Op last = sum->mmas.at[sum->mmas.count - 1];
  fill_accumulator(c, sum, queues, sum->mmas.at[0], last);
  take_accumulator(before(c, next_to_touch(next_op(last), sum->buffer)), sum, queues);
  note_switch(c, SWITCH_OVERLAP_SOFTMAX, loc_of(last), "this dot runs during the work of the trip before");
}

// The sum starts at zero instead, and each read adds the first value. A negative zero changes no number.
static void add_start_afterwards(Compile *c, const Sum *sum) {
  Value start = get_value(sum->start);
  bool is_float = ty_is_float(ty_of(start));
  FOR_EACH_USE_OF_VIEWS (use, sum->buffer) {
    if (kind_of(user_of(use)) != OP_READ)
      continue;
    Cursor at = after(c, user_of(use));
    Value read = result_of(user_of(use)), addend = start;
    if (!mlirTypeEqual(type_of(read), type_of(start)))
      addend = create_value(at, OP_CONVERT, type_of(read), VALUES(start));
    Value total = create_binary(at, is_float ? OP_ADDF : OP_ADDI, addend, addend);
    replace_uses(read, total);
    set_lhs(definer(total), read);
  }
  Cursor at = before(c, sum->start);
  Shape shape = shape_of(start);
  MlirType plain = tensor_type(&shape, element_type(type_of(start)));
  Value zero = is_float ? create_float(at, plain, -0.0) : create_constant(at, plain, 0);
  set_value(sum->start, create_value(at, OP_MATERIALIZE, type_of(start), VALUES(zero)));
}

// Only the first trip's MMA overwrites the accumulator, so a loop of no trips leaves that to the workers.
static void start_at_zero(Cursor after_loop, Op loop, const Sum *sum) {
  Compile *c = after_loop.c;
  if (!is_zero(get_value(sum->start)))
    add_start_afterwards(c, sum);
  set_accumulates(sum->mmas.at[0], create_is_later_trip(before(c, sum->mmas.at[0]), loop));
  Op unless_run = create_if(after_loop, create_not(after_loop, create_runs(after_loop, loop)), 0, NULL);
  mlirOperationMoveBefore(sum->start,
                          create_effect(start_region(c, unless_run, REGION_THEN), OP_YIELD, 0, NULL));
}

// Adds to `prepared` if the workers write the first value.
static void hand_over_loop(Compile *c, Op loop, const Sum *sum, Queues queues, ValueList *prepared) {
  if (!sum->starts_at_zero) {
    Cursor at = before(c, sum->start);
    set_view(sum->start, result_of(view_of_slot(at, get_view(sum->start), create_i32(at, 0))));
    PUSH(c->arena, *prepared, get_view(sum->start));
  }
  fill_accumulator(c, sum, queues, loop, loop);
  Cursor at = after(c, after_commits(loop));
  take_accumulator(at, sum, queues);
  if (sum->starts_at_zero)
    start_at_zero(at, loop, sum);
}

// The operands that no channel brings.
static void list_prepared(Compile *c, Op loop, const Sum *sum, ValueList *prepared) {
  FOR_EACH (mma, sum->mmas)
    for (int i = 0; i < operand_count(mma); i++) {
      Value view = operand(mma, i);
      if (is_in_memory(view) && input_at(mma, i) != IN_ACC && !get_slot(definer(view)).ptr)
        PUSH(c->arena, *prepared, result_of(copy_op(before(c, loop), definer(view))));
    }
}

// Only for a loop that runs, since nothing else would keep the workers from signalling twice in a row.
static void announce(Compile *c, Op loop, ValueList views) {
  Value signals = create_signals(c, loop, 1);
  set_int(definer(signals), ATTR_ARRIVALS, c->options.num_warps);
  Cursor at = before(c, loop);
  Value runs = create_runs(at, loop);
  Op release = create_effect(at, OP_RELEASE, VALUES(signals, (Value){0}, runs));
  set_flag(release, ATTR_PROXY_FENCE);
  set_flag(release, ATTR_TENSOR_FENCE);
  FOR_EACH (view, views) {
    add_to_views(release, view);
    if (!has_attr(definer(buffer_of(view)), ATTR_CHANNEL))
      share_with_roles(buffer_of(view), signals);
  }
  Cursor inside = start_region(c, create_if(at, runs, 0, NULL), REGION_THEN);
  Value slot = wait_for_vacant_slot(inside, (Queues){.vacant = signals});
  set_flag(assign_role(definer(slot), ROLE_ISSUER), ATTR_TENSOR_FENCE);
  create_effect(inside, OP_YIELD, 0, NULL);
}

void hand_to_issuer(Compile *c, const Feed *feed, SumChannels *channels) {
  ValueList prepared = {0};
  FOR_EACH_AT (sum, feed->sums) {
    list_prepared(c, feed->loop, sum, &prepared);
    Queues queues = join_accumulator(c, channels, feed->loop, sum);
    if (sum->per_trip)
      hand_over_trips(c, sum, queues);
    else
      hand_over_loop(c, feed->loop, sum, queues, &prepared);
    if (sum->slots > 1)
      note_switch(c, SWITCH_DOUBLE_ACCUMULATOR, loc_of(sum->mmas.at[0]),
                  "each %s while the next is multiplied",
                  sum->per_trip ? "trip's sum is read" : "tile is stored");
  }
  if (prepared.count)
    announce(c, feed->loop, prepared);
}
