// Puts a barrier between any two accesses to shared or tensor memory by which one thread could disturb
// another, and gives it the fences that they need.
//
// It walks the kernel forwards, with a few flags for each buffer, scratch area and queue of signals: whether
// it has been read or written since the last barrier. An access that conflicts with the flags of anything
// that shares its bytes gets a barrier before it, which clears them all. A loop is walked until the flags at
// its head stop changing.
//
// TMA and the tensor cores see threads' accesses only after a barrier with a fence, so a second pair of flags
// outlasts the barriers that have none.
//
// An asynchronous op is checked when it is issued, and counts as an access once it has been waited for. That
// those in flight use different slots is the pipeline pass's business.
#include "Transforms/Memory/place_sync.h"

#include "Analysis/scratch.h"
#include "IR/rewrite.h"
#include "Mma/mma.h"
#include "Transforms/Order/order.h"
#include "Transforms/passes.h"

#include <string.h>

// What has happened to a resource since the last barrier, and since the last one with the right fence.
enum {
  READ = 1,
  WRITTEN = 2,
  ACCESSED = READ | WRITTEN,
  UNFENCED_SHIFT = 2,
  UNFENCED = ACCESSED << UNFENCED_SHIFT
};

typedef struct {
  enum { OF_SHARED_MEMORY, OF_TENSOR_MEMORY, OF_SIGNALS } space;
  int start, end;
  BitMap copiers; // For a buffer that cp.async fills: from a thread and a register to an offset in a slot.
} Resource;

// What came of a walk through an inner loop that left it as it was. Without these, the walks to a fixed point
// would multiply with each level of loops.
typedef struct {
  const uint8_t *flags; // After the loop.
  Op needy;             // Null if no op needed a barrier.
} Walk;

typedef struct {
  Compile *c;
  VEC(Resource) resources;
  Map numbers;  // From an op to its resource.
  Map *walks;   // From a loop to a Map, from the flags before it and `probing`, to a Walk.
  bool probing; // Only say whether a barrier would be needed.
  bool changed;
  Op needy; // The last op that needed one.
} Sync;

typedef struct {
  uint8_t *flags;  // For each resource.
  Op last_barrier; // If it is on every path here.
} State;

typedef enum { BY_THREADS, BY_ASYNC_PROXY } Agent;

static BitMap copiers_of(const Compile *c, Value buffer) {
  FOR_EACH_USE (of_buffer, buffer) {
    Op view = user_of(of_buffer), copy = kind_of(view) == OP_VIEW ? only_user(result_of(view)) : view;
    if (kind_of(copy) != OP_COPY)
      continue;
    Layout layout = layout_of(c, get_ptr(copy));
    BitMap placement = placement_of(result_of(view));
    Layout offsets = layout_map(&layout, &placement);
    for (int bit = 0; bit < offsets.reg.bits; bit++)
      bitmap_push(&offsets.thread, offsets.reg.image[bit]);
    return offsets.thread;
  }
  return (BitMap){0};
}

static void add_resource(Sync *s, Op op) {
  int64_t offset = int_attr(op, ATTR_OFFSET, 0);
  Resource resource;
  if (kind_of(op) == OP_ALLOC)
    resource =
        (Resource){.space = space_of(result_of(op)) == SPACE_TENSOR ? OF_TENSOR_MEMORY : OF_SHARED_MEMORY,
                   .start = (int)offset,
                   .end = (int)(offset + int_attr(op, ATTR_SLOTS, 1) * int_attr(op, ATTR_SLOT_SIZE, 0)),
                   .copiers = copiers_of(s->c, result_of(op))};
  else if (kind_of(op) == OP_SIGNALS)
    resource = (Resource){.space = OF_SIGNALS, .start = (int)offset, .end = (int)offset + 1};
  else
    return;
  map_set(&s->numbers, op.ptr, arena_copy(s->c->arena, &s->resources.count, sizeof(size_t)));
  PUSH(s->c->arena, s->resources, resource);
  if (!has_attr(op, ATTR_TENSOR_OFFSET))
    return;
  // The columns to which its scales are copied are the next resource.
  int start = (int)int_attr(op, ATTR_TENSOR_OFFSET, 0);
  PUSH(s->c->arena, s->resources,
       (Resource){.space = OF_TENSOR_MEMORY,
                  .start = start,
                  .end = start + slot_count(result_of(op)) * columns_for_scales(result_of(op))});
}

