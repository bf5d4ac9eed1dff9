// Turns the loads of loops into channels from the loader. For each group of loads, a trip becomes
//
//     loader:   slot = wait(vacant);  load into slot, which signals `full`
//     workers:  slot = wait(full);    use slot;  release(vacant)
//
// The release is first put beside the wait. It sinks to the slot's last reader once the MMAs have their own
// waits.
#include "Transforms/Roles/roles.h"

// The loads that one MMA reads, which share their signals.
typedef struct {
  const Feed *feed;
  Op mma;
  OpList producers;
  ValueList buffers;
  bool is_late, multicast;
  Op first_reader;              // Among the workers. Null if they have no need of it.
  Op first_issued, last_issued; // Null if the issuer has none.
} Group;

typedef struct {
  Group first;
  OpList loops; // That use it, one after another.
  Queues queues;
} Channel;

typedef VEC(Group) Groups;
typedef VEC(Channel) Channels;

static bool copies(const Group *group) { return kind_of(group->producers.at[0]) == OP_COPY; }

static bool is_issued(Op op) { return int_attr(op, ATTR_ROLE, ROLE_WORKERS) == ROLE_ISSUER; }

static Op earlier(Op op, Op other) { return is_null(other) || comes_before(op, other) ? op : other; }

// The workers wait for a load that an inner loop's issuer reads, since that loop may have no trips, and they
// must not reuse the memory before it has arrived.
static void add_readers(Group *group, Op producer) {
  FOR_EACH_USE_OF_VIEWS (use, buffer_filled_by(producer)) {
    Op user = user_of(use), place = ancestor_in(block_of(producer), user);
    if (same_op(user, producer))
      continue;
    if (!is_issued(place))
      group->first_reader = earlier(place, group->first_reader);
    if (!is_issued(user))
      continue;
    group->first_issued = earlier(place, group->first_issued);
    if (is_null(group->last_issued) || comes_before(group->last_issued, place))
      group->last_issued = place;
  }
  if (is_null(group->first_reader) && is_null(group->first_issued))
    group->first_reader = terminator(block_of(producer));
}

static Groups group_by_mma(Compile *c, const Feed *feed) {
  Groups groups = {0};
  FOR_EACH (producer, feed->producers) {
    Value buffer = buffer_filled_by(producer);
    Op mma = next_to_touch(next_op(producer), buffer);
    bool is_late = same_op(mma, feed->late);
    while (!is_null(mma) && kind_of(mma) != OP_MMA)
      mma = next_op(mma);
    Group *group = NULL;
    FOR_EACH_AT (other, groups)
      if (same_op(other->mma, mma) && other->is_late == is_late && is_close(other->producers.at[0], producer))
        group = other;
    if (!group) {
      PUSH(c->arena, groups, (Group){.feed = feed, .mma = mma, .is_late = is_late});
      group = &groups.at[groups.count - 1];
    }
    PUSH(c->arena, group->producers, producer);
    PUSH(c->arena, group->buffers, buffer);
    group->multicast |= feed->multicast && has_attr(producer, MARK_COMMON);
    add_readers(group, producer);
  }
  return groups;
}

static int takers_of(const Compile *c, const Group *group) {
  return (is_null(group->first_reader) ? 0 : (int)c->options.num_warps) +
         (is_null(group->first_issued) ? 0 : 1);
}

// Loops that follow one another share a ring, so that the loader runs on from one into the next.
static bool can_share(const Compile *c, const Channel *channel, const Group *group) {
  const Group *first = &channel->first;
  bool alike = first->feed->slots == group->feed->slots && first->buffers.count == group->buffers.count &&
               takers_of(c, first) == takers_of(c, group) && first->feed->paired == group->feed->paired &&
               first->multicast == group->multicast;
  for (size_t i = 0; alike && i < group->buffers.count; i++)
    alike = mlirTypeEqual(type_of(first->buffers.at[i]), type_of(group->buffers.at[i]));
  for (size_t i = 0; alike && i < channel->loops.count; i++)
    alike = !is_within(channel->loops.at[i], group->feed->loop) &&
            !is_within(group->feed->loop, channel->loops.at[i]);
  return alike;
}

