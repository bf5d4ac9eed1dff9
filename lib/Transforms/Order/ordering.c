#include "Transforms/Order/ordering.h"

#include "Analysis/divergence.h"
#include "IR/descriptors.h"

// The ops that matter here, linked backwards.
typedef struct Event Event;
struct Event {
  Op op;
  const Footprint *footprint; // Null for control flow, and for an op that only orders.
  bool is_echo;               // Of an access that began earlier, and may have lasted until here.
  Event *previous, *parent;
  int region; // Of the parent.
  bool is_control;
  Event *last[2]; // In each of its regions.
};

typedef struct {
  Compile *c;
  Map footprints;
  VEC(Event *) accesses;
  Event *parent, **last; // Where events are being added.
  int region;
} Timeline;

bool has_barrier(Op op) {
  OpKind kind = kind_of(op);
  if (kind == OP_SYNC || kind == OP_BARRIER || kind == OP_SPECIALIZE)
    return true;
  return kind != OP_MAKE_TENSOR_DESCRIPTOR && has_attr(op, MARK_SCRATCH);
}

bool reaches_beyond_workers(Op op) {
  return kind_of(op) == OP_SYNC && (has_attr(op, ATTR_CLUSTER) || has_attr(op, ATTR_ROLES));
}

static bool has_footprint(Op op) {
  return accesses_memory(op) || synchronises(op) || reaches_beyond_workers(op);
}

static const Footprint *footprint_for(Timeline *timeline, Op op) {
  Footprint *footprint = map_get(&timeline->footprints, op.ptr);
  if (!footprint) {
    footprint = NEW(timeline->c->arena, Footprint, 1);
    *footprint = footprint_of(timeline->c, op);
    map_set(&timeline->footprints, op.ptr, footprint);
  }
  return footprint;
}

static Event *add_event(Timeline *timeline, Op op) {
  Event *event = NEW(timeline->c->arena, Event, 1);
  *event =
      (Event){.op = op, .previous = *timeline->last, .parent = timeline->parent, .region = timeline->region};
  return *timeline->last = event;
}

// `access` is `op` itself, or is part of what `op` does.
static void add_access(Timeline *timeline, Op op, Op access) {
  Event *event = add_event(timeline, op);
  event->footprint = footprint_for(timeline, access);
  PUSH(timeline->c->arena, timeline->accesses, event);
}

static void add_echo(Timeline *timeline, Op op, Op access) {
  Event *event = add_event(timeline, op);
  event->footprint = footprint_for(timeline, access);
  event->is_echo = true;
}

// A copy may read global memory up to its wait, whatever barriers it has passed. A ring's copies that outlast
// its loop are masked off.
static void add_finished_copies(Timeline *timeline, Op wait, Value buffer) {
  FOR_EACH_USE_OF_VIEWS (use, buffer) {
    Op copy = user_of(use);
    if (kind_of(copy) != OP_COPY)
      continue;
    bool is_masked_off = has_attr(wait, ATTR_DRAIN) && has_attr(definer(get_token(copy)), ATTR_RING);
    if (!is_masked_off)
      add_echo(timeline, wait, copy);
  }
}

// A combining function runs both before and after its op's barrier.
static void add_combiner(Timeline *timeline, Op op) {
  FOR_EACH_IN (inner, timeline->c, op)
    if (has_footprint(inner))
      add_access(timeline, op, inner);
  add_event(timeline, op);
  FOR_EACH_IN (inner, timeline->c, op)
    if (has_footprint(inner))
      add_echo(timeline, op, inner);
}

static void add_block(Timeline *timeline, MlirBlock block);

static void add_control(Timeline *timeline, Op op) {
  Event *event = add_event(timeline, op), **last = timeline->last;
  event->is_control = true;
  timeline->parent = event;
  for (int region = 0; region < region_count(op); region++) {
    timeline->region = region;
    timeline->last = &event->last[region];
    add_block(timeline, region_of(op, region));
  }
  timeline->parent = event->parent;
  timeline->region = event->region;
  timeline->last = last;
}

static void add_block(Timeline *timeline, MlirBlock block) {
  FOR_EACH_OP (op, block) {
    OpKind kind = kind_of(op);
    if (kind == OP_FOR || kind == OP_IF || kind == OP_WHILE) {
      add_control(timeline, op);
    } else if (kind == OP_WAIT_COPIES || is_channel_wait(op)) {
      FOR_EACH_OPERAND (buffer, get_buffers(op))
        add_finished_copies(timeline, op, buffer);
    } else if (kind == OP_REDUCE || kind == OP_SCAN || kind == OP_MAP_ELEMENTWISE) {
      add_combiner(timeline, op);
    } else if (class_of(op) == CLASS_EFFECT || has_barrier(op)) {
      if (has_footprint(op))
        add_access(timeline, op, op);
      if (kind == OP_WAIT_STORES || has_barrier(op))
        add_event(timeline, op);
    }
  }
}

typedef enum { PATH_OPEN, PATH_ORDERED, PATH_IN_CONFLICT } Path;

typedef struct {
  const Ordering *ordering;
  Hazard hazard;
} Search;

static Path look_back(Search *search, const Event *from);