static void add_scratch(Sync *s, Op op) {
  int start = (int)int_attr(op, MARK_SCRATCH, -1);
  if (start < 0)
    return;
  map_set(&s->numbers, op.ptr, arena_copy(s->c->arena, &s->resources.count, sizeof(size_t)));
  PUSH(s->c->arena, s->resources,
       (Resource){.space = OF_SHARED_MEMORY,
                  .start = start,
                  .end = start + (int)int_attr(op, MARK_SCRATCH_BYTES, 0)});
}

static size_t resource_number(const Sync *s, const void *key) {
  return *(const size_t *)map_get(&s->numbers, key);
}
static size_t resource_of(const Sync *s, Value value) {
  return resource_number(s, definer(buffer_of(value)).ptr);
}

static State copy_state(const Sync *s, const State *state) {
  return (State){arena_copy(s->c->arena, state->flags, s->resources.count), {0}};
}

static bool join_into(const Sync *s, State *into, const State *from) {
  bool grew = false;
  for (size_t i = 0; i < s->resources.count; i++) {
    grew |= (from->flags[i] & ~into->flags[i]) != 0;
    into->flags[i] |= from->flags[i];
  }
  into->last_barrier = (Op){0};
  return grew;
}

// Clears the flags of all that a barrier with these fences orders.
static void forget(const Sync *s, State *state, bool proxy_fence, bool tensor_fence) {
  for (size_t i = 0; i < s->resources.count; i++) {
    bool is_fenced = s->resources.at[i].space == OF_TENSOR_MEMORY ? tensor_fence : proxy_fence;
    state->flags[i] &= is_fenced ? 0 : UNFENCED;
  }
}

// `barrier` is null for one that is part of another op, and so has no fences.
static void pass_barrier(const Sync *s, State *state, Op barrier) {
  forget(s, state, barrier.ptr && has_attr(barrier, ATTR_PROXY_FENCE),
         barrier.ptr && has_attr(barrier, ATTR_TENSOR_FENCE));
  state->last_barrier = barrier;
}

// What must come before an op.
typedef struct {
  bool barrier, proxy_fence, tensor_fence;
} Need;

// Whether each byte that both have is copied by the same thread in both, so that their copies cannot race.
static bool have_same_copiers(const Resource *a, const Resource *b) {
  return a->copiers.bits && bitmap_equal(&a->copiers, &b->copiers) &&
         !((uint32_t)(a->start ^ b->start) & bitmap_span(&a->copiers));
}

static bool collide(const Resource *a, const Resource *b, bool both_write) {
  return a->space == b->space && a->start < b->end && b->start < a->end &&
         !(both_write && have_same_copiers(a, b));
}

static void check(const Sync *s, const State *state, size_t number, int access, Agent agent, Need *need) {
  const Resource *resource = &s->resources.at[number];
  int conflicting = access == READ ? WRITTEN : ACCESSED;
  for (size_t i = 0; i < s->resources.count; i++) {
    int flags = state->flags[i];
    if (!flags || !collide(resource, &s->resources.at[i], access == WRITTEN && !(flags & READ)))
      continue;
    bool tensor = resource->space == OF_TENSOR_MEMORY, unfenced = flags >> UNFENCED_SHIFT & conflicting;
    need->barrier |= (flags & conflicting) != 0;
    need->proxy_fence |= unfenced && !tensor && agent == BY_ASYNC_PROXY;
    need->tensor_fence |= unfenced && tensor;
  }
}

static void forget_walks_around(const Sync *s, Op barrier) {
  for (Op outer = parent_of(barrier); kind_of(outer) != OP_FUNC; outer = parent_of(outer))
    map_set(s->walks, outer.ptr, NULL);
}