static Channel new_channel(Compile *c, const Group *group) {
  int fillers = copies(group) ? WARPGROUP << LANE_BITS : (int)group->producers.count;
  Queues queues = create_queues(c, group->feed->loop, group->feed->slots, fillers, takers_of(c, group));
  if (group->feed->paired) {
    set_flag(definer(queues.vacant), ATTR_EVERYWHERE);
    set_flag(definer(queues.full), ATTR_IN_LEADER);
  } else if (group->multicast) {
    set_flag(definer(queues.vacant), ATTR_ALSO_IN_LEADER);
  }
  FOR_EACH (buffer, group->buffers) {
    mlirOperationMoveAfter(definer(buffer), definer(queues.full));
    set_int(definer(buffer), ATTR_SLOTS, group->feed->slots);
    set_flag(definer(buffer), ATTR_CHANNEL);
  }
  return (Channel){*group, {0}, queues};
}

static Queues join_channel(Compile *c, Channels *channels, Group *group) {
  size_t number = 0;
  while (number < channels->count && !can_share(c, &channels->at[number], group))
    number++;
  if (number == channels->count)
    PUSH(c->arena, *channels, new_channel(c, group));
  Channel *channel = &channels->at[number];
  for (size_t i = 0; channel->loops.count && i < group->buffers.count; i++)
    replace_op(definer(group->buffers.at[i]), channel->first.buffers.at[i]);
  group->buffers = channel->first.buffers;
  PUSH(c->arena, channel->loops, group->feed->loop);
  return channel->queues;
}

static void signal_by_tma(Compile *c, const Group *group, Op load, Queues queues) {
  Op own_signals = definer(get_signals(load));
  set_signals(load, queues.full);
  mlirOperationDestroy(own_signals);
  if (!group->multicast || !has_attr(load, MARK_COMMON))
    return;
  set_flag(load, ATTR_MULTICAST);
  note_switch(c, SWITCH_MULTICAST, loc_of(load), "one load serves all %u blocks", cluster_size(c));
}

static void fill(Compile *c, const Group *group, Queues queues) {
  Op last = group->producers.at[group->producers.count - 1];
  Value slot = wait_for_vacant_slot(before(c, group->producers.at[0]), queues);
  assign_role(definer(slot), ROLE_LOADER);
  FOR_EACH (producer, group->producers) {
    assign_role(producer, ROLE_LOADER);
    set_token(producer, queues.token);
    set_view(producer, result_of(view_of_slot(before(c, producer), get_view(producer), slot)));
    if (copies(group))
      continue;
    signal_by_tma(c, group, producer, queues);
    if (!same_op(producer, last))
      set_flag(producer, ATTR_MORE);
  }
  if (copies(group))
    assign_role(create_effect(after(c, last), OP_COMMIT_COPIES, VALUES(queues.full)), ROLE_LOADER);
}

// Whether some view with this slot is read by threads, or by the tensor cores.
static bool is_read(Value slot, bool asynchronously) {
  FOR_EACH_USE (of_slot, slot)
    FOR_EACH_USE (use, result_of(user_of(of_slot)))
      if ((completion_of(user_of(use)) != DONE_AT_ISSUE) == asynchronously)
        return true;
  return false;
}

static void take_by_issuer(Compile *c, const Group *group, Queues queues) {
  Value slot = wait_for_full_slot(before(c, group->first_issued), queues, group->buffers);
  assign_role(definer(slot), ROLE_ISSUER);
  if (copies(group))
    set_flag(definer(slot), ATTR_PROXY_FENCE);
  FOR_EACH_OF_KIND (mma, c, group->feed->loop, OP_MMA)
    for (int i = 0; is_issued(mma) && i < operand_count(mma); i++)
      FOR_EACH (buffer, group->buffers)
        if (same_value(buffer_of(operand(mma, i)), buffer))
          set_operand(mma, i, result_of(view_of_slot(before(c, mma), operand(mma, i), slot)));
  Op last = group->last_issued;
  if (kind_of(last) == OP_MMA && !get_signals(last).ptr)
    set_signals(last, queues.vacant);
  else
    assign_role(create_effect(after(c, last), OP_COMMIT_MMA, VALUES(queues.vacant)), ROLE_ISSUER);
}