// Follows every path through a loop or a branch, from its end to its start.
static Path look_through(Search *search, const Event *control) {
  Path first = look_back(search, control->last[0]);
  // A `while` always ends with its first region.
  if (first == PATH_IN_CONFLICT || (kind_of(control->op) == OP_WHILE && first == PATH_ORDERED))
    return first;
  Path second = look_back(search, control->last[1]);
  if (second == PATH_IN_CONFLICT)
    return second;
  return first == PATH_ORDERED && second == PATH_ORDERED ? PATH_ORDERED : PATH_OPEN;
}

static bool conflicts(Search *search, const Event *event) {
  if (kind_of(event->op) == OP_COPY)
    return false; // It counts at its wait, where it has an echo.
  Hazard *hazard = &search->hazard;
  hazard->earlier = event->footprint;
  // An echo does not say on which trip its access began.
  Op loop = hazard->loop, around = event->is_echo ? outermost_loop(event->footprint->op) : (Op){0};
  if (!is_null(around))
    hazard->loop = around;
  bool found = search->ordering->conflict(hazard);
  hazard->loop = loop;
  return found;
}

static Path look_back(Search *search, const Event *from) {
  for (const Event *event = from; event; event = event->previous) {
    Path path = PATH_OPEN;
    if (event->is_control)
      path = look_through(search, event);
    else if (event->footprint && conflicts(search, event))
      path = PATH_IN_CONFLICT;
    else if (!event->footprint && search->ordering->orders(event->op, search->hazard.later))
      path = PATH_ORDERED;
    if (path != PATH_OPEN)
      return path;
  }
  return PATH_OPEN;
}

static Path look_at_earlier_trip(Search *search, const Event *loop) {
  search->hazard.loop = loop->op;
  Path path = look_back(search, loop->last[1]);
  if (path == PATH_OPEN)
    path = look_back(search, loop->last[0]);
  search->hazard.loop = (Op){0};
  return path;
}

// The event before which the access needs ordering, or NULL.
static Event *find_conflict(Search *search, Event *access) {
  Event *place = access;
  for (Event *at = access; at; at = at->parent) {
    if (is_loop(at->op) || search->ordering->outside_branches)
      place = at;
    search->hazard.place = place->op;
    Path path = look_back(search, at->previous);
    OpKind around = at->parent ? kind_of(at->parent->op) : OP_FUNC;
    if (path == PATH_OPEN && around == OP_WHILE && at->region == REGION_REPEAT)
      path = look_back(search, at->parent->last[REGION_TEST]);
    if (path != PATH_OPEN)
      return path == PATH_IN_CONFLICT ? place : NULL;
    // Different programs are in no order.
    if ((around == OP_FOR || around == OP_WHILE) && !has_attr(at->parent->op, MARK_PROGRAMS) &&
        look_at_earlier_trip(search, at->parent) == PATH_IN_CONFLICT)
      return place;
  }
  return NULL;
}

static Event *outside_divergence(Arena *arena, Event *access) {
  Event *start = access;
  for (Event *outer = access->parent; outer; outer = outer->parent)
    if (may_diverge(arena, outer->op))
      start = outer;
  return start;
}

// What `resolve` adds is found between the place and a marker before it.
static void resolve(Search *search, Event *place) {
  Compile *c = search->hazard.c;
  // All the accesses of one combiner have the same op.
  while (place->previous && same_op(place->previous->op, place->op))
    place = place->previous;
  const Event *previous = place->previous;
  search->hazard.barrier = previous && kind_of(previous->op) == OP_SYNC ? previous->op : (Op){0};
  Op marker = create_effect(before(c, place->op), OP_EXIT, 0, NULL);
  search->ordering->resolve(&search->hazard);
  for (Op added = next_op(marker); !same_op(added, place->op); added = next_op(added)) {
    if (class_of(added) != CLASS_EFFECT)
      continue;
    Event event = {
        .op = added, .previous = place->previous, .parent = place->parent, .region = place->region};
    place->previous = arena_copy(c->arena, &event, sizeof event);
  }
  mlirOperationDestroy(marker);
}

void keep_order(Compile *c, Op func, int count, const Ordering *orderings, void *context) {
  Event *last = NULL;
  Timeline timeline = {.c = c, .footprints.arena = c->arena, .last = &last};
  add_block(&timeline, body_of(func));
  for (const Ordering *ordering = orderings; ordering < orderings + count; ordering++)
    FOR_EACH (access, timeline.accesses) {
      Search search = {ordering, {.c = c, .context = context, .later = access->footprint}};
      Event *place = find_conflict(&search, access);
      if (place && access->parent)
        place = find_conflict(&search, outside_divergence(c->arena, access));
      if (place)
        resolve(&search, place);
    }
}

Value create_rows_may_overlap(Cursor at, Value descriptor) {
  if (!descriptor_field(descriptor, extent_field(0)).ptr)
    return create_bool(at, true);
  Value overlap = create_bool(at, false);
  int rank = descriptor_rank(descriptor);
  for (int dim = 0, inner = 1; inner < rank; dim++, inner++) {
    Value reach = create_int_resize(at, descriptor_field(descriptor, extent_field(inner)), TY_I64);
    if (inner < rank - 1)
      reach = create_binary(at, OP_MULI, reach, descriptor_field(descriptor, stride_field(rank, inner)));
    Value too_close =
        create_compare(at, CMP_ULT, descriptor_field(descriptor, stride_field(rank, dim)), reach);
    overlap = create_binary(at, OP_ORI, overlap, too_close);
  }
  return overlap;
}