static void satisfy(Sync *s, State *state, Op op, Need need) {
  if (!need.barrier && !need.proxy_fence && !need.tensor_fence)
    return;
  s->changed = true;
  s->needy = op;
  if (s->probing)
    return;
  Op barrier = state->last_barrier;
  if (need.barrier || is_null(barrier))
    barrier = create_effect(before(s->c, op), OP_SYNC, 0, NULL);
  if (need.proxy_fence)
    set_flag(barrier, ATTR_PROXY_FENCE);
  if (need.tensor_fence)
    set_flag(barrier, ATTR_TENSOR_FENCE);
  forget_walks_around(s, barrier);
  // A fence added to an earlier barrier does nothing for the accesses since.
  State since = copy_state(s, state);
  bool earlier = same_op(barrier, state->last_barrier);
  pass_barrier(s, state, barrier);
  for (size_t i = 0; earlier && i < s->resources.count; i++)
    if (since.flags[i] & ACCESSED)
      state->flags[i] = since.flags[i];
}

static void record(State *state, size_t number, int access, Agent agent) {
  state->flags[number] |= (uint8_t)(access | (agent == BY_THREADS ? access << UNFENCED_SHIFT : 0));
}

// Each element of tensor memory belongs to one thread, unless warps hold copies.
static bool is_private(const Sync *s, Op op) {
  if (is_per_thread(get_view(op)))
    return true;
  if (kind_of(op) != OP_READ && kind_of(op) != OP_WRITE)
    return false;
  Layout layout = layout_of(s->c, kind_of(op) == OP_READ ? result_of(op) : get_value(op));
  return space_of(get_view(op)) == SPACE_TENSOR && !bitmap_idle(&layout.thread);
}

static void access_by_threads(Sync *s, State *state, Op op, int access) {
  Need need = {0};
  size_t number = resource_of(s, get_view(op));
  uint8_t own = state->flags[number];
  if (is_private(s, op))
    state->flags[number] = 0;
  check(s, state, number, access, BY_THREADS, &need);
  state->flags[number] = own;
  satisfy(s, state, op, need);
  if (kind_of(op) != OP_COPY)
    record(state, number, access, BY_THREADS);
}

// An MMA, a commit, or a TMA load or store.
static void issue(Sync *s, State *state, Op op) {
  Need need = {0};
  Agent agent = kind_of(op) == OP_MMA && completion_of(op) == DONE_AT_ISSUE ? BY_THREADS : BY_ASYNC_PROXY;
  Value signals = find_input(op, IN_SIGNALS);
  need.barrier = signals.ptr && state->flags[resource_of(s, signals)] & READ;
  for (int i = 0; i < operand_count(op); i++) {
    if (!is_in_memory(operand(op, i)))
      continue;
    bool writes = kind_of(op) == OP_TMA_LOAD || input_at(op, i) == IN_ACC;
    check(s, state, resource_of(s, operand(op, i)), writes ? WRITTEN : READ, agent, &need);
    if (kind_of(op) == OP_MMA && has_attr(definer(buffer_of(operand(op, i))), ATTR_TENSOR_OFFSET))
      check(s, state, resource_of(s, operand(op, i)) + 1, WRITTEN, agent, &need);
  }
  satisfy(s, state, op, need);
  bool is_done = agent == BY_THREADS || (kind_of(op) == OP_TMA_STORE && !get_token(op).ptr);
  if (!is_done)
    return;
  FOR_EACH_OPERAND (value, all_operands(op))
    if (is_in_memory(value))
      record(state, resource_of(s, value), READ, agent);
}

// Scratch is written, then read after a barrier of the op's own. Only one warp builds a tensor map.
static void visit_scratch(Sync *s, State *state, Op op) {
  size_t number = resource_number(s, op.ptr);
  Need need = {0};
  check(s, state, number, WRITTEN, BY_THREADS, &need);
  satisfy(s, state, op, need);
  record(state, number, WRITTEN, BY_THREADS);
  if (kind_of(op) != OP_MAKE_TENSOR_DESCRIPTOR)
    pass_barrier(s, state, (Op){0});
  record(state, number, READ, BY_THREADS);
}