static void take_by_workers(Compile *c, const Group *group, Queues queues) {
  Cursor at = before(c, group->first_reader);
  Value slot = wait_for_full_slot(at, queues, group->buffers);
  FOR_EACH (buffer, group->buffers)
    give_slot(buffer, group->feed->loop, slot);
  if (copies(group) && is_read(slot, true))
    set_flag(definer(slot), ATTR_PROXY_FENCE);
  bool by_threads = is_read(slot, false);
  Op release = create_effect(at, OP_RELEASE, VALUES(queues.vacant, slot));
  if (by_threads)
    set_flag(release, copies(group) ? ATTR_WARP_SYNC : ATTR_PROXY_FENCE);
}

static void open_feed(Compile *c, Channels *channels, const Feed *feed) {
  if (feed->paired)
    pair_blocks(c, feed->producers, feed->sums.at[0].mmas.at[0]);
  Groups groups = group_by_mma(c, feed);
  FOR_EACH_AT (group, groups) {
    Queues queues = join_channel(c, channels, group);
    fill(c, group, queues);
    if (!is_null(group->first_issued))
      take_by_issuer(c, group, queues);
    if (!is_null(group->first_reader))
      take_by_workers(c, group, queues);
  }
}

void open_channels(Compile *c, Feeds feeds) {
  FOR_EACH_AT (feed, feeds)
    FOR_EACH_AT (sum, feed->sums)
      FOR_EACH (mma, sum->mmas)
        assign_role(mma, ROLE_ISSUER);
  Channels channels = {0};
  FOR_EACH_AT (feed, feeds)
    open_feed(c, &channels, feed);
  SumChannels accumulators = {0};
  FOR_EACH_AT (feed, feeds)
    hand_to_issuer(c, feed, &accumulators);
}

static bool finishes_with(Op op, Value buffer) {
  if (!is_wait(op) || is_channel_wait(op))
    return false;
  FOR_EACH_OPERAND (finished, get_buffers(op))
    if (same_value(finished, buffer))
      return true;
  return false;
}

// The op in `block` after which `user` has done with the buffer. If `user` is an MMA that runs on into the
// next trip, that is so only then.
static Op end_of_use(MlirBlock block, Op user, Value buffer) {
  Op op = ancestor_in(block, user);
  if (completion_of(op) == DONE_AT_ISSUE)
    return last_wait_after(op);
  if (!has_attr(op, ATTR_LAGS)) {
    Op wait = op;
    while (!finishes_with(wait, buffer) || !is_done_after(op, wait))
      wait = next_op(wait);
    return wait;
  }
  FOR_EACH_OP (wait, block)
    if (finishes_with(wait, buffer) && has_attr(wait, ATTR_LAGS))
      op = wait;
  return op;
}

// A wait that lags is on the next trip, and so later than any that does not.
static bool ends_later(Op op, Op other) {
  if (has_attr(op, ATTR_LAGS) != has_attr(other, ATTR_LAGS))
    return has_attr(op, ATTR_LAGS);
  return comes_before(other, op);
}

// Null if nothing uses the slot.
static Op end_of_slot(MlirBlock block, Value slot) {
  Op last = {0};
  FOR_EACH_USE (of_slot, slot) {
    Op view = user_of(of_slot);
    if (kind_of(view) != OP_VIEW)
      continue;
    FOR_EACH_USE (use, result_of(view)) {
      Op end = end_of_use(block, user_of(use), get_buffer(view));
      if (is_null(last) || ends_later(end, last))
        last = end;
    }
  }
  return last;
}

static void sink_release(Compile *c, Op release) {
  Op last = end_of_slot(block_of(release), get_slot(release));
  set_slot(release, (Value){0});
  if (is_null(last))
    return;
  mlirOperationMoveAfter(release, last);
  if (!has_attr(last, ATTR_LAGS))
    return;
  // Each trip now gives back the slot of the trip before, so the last one's is left for after the loop.
  Op loop = parent_of(release), final = copy_op(after(c, last_wait_after(loop)), release);
  set_condition(final, create_runs(before(c, final), loop));
  set_condition(release, create_is_later_trip(before(c, release), loop));
}

void sink_releases(Compile *c, Op func) {
  FOR_EACH_OF_KIND (release, c, func, OP_RELEASE)
    if (get_slot(release).ptr)
      sink_release(c, release);
}