static void visit_block(Sync *s, State *state, MlirBlock block);

static State run_to_fixed_point(Sync *s, const State *entry, Op loop) {
  State head = copy_state(s, entry), exit;
  for (bool again = true; again;) {
    bool changed_before = s->changed;
    s->changed = false;
    State state = copy_state(s, &head);
    visit_block(s, &state, body_of(loop));
    exit = copy_state(s, &state);
    if (kind_of(loop) == OP_WHILE)
      visit_block(s, &state, region_of(loop, REGION_REPEAT));
    // What was assumed before a new barrier may no longer reach the head of the loop.
    bool restart = s->changed && !s->probing;
    if (restart)
      head = copy_state(s, entry);
    again = join_into(s, &head, restart ? entry : &state) || restart;
    s->changed |= changed_before;
  }
  return exit;
}

static bool needs_nothing(const Sync *s, const State *entry, Op loop) {
  Sync probe = *s;
  probe.probing = true;
  probe.changed = false;
  run_to_fixed_point(&probe, entry, loop);
  return !probe.changed;
}

// A fence for tensor memory costs nothing, so a barrier that the loop has anyway takes it if that is enough.
static void fence_own_barrier(const Sync *s, const State *entry, Op loop) {
  Op own = first_op(body_of(loop));
  while (!is_null(own) && kind_of(own) != OP_SYNC)
    own = next_op(own);
  if (is_null(own) || has_attr(own, ATTR_TENSOR_FENCE) || needs_nothing(s, entry, loop))
    return;
  set_flag(own, ATTR_TENSOR_FENCE);
  if (needs_nothing(s, entry, loop))
    forget_walks_around(s, own);
  else
    remove_attr(own, ATTR_TENSOR_FENCE);
}

// What the loop needs for its own sake goes inside it; what it needs only on entry goes before it.
static void visit_loop(Sync *s, State *state, Op loop) {
  if (!s->probing && !map_get(&s->numbers, loop.ptr)) {
    map_set(&s->numbers, loop.ptr, s);
    State clean = {NEW(s->c->arena, uint8_t, s->resources.count), {0}};
    run_to_fixed_point(s, &clean, loop);
  }
  if (!s->probing && int_attr(function_around(loop), MARK_TENSOR_COLUMNS, 0))
    fence_own_barrier(s, state, loop);
  // The weakest of these that leaves the loop content.
  const Need options[] = {
      {.barrier = false},
      {.barrier = true},
      {.barrier = true, .proxy_fence = true},
      {.barrier = true, .tensor_fence = true},
      {.barrier = true, .proxy_fence = true, .tensor_fence = true},
  };
  for (size_t i = 0; !s->probing && i < COUNT_OF(options); i++) {
    State trial = copy_state(s, state);
    if (options[i].barrier)
      forget(s, &trial, options[i].proxy_fence, options[i].tensor_fence);
    if (needs_nothing(s, &trial, loop)) {
      satisfy(s, state, loop, options[i]);
      break;
    }
  }
  State exit = run_to_fixed_point(s, state, loop);
  if (kind_of(loop) == OP_WHILE)
    memset(state->flags, 0, s->resources.count);
  join_into(s, state, &exit);
}

static void visit_inner_loop(Sync *s, State *state, Op loop) {
  Arena *arena = s->c->arena;
  size_t count = s->resources.count;
  Map *walks = map_get(s->walks, loop.ptr);
  if (!walks)
    map_set(s->walks, loop.ptr, walks = arena_copy(arena, &(Map){.arena = arena}, sizeof(Map)));
  uint8_t *key = memcpy(NEW(arena, uint8_t, count + 1), state->flags, count);
  key[count] = s->probing;
  const Walk *known = map_find(walks, key, count + 1);
  if (known) {
    *state = (State){memcpy(state->flags, known->flags, count), {0}};
    if (!is_null(known->needy)) {
      s->changed = true;
      s->needy = known->needy;
    }
    return;
  }
  bool changed_before = s->changed;
  s->changed = false;
  visit_loop(s, state, loop);
  if (s->probing || !s->changed) {
    Walk walk = {copy_state(s, state).flags, s->changed ? s->needy : (Op){0}};
    *map_slot(walks, key, count + 1) = arena_copy(arena, &walk, sizeof walk);
  }
  s->changed |= changed_before;
}

static void visit_if(Sync *s, State *state, Op op) {
  State other = copy_state(s, state);
  state->last_barrier = (Op){0};
  visit_block(s, state, region_of(op, REGION_THEN));
  visit_block(s, &other, region_of(op, REGION_ELSE));
  join_into(s, state, &other);
}

static void visit_op(Sync *s, State *state, Op op) {
  Need need = {0};
  switch (kind_of(op)) {
  case OP_FOR:
  case OP_WHILE: (loop_depth(op) ? visit_inner_loop : visit_loop)(s, state, op); break;
  case OP_IF: visit_if(s, state, op); break;
  case OP_SYNC: pass_barrier(s, state, op); break;
  case OP_SPECIALIZE: // It begins with a barrier, and channels order all that its regions do.
  case OP_BARRIER: pass_barrier(s, state, (Op){0}); break;
  case OP_READ:
  case OP_PICK: access_by_threads(s, state, op, READ); break;
  case OP_WRITE:
  case OP_COPY:
  case OP_COUNT: access_by_threads(s, state, op, WRITTEN); break;
  case OP_MMA:
  case OP_COMMIT_MMA:
  case OP_TMA_LOAD:
  case OP_TMA_STORE: issue(s, state, op); break;
  // All threads wait for a signal, so what it announces needs no barrier. But its mbarrier must not be used
  // again until all have seen it.
  case OP_WAIT_SIGNAL:
    if (is_channel_wait(op))
      break;
    check(s, state, resource_of(s, get_signals(op)), READ, BY_THREADS, &need);
    satisfy(s, state, op, need);
    record(state, resource_of(s, get_signals(op)), READ, BY_ASYNC_PROXY);
    break;
  // One thread sets mbarriers up. Allocating tensor memory has a barrier of its own after that.
  case OP_SIGNALS:
    if (!int_attr(parent_of(op), MARK_TENSOR_COLUMNS, 0))
      record(state, resource_number(s, op.ptr), WRITTEN, BY_ASYNC_PROXY);
    break;
  case OP_WAIT_COPIES:
    FOR_EACH_OPERAND (buffer, get_buffers(op))
      record(state, resource_of(s, buffer), WRITTEN, BY_THREADS);
    break;
  case OP_WAIT_MMA:
  case OP_WAIT_STORES:
    FOR_EACH_OPERAND (buffer, get_buffers(op))
      record(state, resource_of(s, buffer), READ, BY_ASYNC_PROXY);
    break;
  case OP_RETURN: // One warp frees tensor memory.
    for (size_t i = 0; i < s->resources.count; i++)
      need.barrier |= s->resources.at[i].space == OF_TENSOR_MEMORY && state->flags[i] & ACCESSED;
    satisfy(s, state, op, need);
    break;
  default:
    if (has_attr(op, MARK_SCRATCH))
      visit_scratch(s, state, op);
  }
}

static void visit_block(Sync *s, State *state, MlirBlock block) {
  FOR_EACH_OP (op, block)
    visit_op(s, state, op);
}

static void visit_kernel(Sync *s, Op func) {
  FOR_EACH_IN (op, s->c, func) {
    add_resource(s, op);
    add_scratch(s, op);
  }
  s->walks = arena_copy(s->c->arena, &(Map){.arena = s->c->arena}, sizeof(Map));
  State state = {NEW(s->c->arena, uint8_t, s->resources.count), {0}};
  visit_block(s, &state, body_of(func));
}

Op op_that_lacks_barrier(Compile *c, Op func) {
  Sync s = {.c = c, .numbers.arena = c->arena, .probing = true};
  visit_kernel(&s, func);
  return s.needy;
}

bool place_sync(Compile *c, Op module) {
  Op func = kernel_of(module);
  visit_kernel(&(Sync){.c = c, .numbers.arena = c->arena}, func);
  order_global_memory(c, func);
  return true;
}
